package jprof;

/**
 * A span or a label, which lasts until it is closed. Closing it also ends those that its thread has begun since.
 * Closing it again, on another thread, or after its recording has stopped does no harm.
 */
public final class Scope implements AutoCloseable {
    static final Scope NONE = new Scope(0);
    /** The agent's own labels begin with this. */
    private static final String RESERVED = "jprof.";

    private final long recording;
    private long token;

    /** A scope exists before the agent hears of it, so that an OutOfMemoryError leaves nothing open. */
    private Scope(long recording) {
        this.recording = recording;
    }

    static Scope span(long recording, boolean isRequest, String name) {
        if (name == null || name.isEmpty()) {
            return NONE;
        }
        Scope scope = new Scope(recording);
        long token = Agent.span(Threads.virtualId(), isRequest, Texts.id(name));
        if (token == Agent.UNKNOWN_TEXT) {
            token = Agent.span(Threads.virtualId(), isRequest, Texts.announce(name));
        }
        scope.token = token;
        return scope;
    }

    static Scope label(long recording, String key, String value) {
        if (key == null || key.isEmpty() || value == null || value.isEmpty() || key.startsWith(RESERVED)) {
            return NONE;
        }
        Scope scope = new Scope(recording);
        long token = Agent.label(Threads.virtualId(), Texts.id(key), Texts.id(value));
        if (token == Agent.UNKNOWN_TEXT) {
            token = Agent.label(Threads.virtualId(), Texts.announce(key), Texts.announce(value));
        }
        scope.token = token;
        return scope;
    }

    static Scope link(long recording, long traceIdHigh, long traceIdLow, long spanId) {
        Scope scope = new Scope(recording);
        scope.token = Agent.link(Threads.virtualId(), traceIdHigh, traceIdLow, spanId);
        return scope;
    }

    /** Ends it. */
    @Override
    public void close() {
        long open = token;
        if (open != 0 && open != Agent.UNKNOWN_TEXT && recording == Agent.recording) {
            token = 0;
            Agent.exit(Threads.virtualId(), open);
        }
    }

    /** Tells virtual threads apart, in a way that compiles for Java 8. */
    private static final class Threads {
        private static final Class<?> VIRTUAL = virtualClass();

        /** The current thread's id if it is virtual, and else 0. */
        static long virtualId() {
            Thread thread = Thread.currentThread();
            return thread.getClass() == VIRTUAL ? thread.getId() : 0;
        }

        private static Class<?> virtualClass() {
            try {
                return Class.forName("java.lang.VirtualThread", false, Threads.class.getClassLoader());
            } catch (ClassNotFoundException absent) {
                return null;
            }
        }
    }
}
