import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;

/** A Java agent that retransforms the running workload's classes again and again, as tracing agents do. */
public final class Retransformer {
    private static volatile int rounds;

    public static void premain(String prefix, Instrumentation instrumentation) {
        Thread thread = new Thread(() -> retransform(prefix, instrumentation), "retransformer");
        thread.setDaemon(true);
        thread.start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("RETRANSFORMED " + rounds)));
    }

    private static void retransform(String prefix, Instrumentation instrumentation) {
        while (true) {
            LockSupport.parkNanos(100_000_000);
            Class<?>[] loaded = instrumentation.getAllLoadedClasses();
            Class<?>[] chosen = Arrays.stream(loaded)
                    .filter(type -> type.getName().startsWith(prefix) && !type.isSynthetic())
                    .toArray(Class<?>[]::new);
            if (chosen.length == 0) continue;
            try {
                instrumentation.retransformClasses(chosen);
            } catch (UnmodifiableClassException error) {
                throw new IllegalStateException(error);
            }
            rounds++;
        }
    }
}
