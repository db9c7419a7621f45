import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Five equal groups of virtual threads wait for one lock for ever, four of them as subtasks of a {@code
 * StructuredTaskScope}. Usage: {@code java --enable-preview Subtasks}, on JDK 21 or later.
 *
 * <p>The API differs from one release to the next, so it is called by reflection.
 */
public final class Subtasks {
    private static final int GROUP = 120;
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final CountDownLatch STARTED = new CountDownLatch(5 * GROUP);

    private interface Work {
        void run() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        LOCK.lock();
        for (int i = 0; i < GROUP; i++) startVirtual(Subtasks::inNoScope);
        fork(GROUP, Subtasks::inOuterScope);
        fork(GROUP, Subtasks::inInnerScope);
        for (int i = 0; i < GROUP / 2; i++) startVirtual(() -> join(fork(2, Subtasks::ofVirtualThread)));
        fork(GROUP / 4, () -> join(fork(2, () -> join(fork(2, Subtasks::threeDeep)))));
        STARTED.await();
        System.out.println("READY");
        System.in.read();
        System.exit(0);
    }

    private static void inNoScope() { waitForLock(); }

    private static void inOuterScope() { waitForLock(); }

    private static void inInnerScope() { waitForLock(); }

    private static void ofVirtualThread() { waitForLock(); }

    private static void threeDeep() { waitForLock(); }

    private static void waitForLock() {
        STARTED.countDown();
        LOCK.lock();
    }

    private static Class<?> scopes() throws Exception {
        return Class.forName("java.util.concurrent.StructuredTaskScope");
    }

    /** Opens a scope, and leaves it open. */
    private static Object fork(int count, Work work) throws Exception {
        Class<?> scopes = scopes();
        Object scope = scopes.isInterface() ? scopes.getMethod("open").invoke(null) : scopes.getConstructor().newInstance();
        Callable<Object> task = () -> {
            work.run();
            return null;
        };
        for (int i = 0; i < count; i++) scopes.getMethod("fork", Callable.class).invoke(scope, task);
        return scope;
    }

    private static void join(Object scope) throws Exception { scopes().getMethod("join").invoke(scope); }

    private static void startVirtual(Work work) throws Exception {
        Runnable task = () -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
    }
}
