import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/**
 * Threads that are stopped by the JVM, or kept from a processor, for times that the program measures itself.
 *
 * <p>Prints {@code READY}, obeys each line of input, and answers {@code DONE n}:
 *
 * <ul>
 * <li>{@code start TASK} starts a thread of that name: {@code compute}, {@code nap}, {@code park}, or one that is late
 *     for safepoints: {@code loop} (without {@code -XX:+UseCountedLoopSafepoints}) or {@code copy}.
 * <li>{@code collect MS} and {@code dump MS} cause collections, or other safepoints, until those have taken that long.
 *     The answer is the milliseconds that they took.
 * <li>{@code end -} ends the started threads.
 * <li>{@code cpu -} gives the milliseconds for which the started threads have run.
 * </ul>
 */
public final class Pauses {
    private static final long MS = 1_000_000;
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final ThreadGroup STARTED = new ThreadGroup("started");

    static volatile long sink;
    private static volatile boolean ending;
    private static Object[] retained;
    private static long[] block;

    public static void main(String[] args) throws Exception {
        System.out.println("READY");
        for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
            System.out.println("DONE " + obey(input.next(), input.next()));
        }
    }

    private static long obey(String order, String argument) throws InterruptedException {
        switch (order) {
            case "start":
                Runnable task = task(argument);
                Thread thread = new Thread(STARTED, () -> { while (!ending) task.run(); }, argument);
                thread.setDaemon(true);
                thread.start();
                return 0;
            case "collect":
                if (retained == null) retained = Stream.generate(() -> new int[1][1]).limit(500_000).toArray();
                return repeat(Pauses::collect, Long.parseLong(argument));
            case "dump":
                return repeat(Pauses::dump, Long.parseLong(argument));
            case "end":
                ending = true;
                STARTED.interrupt();
                while (STARTED.activeCount() > 0) Thread.sleep(1);
                return 0;
            case "cpu":
                Thread[] threads = new Thread[64];
                long nanos = 0;
                for (int i = STARTED.enumerate(threads); i-- > 0; ) nanos += THREADS.getThreadCpuTime(threads[i].getId());
                return nanos / MS;
            default:
                throw new IllegalArgumentException("no such order: " + order);
        }
    }

    private static Runnable task(String name) {
        switch (name) {
            case "compute":
                return Pauses::compute;
            case "nap":
                return Pauses::nap;
            case "park":
                return LockSupport::park;
            case "loop":
                for (int i = 0; i < 200_000; i++) audit(200);
                return () -> audit(100_000_000);
            case "copy":
                block = new long[8 << 20];
                return Pauses::shift;
            default:
                throw new IllegalArgumentException("no such task: " + name);
        }
    }

    private static long repeat(Runnable stop, long millis) throws InterruptedException {
        long nanos = 0;
        while (nanos < millis * MS) {
            Thread.sleep(10);
            long began = System.nanoTime();
            stop.run();
            nanos += System.nanoTime() - began;
        }
        return nanos / MS;
    }

    private static void collect() { System.gc(); }

    private static void dump() { THREADS.findMonitorDeadlockedThreads(); }

    private static void nap() { LockSupport.parkNanos(MS / 2); }

    /** It polls for safepoints at every step, since the loop is not counted. */
    private static void compute() {
        for (long steps = 0; steps < 1_000_000; steps += 1 + (sink & 1)) continue;
    }

    /** The next poll after {@code checksum} is at this method's return. */
    private static void audit(int rounds) { sink = checksum(rounds); }

    private static long checksum(int rounds) {
        long hash = 1;
        for (int i = 0; i < rounds; i++) hash = hash * 31 + (hash >>> 7) + i;
        return hash;
    }

    private static void shift() { System.arraycopy(block, 0, block, 1, block.length - 1); }
}
