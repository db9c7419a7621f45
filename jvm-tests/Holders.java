import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;

/**
 * Threads that wait for one another, beside idle workers and a thread that only looks guilty.
 *
 * <p>Usage: {@code java Holders SCENARIO,... SECONDS [virtual [CROWD]]}. In the scenario {@code xyz}, the method
 * {@code awaitXyz} waits, and {@code holdXyz} is the cause. With {@code virtual}, all are virtual threads, beside CROWD
 * more that sleep. Prints {@code READY}, and at last the nanoseconds {@code WAITED} in {@code awaitLock}.
 */
public final class Holders {
    private static final long HOLD_MILLIS = 150;
    private static final AtomicLong WAITED = new AtomicLong();
    private static final AtomicInteger WAITING = new AtomicInteger();
    private static ThreadFactory factory = Thread::new;
    private static volatile boolean isOver;
    static volatile long sink;

    /** What may be interrupted, and never is. */
    private interface Task {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 2) {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            factory = (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
            int crowd = args.length > 3 ? Integer.parseInt(args[3]) : 0;
            for (int i = 0; i < crowd; i++) start("crowd", () -> Thread.sleep(Long.MAX_VALUE));
        }
        ExecutorService workers = pool("worker");
        every(10, "metrics", Holders::shipMetrics);
        every(50, "dispatcher", () -> workers.execute(() -> sink++));
        for (String scenario : args[0].split(",")) plant(scenario);
        Thread.sleep(2 * HOLD_MILLIS);
        System.out.println("READY");
        Thread.sleep(Long.parseLong(args[1]) * 1000);
        // A slow exit would add waits that the figure lacks.
        isOver = true;
        while (WAITING.get() > 0) Thread.sleep(10);
        System.out.println("WAITED " + WAITED);
    }

    private static void plant(String scenario) throws Exception {
        Object monitor = new Ledger();
        Lock lock = new ReentrantLock();
        Lock inner = new ReentrantLock();
        ReadWriteLock readWrite = new ReentrantReadWriteLock();
        switch (scenario) {
            case "idle":
                return;
            case "monitor":
                pair(scenario, () -> holdMonitor(monitor), () -> awaitMonitor(monitor));
                return;
            case "lock":
                pair(scenario, () -> holdLock(lock), () -> awaitLock(lock));
                return;
            case "busy":
                pair(scenario, () -> holdBusy(lock), () -> awaitBusy(lock));
                return;
            case "brief":
                for (int i = 0; i < 3; i++) every(0, "brief-" + i, () -> awaitBrief(monitor));
                return;
            case "writer":
                pair(scenario, () -> holdWriter(readWrite), () -> awaitWriter(readWrite));
                return;
            case "reader":
                pair(scenario, () -> holdReader(readWrite), () -> awaitReader(readWrite));
                return;
            case "stamped":
                Lock stamped = new StampedLock().asWriteLock();
                pair(scenario, () -> holdStamped(stamped), () -> awaitStamped(stamped));
                return;
            case "chain":
                pair(scenario, () -> holdChain(inner), () -> awaitChain(monitor));
                every(20, "chain-link", () -> passOn(monitor, inner));
                return;
            case "permit":
                Semaphore permits = new Semaphore(2, true);
                for (int i = 0; i < 2; i++) every(0, "permit-holder-" + i, () -> holdPermit(permits));
                for (int i = 0; i < 4; i++) every(20, "permit-waiter-" + i, () -> awaitPermit(permits));
                return;
            case "queue":
                BlockingQueue<Object> connections = new ArrayBlockingQueue<>(1, true);
                connections.add(new Object());
                pair(scenario, () -> holdQueue(connections), () -> awaitQueue(connections));
                return;
            case "future":
                ExecutorService tasks = pool("future-holder");
                every(5, "future-waiter", () -> awaitFuture(tasks));
                return;
            case "promise":
                ExecutorService stages = pool("promise-holder");
                every(5, "promise-waiter", () -> awaitPromise(stages));
                return;
            case "deadlock":
                CountDownLatch both = new CountDownLatch(2);
                start("deadlock-debit", () -> debit(monitor, lock, both));
                start("deadlock-credit", () -> credit(monitor, lock, both));
                return;
            case "upgrade":
                start("upgrade", () -> upgrade(readWrite));
                return;
            case "lost":
                start("lost-waiter", () -> awaitLost(new Semaphore(0)));
                return;
            case "stuck":
                pair(scenario, () -> holdStuck(monitor), () -> awaitMonitor(monitor));
                return;
            default:
                throw new IllegalArgumentException("no such scenario: " + scenario);
        }
    }

    private static void pair(String scenario, Task holder, Task waiter) {
        every(50, scenario + "-holder", holder);
        for (int i = 0; i < 2; i++) every(5, scenario + "-waiter-" + i, waiter);
    }

    private static final class Ledger {}

    private static void shipMetrics() throws Exception { remoteCall(); }

    private static void holdMonitor(Object monitor) throws Exception {
        synchronized (monitor) {
            remoteCall();
        }
    }

    private static void awaitMonitor(Object monitor) {
        synchronized (monitor) {
            sink++;
        }
    }

    private static void holdLock(Lock lock) throws Exception { with(lock, Holders::remoteCall); }

    private static void awaitLock(Lock lock) throws Exception {
        WAITING.incrementAndGet();
        long began = System.nanoTime();
        with(lock, () -> WAITED.addAndGet(System.nanoTime() - began));
        WAITING.decrementAndGet();
    }

    private static void holdBusy(Lock lock) throws Exception { with(lock, () -> compute(HOLD_MILLIS * 1_000_000)); }

    private static void awaitBusy(Lock lock) throws Exception { with(lock, () -> sink++); }

    /** Each thread does as much outside the monitor as inside, for too short a time for a sample to be prompt. */
    private static void awaitBrief(Object monitor) {
        prepareBrief();
        synchronized (monitor) {
            holdBrief();
        }
    }

    private static void prepareBrief() { compute(300_000); }

    private static void holdBrief() { compute(300_000); }

    private static void holdWriter(ReadWriteLock lock) throws Exception { with(lock.writeLock(), Holders::remoteCall); }

    private static void awaitWriter(ReadWriteLock lock) throws Exception { with(lock.readLock(), () -> sink++); }

    private static void holdReader(ReadWriteLock lock) throws Exception { with(lock.readLock(), Holders::remoteCall); }

    private static void awaitReader(ReadWriteLock lock) throws Exception { with(lock.writeLock(), () -> sink++); }

    private static void holdStamped(Lock lock) throws Exception { with(lock, Holders::remoteCall); }

    private static void awaitStamped(Lock lock) throws Exception { with(lock, () -> sink++); }

    private static void holdChain(Lock inner) throws Exception { with(inner, Holders::remoteCall); }

    /** It has the monitor that the others want, and is itself a victim. */
    private static void passOn(Object monitor, Lock inner) throws Exception {
        synchronized (monitor) {
            with(inner, () -> sink++);
        }
    }

    private static void awaitChain(Object monitor) {
        synchronized (monitor) {
            sink++;
        }
    }

    private static void holdPermit(Semaphore permits) throws Exception {
        permits.acquire();
        remoteCall();
        permits.release();
    }

    private static void awaitPermit(Semaphore permits) throws Exception {
        permits.acquire();
        permits.release();
    }

    private static void holdQueue(BlockingQueue<Object> connections) throws Exception {
        Object connection = connections.take();
        remoteCall();
        connections.put(connection);
    }

    private static void awaitQueue(BlockingQueue<Object> connections) throws Exception {
        connections.put(connections.take());
    }

    private static void holdFuture() { run(Holders::remoteCall); }

    private static void awaitFuture(ExecutorService pool) throws Exception { pool.submit(Holders::holdFuture).get(); }

    private static void holdPromise() { run(Holders::remoteCall); }

    private static void awaitPromise(ExecutorService pool) {
        CompletableFuture.runAsync(Holders::holdPromise, pool).join();
    }

    private static void debit(Object monitor, Lock lock, CountDownLatch both) throws Exception {
        synchronized (monitor) {
            both.countDown();
            both.await();
            lock.lock();
        }
    }

    private static void credit(Object monitor, Lock lock, CountDownLatch both) throws Exception {
        lock.lock();
        both.countDown();
        both.await();
        synchronized (monitor) {
            sink++;
        }
    }

    private static void upgrade(ReadWriteLock lock) {
        lock.readLock().lock();
        lock.writeLock().lock();
    }

    private static void awaitLost(Semaphore permits) throws Exception {
        permits.acquire();
        permits.release();
    }

    private static void holdStuck(Object monitor) {
        synchronized (monitor) {
            new CompletableFuture<Void>().join();
        }
    }

    private static void with(Lock lock, Task task) throws Exception {
        lock.lock();
        try {
            task.run();
        } finally {
            lock.unlock();
        }
    }

    private static void remoteCall() throws Exception { Thread.sleep(HOLD_MILLIS); }

    private static void compute(long nanos) {
        long end = System.nanoTime() + nanos;
        while (System.nanoTime() < end) {
            for (int i = 0; i < 1000; i++) sink = sink * 31 + i;
        }
    }

    private static ExecutorService pool(String name) {
        return Executors.newFixedThreadPool(2, task -> thread(name, task));
    }

    private static void every(long millis, String name, Task task) {
        start(name, () -> {
            while (!isOver) {
                task.run();
                if (millis > 0) Thread.sleep(millis);
            }
        });
    }

    private static void start(String name, Task task) { thread(name, () -> run(task)).start(); }

    private static Thread thread(String name, Runnable task) {
        Thread thread = factory.newThread(task);
        thread.setName(name);
        thread.setDaemon(true);
        return thread;
    }

    private static void run(Task task) {
        try {
            task.run();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }
}
