import java.io.IOException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads that a thread filter chooses or leaves out. Usage: Chosen LIBRARY
 *
 * <p>It makes one recording of wall after another, and prints each stack after the recording's name.
 */
public class Chosen {
    private static final String START = "start,event=wall,interval=2ms,threads,";
    private static final long MILLISECOND = 1_000_000;

    static volatile long sink;
    static volatile boolean isDone;

    private static native String execute0(String command) throws IOException;

    private static native long getSamples();

    private static native void filterThread0(Thread thread, boolean isAdded);

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Thread first = sleeper("pool-1"), second = sleeper("pool-2"), other = sleeper("other");
        Thread unstarted = new Thread(() -> {}), ended = new Thread(() -> {});
        ended.start();
        ended.join();
        filterThread0(null, true);
        filterThread0(other, true);

        execute0(START + "ithread=pool-*,ithread=VM Thread,xthread=*-2");
        other.setName("pool-renamed");
        sleeper("pool-new");
        sleeper("other-new");
        finish("named", 600);

        execute0(START + "xthread=pool-*");
        filterThread0(second, true);
        finish("excluded", 3000);

        filterThread0(first, true);
        execute0(START + "filter");
        filterThread0(unstarted, true);
        filterThread0(ended, true);
        filterThread0(second, true);
        finish("added", 100);

        filterThread0(first, true);
        execute0(START.replace("start", "resume") + "filter");
        finish("resumed", getSamples() + 200);

        execute0(START + "filter");
        long[] chosenNanos = new long[1];
        Thread worker = new Thread(() -> chosenNanos[0] = alternate(), "worker");
        worker.start();
        awaitSamples(400);
        isDone = true;
        worker.join();
        finish("tasks", 0);
        System.out.println("CHOSEN_MS " + chosenNanos[0] / MILLISECOND);

        if (!System.getProperty("java.specification.version").matches("1.8|1[0-9]")) {
            recordVirtualThreads();
        }
    }

    private static void recordVirtualThreads() throws Exception {
        execute0(START + "filter");
        isDone = false;
        Object virtual = Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        CountDownLatch ended = new CountDownLatch(8);
        for (int i = 0; i < 8; i++) {
            boolean isChosen = i % 2 == 0;
            ((ExecutorService) virtual).execute(() -> {
                if (isChosen) {
                    chosenVirtualThread();
                } else {
                    leftOutVirtualThread();
                }
                ended.countDown();
            });
        }
        awaitSamples(1500);
        isDone = true;
        ended.await();
        finish("virtual", 0);
    }

    private static void chosenVirtualThread() {
        filterThread0(null, true);
        workAndPark();
    }

    private static void leftOutVirtualThread() {
        workAndPark();
    }

    private static void workAndPark() {
        while (!isDone) {
            spin();
            LockSupport.parkNanos(8 * MILLISECOND);
        }
    }

    /** Tasks are far shorter than the time between two drains, and than a tick of the scheduler. */
    private static long alternate() {
        long chosen = 0;
        while (!isDone) {
            filterThread0(null, true);
            long began = System.nanoTime();
            chosenTask();
            chosen += System.nanoTime() - began;
            filterThread0(null, false);
            leftOutTask();
        }
        return chosen;
    }

    private static void chosenTask() {
        spin();
        LockSupport.parkNanos(MILLISECOND);
    }

    private static void leftOutTask() {
        spin();
        LockSupport.parkNanos(MILLISECOND);
    }

    private static void spin() {
        for (long end = System.nanoTime() + MILLISECOND; System.nanoTime() < end; ) {
            sink++;
        }
    }

    private static Thread sleeper(String name) {
        Thread thread = new Thread(() -> {
            while (true) {
                LockSupport.park();
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private static void awaitSamples(long count) throws InterruptedException {
        while (getSamples() < count) {
            Thread.sleep(50);
        }
    }

    private static void finish(String recording, long samples) throws Exception {
        awaitSamples(samples);
        for (String line : execute0("stop,collapsed,total").split("\n")) {
            System.out.println(recording + ": " + line);
        }
    }
}
