import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import jprof.Jprof;
import jprof.Scope;

/** Uses and misuses spans and labels. All samples under each of its last methods should have the same labels. */
@SuppressWarnings("try")
final class Scopes {
    private static final long WORK_NANOS = 30_000_000;

    static volatile long sink;

    static void brief(String tenant) {
        try (Scope label = Jprof.label("tenant", tenant)) {
            labelled();
        }
    }

    static void closeStale(Scope stale) {
        try (Scope label = Jprof.label("tenant", "fresh")) {
            stale.close();
            afterStaleClose();
        }
    }

    static void submit() throws Exception {
        ExecutorService pool = Executors.newSingleThreadExecutor();
        try (Scope label = Jprof.label("tenant", "submitter")) {
            pool.submit(Scopes::inTask).get();
        }
        pool.submit(Scopes::inLaterTask).get();
        pool.shutdown();
    }

    static void all() throws Exception {
        brief("acme");
        nest();
        passOddTexts();
        closeBadly();
        useManyValues();
        useVirtualThreads();
        unlabelled();
    }

    private static void nest() {
        try (Scope request = Jprof.request("GET /cart"); Scope outer = Jprof.label("tenant", "outer")) {
            try (Scope inner = Jprof.label("tenant", "inner"); Scope link = Jprof.link(0xab, -1, 0xc)) {
                nested();
            }
            afterNested();
            for (int count = 0; count < 100; count++) Jprof.span("step").close();
        }
    }

    private static void passOddTexts() {
        String huge = String.join("", Collections.nCopies(100_000, "x"));
        for (String text : new String[] {null, "", huge, "\ud800", "\0", "jprof.deadlock"}) {
            try (Scope span = Jprof.span(text); Scope key = Jprof.label(text, "v"); Scope value = Jprof.label("k", text)) {
                sink++;
            }
        }
        try (Scope none = Jprof.label(null, null); Scope empty = Jprof.label("k", "");
                Scope own = Jprof.label("jprof.deadlock", "1"); Scope cut = Jprof.label("long", huge);
                Scope odd = Jprof.label("odd", "<b>\u00e9\ud83d\ude00\udc00")) {
            withOddTexts();
        }
    }

    private static void closeBadly() throws Exception {
        Scope first = Jprof.label("first", "1");
        Scope second = Jprof.label("second", "2");
        first.close();
        try (Scope kept = Jprof.label("kept", "1"); Scope too = Jprof.label("too", "2")) {
            second.close();
            first.close();
            afterClosingOutOfOrder();
        }
        // Far more than a thread's stack has room for.
        for (int round = 0; round < 10; round++) {
            List<Scope> open = new ArrayList<>();
            for (int count = 0; count < 20; count++) {
                open.add(Jprof.label("left", "open"));
                open.add(Jprof.span("closed elsewhere"));
            }
            Thread closer = new Thread(() -> open.forEach(Scope::close));
            closer.start();
            closer.join();
        }
        try (Scope label = Jprof.label("kept", "1")) {
            afterClosingElsewhere();
        }
    }

    private static void useManyValues() {
        for (int user = 0; user < 10_000; user++) Jprof.label("user", "u" + user).close();
        try (Scope label = Jprof.label("user", "u7")) {
            afterManyValues();
        }
    }

    /** The threads take turns on the carriers. Before JDK 21 they are platform threads. */
    private static void useVirtualThreads() throws Exception {
        ExecutorService threads;
        try {
            threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        } catch (NoSuchMethodException absent) {
            threads = Executors.newCachedThreadPool();
        }
        List<Callable<Object>> tasks = new ArrayList<>();
        for (int number = 0; number < 6; number++) {
            boolean isEven = number % 2 == 0;
            tasks.add(() -> {
                try (Scope label = Jprof.label("parity", isEven ? "even" : "odd")) {
                    for (int turn = 0; turn < 4; turn++) {
                        Thread.sleep(1);
                        if (isEven) onEvenThread();
                        else onOddThread();
                    }
                }
                return null;
            });
        }
        for (Future<Object> task : threads.invokeAll(tasks)) task.get();
        threads.shutdown();
    }

    /** A virtual thread has no CPU clock, so this counts steps. */
    private static void step(int steps) {
        for (int count = 0; count < steps; count++) sink++;
    }

    private static void burn() {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + WORK_NANOS;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) step(10_000);
    }

    private static void labelled() { burn(); }
    private static void unlabelled() { burn(); }
    private static void inTask() { burn(); }
    private static void inLaterTask() { burn(); }
    private static void nested() { burn(); }
    private static void afterNested() { burn(); }
    private static void withOddTexts() { burn(); }
    private static void afterStaleClose() { burn(); }
    private static void afterClosingOutOfOrder() { burn(); }
    private static void afterClosingElsewhere() { burn(); }
    private static void afterManyValues() { burn(); }
    private static void onEvenThread() { step(1_000_000); }
    private static void onOddThread() { step(1_000_000); }
}
