import java.util.concurrent.locks.ReentrantLock;

/**
 * A short program that gives every event samples, and checks its own result. Usage: {@code Ledger MILLISECONDS}.
 *
 * <p>It prints {@code READY}. Then, until that time has passed and its input has ended, rounds of new threads rename
 * themselves, allocate, and add to two sums, one under a monitor and one under a lock. It prints {@code OK} if both
 * are right.
 */
public final class Ledger {
    private static final int THREADS = 3;
    private static final int ENTRIES = 200;

    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock(true);
    private static final long[][] KEPT = new long[64][];
    private static long underMonitor;
    private static long underLock;
    private static volatile boolean inputEnded;

    public static void main(String[] args) throws Exception {
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000;
        new Thread() {
            @Override
            public void run() {
                try {
                    while (System.in.read() >= 0) Thread.yield();
                } catch (java.io.IOException error) {
                    throw new IllegalStateException(error);
                }
                inputEnded = true;
            }
        }.start();
        System.out.println("READY");
        long rounds = 0;
        for (; System.nanoTime() < end || !inputEnded; rounds++) {
            Thread[] clerks = new Thread[THREADS];
            for (int i = 0; i < THREADS; i++) (clerks[i] = new Clerk()).start();
            for (Thread clerk : clerks) clerk.join();
            if (rounds == 2) System.gc();
            Thread.sleep(10);
        }
        long expected = rounds * THREADS * ENTRIES;
        System.out.println(underMonitor == expected && underLock == expected ? "OK" : "WRONG");
    }

    private static final class Clerk extends Thread {
        @Override
        public void run() {
            for (int i = 0; i < ENTRIES; i++) {
                if (i % 20 == 0) setName(i % 40 == 0 ? "debit" : "credit");
                synchronized (MONITOR) {
                    underMonitor += one(i);
                }
                LOCK.lock();
                try {
                    underLock += one(i);
                } finally {
                    LOCK.unlock();
                }
            }
        }

        private static long one(int entry) {
            long[] page = new long[1024];
            java.util.Arrays.fill(page, 1);
            KEPT[entry % KEPT.length] = page;
            return page[entry];
        }
    }
}
