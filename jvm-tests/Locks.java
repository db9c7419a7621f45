import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;

/**
 * Waits for locks in known ways. Usage: {@code java Locks SCENARIO [virtual]}.
 *
 * <p>Each step waits for a line on stdin. {@code WAITED METHOD N} is in nanoseconds, by the program's clock.
 */
public final class Locks {
    private static final long MS = 1_000_000;

    private static final class Account { }

    @SuppressWarnings("serial")
    private static final class Mutex extends AbstractQueuedSynchronizer {
        @Override
        protected boolean tryAcquire(int owned) {
            if (!compareAndSetState(0, 1)) return false;
            if (owned == 1) setExclusiveOwnerThread(Thread.currentThread());
            return true;
        }
    }

    private static final Account ACCOUNT = new Account();
    private static final ReentrantLock REENTRANT = new ReentrantLock();
    private static final ReentrantReadWriteLock READ_WRITE = new ReentrantReadWriteLock();
    private static final StampedLock STAMPED = new StampedLock();

    private static boolean virtual;

    private interface Work {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        virtual = args.length > 1;
        switch (args[0]) {
            case "stuck": stuck(); break;
            case "crowd": crowd(virtual ? 200 : 40); break;
            default: throw new IllegalArgumentException("no such scenario: " + args[0]);
        }
        step("DONE");
        System.exit(0);
    }

    private static void step(String announcement) throws Exception {
        System.out.println(announcement);
        while (System.in.read() > '\n') {
            Thread.yield();
        }
    }

    private static Thread start(Work work) throws Exception {
        Runnable task = () -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
        if (virtual) return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        Thread thread = new Thread(task);
        thread.start();
        return thread;
    }

    /** Starts a thread, and returns once it waits. */
    private static Thread block(Work work) throws Exception {
        Thread thread = start(work);
        while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
        return thread;
    }

    // stuck: waits that cross the start of the recording, its end, or both; and waits for no lock.

    private static void enter(Object monitor) {
        synchronized (monitor) { Thread.yield(); }
    }

    private static void alwaysMonitor() { enter(ACCOUNT); }

    private static void alwaysReentrant() { REENTRANT.lock(); }

    private static void earlyMonitor(Object monitor) { enter(monitor); }

    private static void earlyReentrant(ReentrantLock lock) { lock.lock(); }

    private static void lateMonitor() { enter(ACCOUNT); }

    private static void lateRead() { READ_WRITE.readLock().lock(); }

    private static void lateStamped() { STAMPED.writeLock(); }

    private static void lateOwned(Mutex mutex) { mutex.acquire(1); }

    private static void ownerless(Mutex mutex) { mutex.acquire(0); }

    private static void noLock() throws Exception {
        block(() -> new CountDownLatch(1).await());
        block(() -> new Semaphore(0).acquire());
        block(() -> {
            ReentrantLock own = new ReentrantLock();
            own.lock();
            own.newCondition().await();
        });
        block(() -> {
            Object own = new Object();
            synchronized (own) { own.wait(); }
        });
        Executors.newFixedThreadPool(1).execute(Thread::yield);
    }

    private static void stuck() throws Exception {
        int[] earlyMonitor = new int[0];
        ReentrantLock earlyLock = new ReentrantLock();
        List<Thread> early = new ArrayList<>();
        synchronized (ACCOUNT) {
            REENTRANT.lock();
            READ_WRITE.writeLock().lock();
            STAMPED.writeLock();
            earlyLock.lock();
            synchronized (earlyMonitor) {
                block(Locks::alwaysMonitor);
                block(Locks::alwaysReentrant);
                early.add(block(() -> earlyMonitor(earlyMonitor)));
                early.add(block(() -> earlyReentrant(earlyLock)));
                noLock();
                step("READY");
            }
            earlyLock.unlock();
            // A join can really wait for the monitor of the thread that is ending.
            for (Thread thread : early) while (thread.isAlive()) Thread.sleep(1);
            noLock();
            Mutex gate = new Mutex(), mutex = new Mutex();
            gate.acquire(0);
            mutex.acquire(1);
            block(() -> ownerless(gate));
            block(() -> lateOwned(mutex));
            block(Locks::lateMonitor);
            block(Locks::lateRead);
            block(Locks::lateStamped);
            noLock();
            step("SWITCHED");
        }
    }

    // crowd: many threads queue for a lock, and then for a monitor.

    private static void hold() {
        for (long end = System.nanoTime() + MS / 5; System.nanoTime() < end;) {
            LockSupport.parkNanos(end - System.nanoTime());
        }
    }

    private static long queueForLock() {
        long start = System.nanoTime();
        REENTRANT.lock();
        long waited = System.nanoTime() - start;
        hold();
        REENTRANT.unlock();
        return waited;
    }

    private static long queueForMonitor() {
        long start = System.nanoTime();
        synchronized (ACCOUNT) {
            long waited = System.nanoTime() - start;
            hold();
            return waited;
        }
    }

    private static void crowd(int size) throws Exception {
        step("READY");
        for (String method : new String[] {"queueForLock", "queueForMonitor"}) {
            AtomicLong waited = new AtomicLong();
            long end = System.nanoTime() + (virtual && method.equals("queueForLock") ? 2_000 : 1_000) * MS;
            List<Thread> threads = new ArrayList<>();
            for (int i = 0; i < size; i++) {
                threads.add(start(() -> {
                    while (System.nanoTime() < end) {
                        waited.addAndGet(method.equals("queueForLock") ? queueForLock() : queueForMonitor());
                    }
                }));
            }
            for (Thread thread : threads) thread.join();
            System.out.println("WAITED " + method + " " + waited);
        }
    }
}
