import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.zip.Deflater;
import one.profiler.AsyncProfiler;

/**
 * Records each event through async-profiler's Java API, and writes it in each style, to EVENT.STYLE.
 *
 * <pre>Dumps LIBRARY EVENT... -- STYLE...</pre>
 *
 * An event is the options of start, and a style those of a dump. The event "nothing" has no samples.
 */
public final class Dumps {
    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final List<Object> KEPT = new ArrayList<>();
    private static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        AsyncProfiler profiler = AsyncProfiler.getInstance(arguments[0]);
        List<String> words = java.util.Arrays.asList(arguments);
        int divider = words.indexOf("--");
        for (String event : words.subList(1, divider)) {
            boolean isEmpty = event.equals("nothing");
            profiler.execute("start," + (isEmpty ? "event=Dumps.main" : event));
            if (!isEmpty) {
                work(event, new int[0]);
            }
            profiler.execute("stop");
            for (String style : words.subList(divider + 1, words.size())) {
                profiler.execute(style + ",file=" + new File((event + "." + style).replaceAll("[,/*]", "_")));
            }
        }
    }

    private static void work(String event, int[] unused) throws Exception {
        if (event.contains("lock")) {
            for (int round = 0; round < 5; round++) {
                contend();
            }
        } else if (event.contains("nativemem")) {
            for (int round = 0; round < 20; round++) {
                new Deflater().end();
            }
        } else if (event.contains("alloc")) {
            Runnable allocation = () -> KEPT.add(new String[20_000][]);
            for (int round = 0; round < 100; round++) {
                allocation.run();
            }
            System.gc();
        } else {
            Runnable spin = Dumps::spin;
            spin.run();
        }
    }

    private static void spin() {
        java.lang.management.ThreadMXBean threads = java.lang.management.ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + 200_000_000;
        while (threads.getCurrentThreadCpuTime() < end) {
            for (int count = 0; count < 100_000; count++) {
                sink = MONITOR;
            }
        }
    }

    /** Has another thread wait once for each lock. */
    private static void contend() throws Exception {
        Thread waiter = new Thread(Dumps::acquire, "waiter");
        LOCK.lock();
        synchronized (MONITOR) {
            waiter.start();
            holdWhile(waiter, Thread.State.BLOCKED);
        }
        holdWhile(waiter, Thread.State.WAITING);
        LOCK.unlock();
        waiter.join();
    }

    private static void holdWhile(Thread waiter, Thread.State state) throws Exception {
        while (waiter.getState() != state) {
            Thread.sleep(1);
        }
        Thread.sleep(10);
    }

    private static void acquire() {
        synchronized (MONITOR) {
            sink = MONITOR;
        }
        LOCK.lock();
        LOCK.unlock();
    }
}
