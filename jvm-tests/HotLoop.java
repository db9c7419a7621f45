import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/**
 * A hot loop that reports its speed. Usage: {@code java HotLoop returning|looping|endless}. With
 * {@code looping} the loop is in a frame that never returns, and with {@code endless} it also has no exit.
 *
 * <p>Prints {@code READY}, and for each line on stdin {@code RATE} in rounds per second of the
 * loop's own processor time. That is the best of many slices, which other load hardly moves.
 */
public final class HotLoop {
    private static final int SLICES = 40;
    private static final long SLICE_NS = 25_000_000;
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

    static volatile long rounds;
    static volatile long sink;

    public static void main(String[] args) throws Exception {
        Thread worker = new Thread(args[0].equals("endless") ? Work::endless
                : args[0].equals("looping") ? Work::looping : HotLoop::callAgainAndAgain);
        worker.setDaemon(true);
        worker.start();
        bestRate(worker.getId());
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        while (in.readLine() != null) System.out.println("RATE " + bestRate(worker.getId()));
    }

    private static void callAgainAndAgain() {
        for (long round = 0; ; rounds = ++round) sink = Work.returning(sink);
    }

    private static long bestRate(long thread) throws InterruptedException {
        long best = 0;
        for (int i = 0; i < SLICES; i++) {
            // The clock is read outside the counter, so a pause here can only lower the rate.
            long start = THREADS.getThreadCpuTime(thread);
            long before = rounds;
            while (THREADS.getThreadCpuTime(thread) - start < SLICE_NS) Thread.sleep(5);
            long done = rounds - before;
            best = Math.max(best, done * 1_000_000_000 / (THREADS.getThreadCpuTime(thread) - start));
        }
        return best;
    }

    private static final class Work {
        static long mix(long x) { return (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L + (x >>> 7) / 7; }

        static long returning(long x) {
            for (int i = 0; i < 5_000; i++) x = mix(x + i);
            return x;
        }

        static void looping() {
            for (long round = 0, x = 1; rounds >= 0; rounds = ++round) {
                for (int i = 0; i < 5_000; i++) x = mix(x + i);
                sink = x;
            }
        }

        static void endless() {
            for (long round = 0, x = 1; ; rounds = ++round) {
                for (int i = 0; i < 5_000; i++) x = mix(x + i);
                sink = x;
            }
        }
    }
}
