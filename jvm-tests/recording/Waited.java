import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Waits with known states and holders, for other recorders. Usage: {@code java Waited MILLISECONDS SCENARIO...}.
 *
 * <p>In the scenario {@code xyz}, the method {@code awaitXyz} waits, and {@code holdXyz} is the cause.
 */
public final class Waited {
    private static final Object MONITOR = new Object();
    private static final Lock LOCK = new ReentrantLock();

    static volatile long sink;

    private interface Task {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        ExecutorService workers = Executors.newSingleThreadExecutor();
        every(90, "dispatcher", () -> workers.execute(() -> sink++));
        every(7, "metrics", Waited::shipMetrics);
        for (int i = 1; i < args.length; i++) plant(args[i]);
        Thread.sleep(Long.parseLong(args[0]));
        System.exit(0);
    }

    private static void plant(String scenario) throws Exception {
        switch (scenario) {
            case "monitor":
                every(40, "monitor-holder", Waited::holdMonitor);
                every(5, "monitor-waiter", Waited::awaitMonitor);
                return;
            case "lock":
                every(110, "lock-holder", Waited::holdLock);
                for (int i = 0; i < 3; i++) every(5, "lock-waiter-" + i, Waited::awaitLock);
                return;
            case "socket":
                ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket client = new Socket(server.getInetAddress(), server.getLocalPort()), peer = server.accept();
                every(0, "acceptor", server::accept);
                every(70, "peer", () -> peer.getOutputStream().write(0));
                every(0, "client", () -> awaitSocket(client));
                return;
            case "gc":
                collect();
                return;
            case "deadlock":
                CountDownLatch both = new CountDownLatch(2);
                Object monitor = new Object();
                Lock lock = new ReentrantLock();
                every(0, "teller", () -> debit(monitor, lock, both));
                every(0, "teller", () -> credit(monitor, lock, both));
                return;
            case "pinned":
                ExecutorService virtual =
                        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
                virtual.submit((Callable<Void>) Waited::awaitPinned).get();
                return;
            default:
                throw new IllegalArgumentException("no such scenario: " + scenario);
        }
    }

    private static void shipMetrics() throws Exception { remoteCall(170); }

    private static void holdMonitor() throws Exception {
        synchronized (MONITOR) {
            remoteCall(130);
        }
    }

    private static void awaitMonitor() {
        synchronized (MONITOR) {
            sink++;
        }
    }

    private static void holdLock() throws Exception {
        LOCK.lock();
        try {
            remoteCall(140);
        } finally {
            LOCK.unlock();
        }
    }

    private static void awaitLock() {
        LOCK.lock();
        LOCK.unlock();
    }

    private static void awaitSocket(Socket socket) throws Exception { sink += socket.getInputStream().read(); }

    private static void collect() { System.gc(); }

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

    /** A class's initializer pins its thread on every JDK. */
    private static Void awaitPinned() {
        sink += Slow.VALUE;
        return null;
    }

    private static final class Slow {
        static final long VALUE = load();

        private static long load() {
            try {
                remoteCall(400);
                return 1;
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }
    }

    private static void remoteCall(long millis) throws InterruptedException { Thread.sleep(millis); }

    private static void every(long millis, String name, Task task) {
        new Thread(() -> {
            try {
                while (true) {
                    task.run();
                    Thread.sleep(millis);
                }
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name).start();
    }
}
