package jprof;

/**
 * What the agent sees of the API. It finds this class by its name in every class loader, binds the methods, and sets
 * the fields. It may do so before the class is initialised, so the class must have no static initialiser.
 */
final class Agent {
    static final int START = 0;
    static final int DUMP = 1;
    static final int STOP = 2;
    /** In place of a token: the recording does not know the id of a text. */
    static final long UNKNOWN_TEXT = -1;

    /** Whether the methods may be called. */
    static volatile boolean isBound;
    /** A number that only the running recording has, or 0. */
    static volatile long recording;

    private Agent() {}

    /** Has an agent that is not recording bind this class. The JVM looks this one up among its agents by name. */
    static native void bind();

    /** Gives {@code +} or {@code -}, a message, and a NUL before each file that was written. */
    static native String control(int verb, String options);

    /** Makes a text known to the recording, and gives its id or 0. */
    static native long text(String text);

    // Each of these gives a token for exit, or 0. The thread is the id of a virtual thread, or 0.

    static native long span(long thread, boolean isRequest, long name);

    static native long label(long thread, long key, long value);

    static native long link(long thread, long traceIdHigh, long traceIdLow, long spanId);

    static native void exit(long thread, long token);
}
