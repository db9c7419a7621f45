package jprof.otel;

/**
 * What the agent sees of the bridge. It finds this class by its name in every class loader, binds the methods, and sets
 * the field. It may do so before the class is initialised, so the class must have no static initialiser.
 */
final class Agent {
    /** A number that only the running recording has, or 0. The methods may be called once it has had one. */
    static volatile long recording;

    private Agent() {}

    /** Gives a token for exit, or 0. The thread is the id of a virtual thread, or 0. */
    static native long link(long thread, long traceIdHigh, long traceIdLow, long spanId);

    static native void exit(long thread, long token);
}
