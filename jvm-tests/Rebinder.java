import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Binds functions of its own to two of the JDK's native methods, as another profiler does. Usage: {@code java Rebinder},
 * with {@code native/rebinder.c}. Prints {@code READY}, obeys each line of stdin, and answers {@code DONE NUMBER}.
 *
 * <p>{@code rebind} binds them. {@code wait} has a thread wait for a lock, and answers with the milliseconds waited.
 * {@code rename} starts a thread that takes the name of each brief task. {@code calls} answers with the number of
 * calls that its functions have had.
 */
public final class Rebinder {
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static volatile long waited;
    private static volatile long sink;

    private static native void rebind();

    private static native long calls();

    public static void main(String[] args) throws Exception {
        System.loadLibrary("rebinder");
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("rebind")) rebind();
            if (line.equals("rename")) new Thread(Rebinder::alternate, "job-export").start();
            System.out.println("DONE " + (line.equals("wait") ? contend() : calls()));
        }
    }

    private static long contend() throws InterruptedException {
        Thread waiter = new Thread(Rebinder::acquire);
        LOCK.lock();
        waiter.start();
        while (waiter.getState() != Thread.State.WAITING) Thread.sleep(1);
        long began = System.nanoTime();
        Thread.sleep(300);
        waited = System.nanoTime() - began;
        LOCK.unlock();
        waiter.join();
        return waited / 1_000_000;
    }

    private static void acquire() {
        LOCK.lock();
        LOCK.unlock();
    }

    private static void alternate() {
        while (true) {
            Thread.currentThread().setName("job-import");
            importJob();
            Thread.currentThread().setName("job-export");
            exportJob();
        }
    }

    private static void importJob() { spin(); }

    private static void exportJob() { spin(); }

    private static void spin() {
        for (long end = System.nanoTime() + 700_000; System.nanoTime() < end; ) sink++;
    }
}
