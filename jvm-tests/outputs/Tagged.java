import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import one.profiler.AsyncProfiler;
import one.profiler.Recording;
import one.profiler.Span;

/**
 * Makes spans with async-profiler's Java API, each around a method of its own, and prints the states that it sees.
 *
 * <pre>
 * Tagged all LIBRARY      records every kind of span into spans.jfr
 * Tagged late LIBRARY     records only the nested ones
 * Tagged early LIBRARY    the same, with Recording initialised before the library is loaded
 * Tagged served           makes the nested ones once someone else records, and exits at the end of its input
 * </pre>
 */
public final class Tagged {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static volatile long sink;

    public static void main(String[] arguments) throws Exception {
        String mode = arguments[0];
        if (mode.equals("early") || mode.equals("served")) {
            System.out.println("STATE " + Recording.state());
            Span.end(Span.start(), "before");
        }
        if (mode.equals("served")) {
            System.out.println("READY");
            while (Recording.state() != Recording.RUNNING) {
                Thread.sleep(10);
            }
            nested();
            naps();
            System.out.println("DONE");
            System.in.read();
            System.out.println("STATE " + Recording.state());
            return;
        }
        AsyncProfiler profiler = AsyncProfiler.getInstance(arguments[1]);
        System.out.println("STATE " + Recording.state());
        profiler.execute("start,event=cpu,interval=1ms,file=spans.jfr");
        System.out.println("STATE " + Recording.state());
        long open = Span.start();
        nested();
        if (mode.equals("all")) {
            ifProfiled();
            onVirtualThreads();
            long now = Recording.timestamp();
            Span.emit(now, now - 1, "backwards");
            Span.emit(Long.MIN_VALUE, Long.MAX_VALUE, "mistimed");
            Span.emit(Long.MAX_VALUE, Long.MAX_VALUE, "mistimed");
            flood();
        }
        profiler.execute("stop");
        Span.end(open, "after");
        System.out.println("STATE " + Recording.state());
    }

    private static void nested() {
        for (int round = 0; round < 10; round++) {
            long outer = Span.start();
            inOuter();
            long inner = Span.start();
            inInner();
            Span.end(inner, "inner");
            Span.end(outer, "outer");
            inNone();
            Span.end(Span.start(), null);
        }
    }

    private static void naps() throws Exception {
        for (int round = 0; round < 6; round++) {
            long start = Span.start();
            inNap();
            Span.endIfProfiled(start, "nap");
            inNoNap();
        }
    }

    private static void ifProfiled() {
        for (int round = 0; round < 1500; round++) {
            long start = Span.start();
            inMaybe();
            if (round % 2 == 0) {
                Span.endIfProfiled(start, "maybe");
            } else {
                // This end becomes the present, so no sample can fall between it and the check.
                Span.emitIfProfiled(start, Long.MAX_VALUE, "maybe");
            }
        }
    }

    /** Each leaves its carrier in the middle of its span, to a thread that is in none. */
    private static void onVirtualThreads() throws Exception {
        if (System.getProperty("java.specification.version").matches("1.*|20")) {
            return;
        }
        Runnable work = () -> {
            for (int round = 0; round < 10; round++) {
                long start = Span.start();
                inVirtual();
                Thread.yield();
                inVirtual();
                Span.end(start, "virtual");
                inNoneVirtual();
                Thread.yield();
            }
        };
        List<Thread> threads = new ArrayList<>();
        for (int count = 0; count < 4; count++) {
            threads.add((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work));
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static void flood() throws Exception {
        Runnable work = () -> {
            for (int count = 0; count < 500_000; count++) {
                Span.end(Span.start(), "flood");
            }
        };
        Thread other = new Thread(work);
        other.start();
        work.run();
        other.join();
    }

    private static void inOuter() {
        useProcessor(15_000_000);
    }

    private static void inInner() {
        useProcessor(15_000_000);
    }

    private static void inNone() {
        useProcessor(15_000_000);
    }

    private static void inNap() throws Exception {
        Thread.sleep(40);
    }

    private static void inNoNap() throws Exception {
        Thread.sleep(40);
    }

    private static void inMaybe() {
        useProcessor(150_000);
    }

    private static void inVirtual() {
        count(1_000_000);
    }

    private static void inNoneVirtual() {
        count(1_000_000);
    }

    private static void useProcessor(long nanoseconds) {
        long end = THREADS.getCurrentThreadCpuTime() + nanoseconds;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            count(1000);
        }
    }

    private static void count(int times) {
        for (int count = 0; count < times; count++) {
            sink++;
        }
    }
}
