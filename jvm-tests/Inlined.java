import java.util.function.LongUnaryOperator;
import java.util.stream.LongStream;

/**
 * Hot code in which nearly all time belongs to {@code culprit}, which is inlined and holds no safepoint.
 * Usage: {@code java Inlined SHAPE}. Prints {@code READY} once the JIT has had time, and runs until it is killed.
 */
public final class Inlined {
    static volatile long sink;

    public static void main(String[] args) throws InterruptedException {
        switch (args[0]) {
            case "printing": start(Inlined::printing); break;
            case "entered": start(Inlined::entered); break;
            case "stages": start(Inlined::stages); break;
            case "stream": start(Inlined::stream); break;
            case "crowd": for (int i = 0; i < 3; i++) start(Inlined::crowd); break;
            default: throw new IllegalArgumentException("no such shape: " + args[0]);
        }
        Thread.sleep(1500);
        System.out.println("READY");
    }

    private static void start(Runnable work) { new Thread(work, "worker").start(); }

    private static long culprit(long x) {
        for (int i = 0; i < 12; i++) x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L + (x >>> 7) / 7;
        return x;
    }

    // A loop that never returns, and whose only calls are in a branch that almost never runs.

    private static void printing() {
        for (long round = 0, x = 1; ; round++) {
            x = culprit(x + round);
            if (round % 4_000_000 == 0) System.out.println("round " + round + ": " + x);
        }
    }

    // A method that is compiled for its many short calls, and is then entered once and for all.

    private static long rounds(long count, long x) {
        for (long round = 0; round < count; round++) x = culprit(x + round);
        return x;
    }

    private static void entered() {
        for (long end = System.nanoTime() + 700_000_000; System.nanoTime() < end; ) sink = rounds(100, sink);
        sink = rounds(Long.MAX_VALUE, sink);
    }

    // Six methods with a sixth of the time each, which one call reaches in turn and so cannot inline.

    private static final LongUnaryOperator[] STAGES = {
        x -> culprit(culprit(culprit(x + 1))), x -> culprit(culprit(culprit(x + 2))),
        x -> culprit(culprit(culprit(x + 3))), x -> culprit(culprit(culprit(x + 4))),
        x -> culprit(culprit(culprit(x + 5))), x -> culprit(culprit(culprit(x + 6))),
    };

    private static void stages() {
        for (long x = 1; sink >= 0; ) {
            for (LongUnaryOperator stage : STAGES) x = stage.applyAsLong(x);
        }
    }

    // A pipeline, which is compiled into a method of the JDK.

    private static void stream() {
        while (true) sink = LongStream.range(0, 10_000).map(x -> culprit(culprit(x))).filter(x -> x != 7).sum();
    }

    // Several threads in one loop that never returns.

    private static void crowd() {
        for (long x = 1; sink >= 0; ) x = culprit(x + 1);
    }
}
