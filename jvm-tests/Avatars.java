import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * Serves avatars on virtual threads, which load them inside {@code computeIfAbsent} and so under a monitor.
 *
 * <p>Usage: {@code java -Djdk.virtualThreadScheduler.parallelism=2 Avatars SECONDS}, on Java 21. The call of {@code
 * authorize} is as slow as the load, but frees its carrier.
 */
public final class Avatars {
    private static final long CALL_NANOS = 25_000_000;
    private static final int KEPT = 1_000;
    private static final Map<Integer, byte[]> CACHE = new ConcurrentHashMap<>(8 * KEPT);

    static volatile Object escaped;

    public static void main(String[] args) throws Exception {
        Executor requests = (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        Semaphore clients = new Semaphore(40);
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        for (int next = 0; System.currentTimeMillis() < end; next++) {
            int user = next;
            clients.acquire();
            requests.execute(() -> {
                serve(user);
                clients.release();
            });
        }
    }

    private static void serve(int user) {
        authorize();
        escaped = cachedAvatar(user);
        CACHE.remove(user - KEPT);
    }

    private static void authorize() { callService(); }

    /** The planted fault: the map holds a monitor while it calls the loader. */
    private static byte[] cachedAvatar(int user) { return CACHE.computeIfAbsent(user, Avatars::download); }

    private static byte[] download(int user) {
        callService();
        return new byte[100 + user % 100];
    }

    private static void callService() { LockSupport.parkNanos(CALL_NANOS); }
}
