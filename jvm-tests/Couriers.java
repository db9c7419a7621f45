import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * Tracks parcels over three pooled sessions, which the booking threads keep while they back off.
 *
 * <p>Usage: {@code java Couriers SECONDS}. The archivers wait on a queue too, but only for work.
 */
public final class Couriers {
    private static final BlockingQueue<String> EVENTS = new LinkedBlockingQueue<>();
    private static final SessionPool SESSIONS = new SessionPool(3);

    static volatile Object escaped;

    public static void main(String[] args) throws InterruptedException {
        spawn("booking", 3, Couriers::bookWithRetries);
        spawn("tracking", 10, () -> {
            trackParcel();
            Thread.sleep(30);
        });
        spawn("archiver", 16, () -> escaped = EVENTS.take().trim());
        System.out.println("READY");
        Thread.sleep(Long.parseLong(args[0]) * 1000);
    }

    private static void trackParcel() throws InterruptedException {
        try (Session session = SESSIONS.borrow()) {
            EVENTS.put(session.send("track"));
        }
    }

    /** The planted fault: the session should go back to the pool before each sleep. */
    private static void bookWithRetries() throws InterruptedException {
        try (Session session = SESSIONS.borrow()) {
            for (long backOff = 50; backOff <= 200; backOff *= 2) {
                session.send("book");
                Thread.sleep(backOff);
            }
        }
    }

    private static void spawn(String name, int count, Step step) {
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(() -> {
                try {
                    while (true) step.run();
                } catch (InterruptedException stop) {
                    Thread.currentThread().interrupt();
                }
            }, name + "#" + i);
            thread.setDaemon(true);
            thread.start();
        }
    }

    private interface Step {
        void run() throws InterruptedException;
    }

    private static final class SessionPool {
        private final BlockingQueue<Session> free;

        SessionPool(int size) {
            free = new ArrayBlockingQueue<>(size, true);
            for (int i = 0; i < size; i++) free.add(new Session());
        }

        Session borrow() throws InterruptedException { return free.take(); }

        void giveBack(Session session) { free.add(session); }
    }

    private static final class Session implements AutoCloseable {
        String send(String command) throws InterruptedException {
            Thread.sleep(1);
            return command + " ok";
        }

        @Override
        public void close() { SESSIONS.giveBack(this); }
    }
}
