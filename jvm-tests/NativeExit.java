import java.lang.management.ManagementFactory;

/**
 * Spends 300 ms of processor time in {@code work}, and has native code on another thread call {@code exit(7)} behind the
 * JVM's back. {@code main} returns as soon as the exit handlers are running.
 */
public final class NativeExit {
    static volatile long sink;

    public static void main(String[] args) {
        System.loadLibrary("native_exit");
        work();
        Thread leaver = new Thread(NativeExit::leave);
        leaver.setDaemon(true);
        leaver.start();
        awaitExitHandlers();
    }

    private static void work() {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + 300_000_000;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 100_000; i++) sink = sink * 31 + i;
        }
    }

    private static native void leave();

    private static native void awaitExitHandlers();
}
