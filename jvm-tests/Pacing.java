import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** Paces the work of the programs that {@code jprof diagnose} is scored on, and ends them on time. */
final class Pacing {
    private Pacing() {}

    /** Runs a task on each of a few threads, again and again, with this long a rest between. */
    static void repeat(String name, int threads, long restMillis, Runnable task) {
        ScheduledExecutorService pool = Executors.newScheduledThreadPool(threads, named(name));
        for (int i = 0; i < threads; i++) {
            pool.scheduleWithFixedDelay(orExit(task), i * restMillis / threads, restMillis, TimeUnit.MILLISECONDS);
        }
    }

    static ExecutorService pool(String name, int threads) {
        return Executors.newFixedThreadPool(threads, named(name));
    }

    /** Prints {@code READY}, and has the JVM exit after this many seconds. */
    static void readyFor(String seconds) {
        Executors.newScheduledThreadPool(1, named("lifetime"))
                .schedule(() -> System.exit(0), Long.parseLong(seconds), TimeUnit.SECONDS);
        System.out.println("READY");
    }

    private static ThreadFactory named(String name) {
        AtomicInteger count = new AtomicInteger();
        return task -> new Thread(task, name + "-" + count.incrementAndGet());
    }

    /** A scheduler would swallow the error, and leave a program that only looks healthy. */
    private static Runnable orExit(Runnable task) {
        return () -> {
            try {
                task.run();
            } catch (RuntimeException | Error error) {
                error.printStackTrace();
                System.exit(1);
            }
        };
    }
}
