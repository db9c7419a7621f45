import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Locale;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A pool of 1,000 threads, there before any attach, that each run for 3 ms in all. One lasting
 * thread runs for as long as all of them together.
 *
 * <p>Prints {@code READY}, works when a line arrives on stdin, prints its true shares and
 * {@code DONE} with the pool's processor time in milliseconds, and ends when stdin does.
 */
public final class RarelyRun {
    private static final int POOL = 1_000;
    private static final long TURN_NS = 3_000_000;
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

    static volatile long sink;

    public static void main(String[] args) throws Exception {
        Semaphore turn = new Semaphore(0);
        Semaphore finished = new Semaphore(0);
        AtomicLong pooled = new AtomicLong();
        for (int i = 0; i < POOL; i++) {
            Thread thread = new Thread(null, () -> {
                turn.acquireUninterruptibly();
                pooled.addAndGet(inPooledThread());
                finished.release();
                new Semaphore(0).acquireUninterruptibly();
            }, "pooled-" + i, 256 << 10);
            thread.setDaemon(true);
            thread.start();
        }
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("READY");
        in.readLine();

        long lasting = 0;
        for (int i = 0; i < POOL; i++) {
            turn.release();
            finished.acquire();
            lasting += inLastingThread();
        }
        double share = 100.0 * pooled.get() / (pooled.get() + lasting);
        System.out.printf(Locale.ROOT, "TRUTH inPooledThread %.2f%nTRUTH inLastingThread %.2f%n", share, 100 - share);
        System.out.println("DONE " + pooled.get() / 1_000_000);
        in.readLine();
    }

    private static long inPooledThread() { return takeTurn(); }

    private static long inLastingThread() { return takeTurn(); }

    private static long takeTurn() {
        long start = THREADS.getCurrentThreadCpuTime();
        long spent = 0;
        for (; spent < TURN_NS; spent = THREADS.getCurrentThreadCpuTime() - start) {
            long x = sink | 1;
            for (int i = 0; i < 20_000; i++) x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L;
            sink = x;
        }
        return spent;
    }
}
