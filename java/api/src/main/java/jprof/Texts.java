package jprof;

/** A cache of the ids of names, keys and values, so that a text crosses into the agent only once. It takes no lock. */
final class Texts {
    /** The agent reads no more of a text. */
    private static final int LONGEST = 300;
    /** A text may be in either entry of one pair. The newer comes first. */
    private static final Entry[] ENTRIES = new Entry[4096];

    private Texts() {}

    /** Its fields are final, so a thread that races with its writer sees both or neither. */
    private static final class Entry {
        final String text;
        final long id;

        Entry(String text, long id) {
            this.text = text;
            this.id = id;
        }
    }

    /** The id, which the running recording may not know yet; 0 if the agent has no room for the text. */
    static long id(String text) {
        if (text.length() > LONGEST) {
            return id(text.substring(0, LONGEST));
        }
        int pair = pairOf(text);
        Entry newer = ENTRIES[pair];
        if (newer != null && newer.text.equals(text)) {
            return newer.id;
        }
        Entry older = ENTRIES[pair + 1];
        return older != null && older.text.equals(text) ? older.id : announce(text);
    }

    /** Makes the text known to the running recording, and gives its id or 0. */
    static long announce(String text) {
        if (text.length() > LONGEST) {
            return announce(text.substring(0, LONGEST));
        }
        long id = Agent.text(text);
        if (id != 0) {
            int pair = pairOf(text);
            Entry newer = ENTRIES[pair];
            if (newer != null && !newer.text.equals(text)) {
                ENTRIES[pair + 1] = newer;
            }
            ENTRIES[pair] = new Entry(text, id);
        }
        return id;
    }

    private static int pairOf(String text) {
        return (text.hashCode() * 0x9E3779B9 >>> 16) & (ENTRIES.length - 2);
    }
}
