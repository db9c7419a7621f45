package bench;

import java.lang.reflect.Method;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.infra.IterationParams;
import org.openjdk.jmh.profile.AsyncProfiler;
import org.openjdk.jmh.runner.IterationType;

/**
 * Usage: {@code org.openjdk.jmh.Main -p events=EVENTS}, with the classes of {@code clients/} on the class path.
 * Two benchmarks whose set-up, warm-up and measurement do the same work, each under a method of its own.
 */
@State(Scope.Thread)
public class Phased {
    @Param("cpu")
    public String events;

    private Method load;
    private boolean isWarmingUp;

    @Setup(Level.Trial)
    public void unseenSetUp() throws Exception {
        // JMH wants a package, from which only reflection reaches a class without one.
        load = Class.forName("Load").getMethod("run", String.class);
        load.invoke(null, events);
    }

    @Setup(Level.Iteration)
    public void note(IterationParams iteration) {
        isWarmingUp = iteration.getType() == IterationType.WARMUP;
        if (Boolean.getBoolean("choosesThread")) {
            AsyncProfiler.JavaApi.getInstance().filterThread(null, true);
        }
    }

    @Benchmark
    @BenchmarkMode(Mode.SingleShotTime)
    public Object shot() throws Exception {
        return isWarmingUp ? unseenWarmUp() : first();
    }

    @Benchmark
    @BenchmarkMode(Mode.Throughput)
    public Object timed() throws Exception {
        return isWarmingUp ? unseenWarmUp() : second();
    }

    private Object unseenWarmUp() throws Exception {
        return load.invoke(null, events);
    }

    private Object first() throws Exception {
        return load.invoke(null, events);
    }

    private Object second() throws Exception {
        return load.invoke(null, events);
    }
}
