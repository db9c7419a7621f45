import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Calls whose samples must be told apart by their spans alone. Runs on Java 8 and later.
 *
 * <p>Usage: {@code java Spans [virtual]}. Prints {@code READY}. Each line of input names a scenario, which runs on a new
 * thread, or several, and is followed by {@code DONE}.
 */
public final class Spans {
    private static final long MS = 1_000_000;
    private static final ReentrantLock LOCK = new ReentrantLock(true);
    private static final CountDownLatch NEVER = new CountDownLatch(1);

    static volatile long sink;
    static volatile Object escaped;
    private static boolean isVirtual;

    public static void main(String[] args) throws Exception {
        isVirtual = args.length > 0;
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            List<Thread> threads = new ArrayList<>();
            for (Runnable task : scenario(line)) threads.add(start(task));
            for (Thread thread : threads) thread.join();
            System.out.println("DONE");
        }
    }

    private static Runnable[] scenario(String name) throws Exception {
        switch (name) {
            case "mixed":
                return new Runnable[] {Spans::alternate, Spans::alternate, Spans::alternate};
            case "hot":
                return new Runnable[] {Spans::flood, Spans::flood};
            case "callers":
                return new Runnable[] {Spans::takeTurns};
            case "hang":
                CountDownLatch entered = new CountDownLatch(1);
                start(() -> tracedHang(entered));
                entered.await();
                return new Runnable[0];
            default:
                throw new IllegalArgumentException("no such scenario: " + name);
        }
    }

    private static Thread start(Runnable task) throws Exception {
        if (isVirtual) return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Each of the three threads makes 20 calls of each, which run, allocate, wait for a lock and sleep alike. */
    private static void alternate() {
        for (int i = 0; i < 20; i++) {
            tracedFirst();
            tracedSecond();
            untraced();
        }
    }

    private static void tracedFirst() { work(); }

    private static void tracedSecond() { work(); }

    private static void untraced() { work(); }

    private static void work() {
        for (int i = 0; i < 3_000_000; i++) sink += i;
        for (int i = 0; i < 100; i++) escaped = new byte[10_000];
        LOCK.lock();
        try {
            LockSupport.parkNanos(12 * MS);
        } finally {
            LOCK.unlock();
        }
    }

    /** Each of the two threads makes 100 calls of {@code tracedBatch}, and 10 million of {@code tracedTiny}. */
    private static void flood() {
        for (int i = 0; i < 100; i++) tracedBatch();
    }

    private static void tracedBatch() {
        long sum = 0;
        for (int i = 0; i < 100_000; i++) sum += tracedTiny(i);
        sink = sum;
    }

    private static int tracedTiny(int value) { return value * 31; }

    /** Makes 4,000 calls of {@code sampled}, from two callers in turn. Ten of each caller's take 30 ms. */
    private static void takeTurns() {
        for (int i = 0; i < 2_000; i++) {
            even(i % 200 == 0);
            odd(i % 200 == 0);
        }
    }

    private static void even(boolean isSlow) { sampled(isSlow); }

    private static void odd(boolean isSlow) { sampled(isSlow); }

    private static void sampled(boolean isSlow) {
        for (long end = System.nanoTime() + 30 * MS; isSlow && System.nanoTime() < end; ) LockSupport.parkNanos(30 * MS);
    }

    private static void tracedHang(CountDownLatch entered) {
        entered.countDown();
        try {
            NEVER.await();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
