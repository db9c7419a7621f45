import java.lang.reflect.Method;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import jdk.jfr.Configuration;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;

/**
 * Programs with known answers for other recorders. Usage: {@code java Recorded SCENARIO}.
 *
 * <p>All but {@code phases} record themselves with the JDK's recorder, into {@code out.jfr}.
 */
public final class Recorded {
    private static final int MIB = 1 << 20;
    private static final List<Object> HELD = new ArrayList<>();

    static volatile Object escaped;
    static volatile long sink;

    /** A sample under the name that Oracle's JDK 9 and 10 give it. */
    @Name("com.oracle.jdk.ExecutionSample")
    static final class OracleSample extends Event {
        Thread sampledThread = Thread.currentThread();
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("phases")) {
            phases();
            return;
        }
        try (Recording recording = new Recording()) {
            Recorded.class.getDeclaredMethod(args[0], Recording.class).invoke(null, recording);
            recording.stop();
            recording.dump(Paths.get("out.jfr"));
        }
    }

    /** Sleeps for 600 ms under each of two callers. */
    static void phases() throws InterruptedException {
        early();
        late();
    }

    static void early() throws InterruptedException {
        Thread.sleep(600);
    }

    static void late() throws InterruptedException {
        Thread.sleep(600);
    }

    /** After 1,000 MiB that are not recorded, 100 MiB on the same thread, and one array of 64 MiB on a new one. */
    static void allocation(Recording recording) throws InterruptedException {
        allocate(1000);
        recording.enable("jdk.ObjectAllocationSample").withStackTrace();
        recording.start();
        allocate(100);
        Thread young = new Thread(() -> escaped = new byte[64 * MIB], "young");
        young.start();
        young.join();
    }

    /** After 1,000 MiB that are not recorded, 100 MiB, all on virtual threads. */
    static void virtual(Recording recording) throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) () -> allocate(1000))).join();
        recording.enable("jdk.ObjectAllocationSample").withStackTrace();
        recording.start();
        for (int task = 0; task < 10; task++) {
            ((Thread) start.invoke(null, (Runnable) () -> allocate(10))).join();
        }
    }

    /** Holds on to objects, and lists them twice: in {@code first.jfr}, and at the end. */
    static void dumps(Recording recording) throws Exception {
        recording.enable("jdk.OldObjectSample").withStackTrace().with("cutoff", "0 ns");
        recording.start();
        for (int array = 0; array < 20; array++) {
            HELD.add(new byte[4 * MIB]);
        }
        // The JDK lists only objects that are older than a collection in which a sampled one died.
        allocate(50);
        System.gc();
        recording.dump(Paths.get("first.jfr"));
    }

    /** Computes under two periods, of which the JDK makes 1 ms and 5 ms. */
    static void periods(Recording recording) {
        recording.enable("jdk.ActiveSetting");
        recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofNanos(100_000));
        recording.start();
        compute();
        recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(5));
        compute();
    }

    /** Computes, and leaves the period out of the recording. */
    static void unsaid(Recording recording) {
        recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(1));
        recording.start();
        compute();
    }

    /** Has the JDK trace {@code early}, which it calls once. */
    static void trace(Recording recording) throws InterruptedException {
        recording.enable("jdk.MethodTrace").withStackTrace().with("filter", "Recorded::early");
        recording.start();
        early();
    }

    /** Writes 40 samples as Oracle's JDK 9 does. */
    static void oracle(Recording recording) {
        recording.enable(OracleSample.class).withStackTrace();
        recording.start();
        for (int sample = 0; sample < 40; sample++) {
            new OracleSample().commit();
        }
    }

    /** Has the collector pause in each of two chunks, under the settings {@code profile}. */
    static void collections(Recording recording) throws Exception {
        recording.setSettings(Configuration.getConfiguration("profile").getSettings());
        recording.start();
        allocate(200);
        System.gc();
        recording.dump(Paths.get("first.jfr"));
        allocate(200);
        System.gc();
    }

    /** Has the collector pause, with no samples, and with thresholds that hide some events or all. */
    static void thresholds(Recording recording) {
        recording.enable("jdk.ActiveSetting");
        recording.enable("jdk.GarbageCollection");
        recording.enable("jdk.GCPhasePause").withThreshold(Duration.ofHours(1));
        recording.enable("jdk.SafepointBegin").withThreshold(Duration.ofHours(1));
        recording.enable("jdk.ExecuteVMOperation").withThreshold(Duration.ofNanos(50_000));
        recording.start();
        allocate(200);
        System.gc();
    }

    static void allocate(int mebibytes) {
        for (int array = 0; array < mebibytes * 1024; array++) {
            escaped = new byte[1008];
        }
    }

    static void compute() {
        for (long end = System.nanoTime() + 400_000_000; System.nanoTime() < end; ) {
            for (int step = 0; step < 100_000; step++) {
                sink += step;
            }
        }
    }
}
