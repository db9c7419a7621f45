import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;

/**
 * What a traced call costs its thread. Usage: {@code java CallCost}, with {@code CallCost.traced} traced.
 *
 * <p>Each line of input is a pause in microseconds. For two seconds it makes batches of 200 calls, with that pause
 * between them, and prints {@code COST_NS} with the median time of a call in the second half. With no pause the method
 * is as hot as any can be. Each batch follows ten calls that are not timed, so that the caches are warm.
 */
public final class CallCost {
    private static final int BATCH = 200;
    private static final long[] TIMES = new long[1 << 16];

    static volatile long sink;

    public static void main(String[] args) throws IOException {
        measure(0);
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            measure(Long.parseLong(line));
            System.out.println("COST_NS " + measure(Long.parseLong(line)));
        }
    }

    private static double measure(long pauseMicros) {
        int count = 0;
        for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; ) {
            if (pauseMicros > 0) LockSupport.parkNanos(pauseMicros * 1000);
            batch(10);
            TIMES[count++ % TIMES.length] = batch(BATCH);
        }
        count = Math.min(count, TIMES.length);
        Arrays.sort(TIMES, 0, count);
        return TIMES[count / 2] / (double) BATCH;
    }

    private static long batch(int calls) {
        long began = System.nanoTime();
        long sum = 0;
        for (int i = 0; i < calls; i++) sum = traced(sum);
        sink = sum;
        return System.nanoTime() - began;
    }

    private static long traced(long value) { return value * 31 + 7; }
}
