import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;
import jprof.Jprof;
import jprof.Scope;

/**
 * Prints the nanoseconds of its thread's CPU time that opening and closing a scope take, as the median of many batches:
 * for a label with one of 100 values, for one with a value that is always new, and for a trace's ids.
 */
@SuppressWarnings("try")
public final class LabelCost {
    private static final int BATCH = 100_000;
    private static final int BATCHES = 61;

    static int sink;

    public static void main(String[] args) {
        String[] tenants = new String[100];
        Arrays.setAll(tenants, number -> "tenant-" + number);
        measure("LABEL_NS", BATCH, number -> {
            try (Scope label = Jprof.label("tenant", tenants[number % tenants.length])) {
                sink++;
            }
        });
        measure("LINK_NS", BATCH, number -> {
            try (Scope link = Jprof.link(1, number, number + 1)) {
                sink++;
            }
        });
        measure("NEW_VALUE_NS", BATCH / 50, number -> {
            try (Scope label = Jprof.label("user", Integer.toString(number))) {
                sink++;
            }
        });
    }

    private static void measure(String name, int batch, IntConsumer work) {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        double[] costs = new double[BATCHES];
        int number = 0;
        for (int round = -BATCHES; round < BATCHES; round++) {
            long before = threads.getCurrentThreadCpuTime();
            for (int end = number + batch; number < end; number++) work.accept(number);
            costs[Math.max(round, 0)] = (threads.getCurrentThreadCpuTime() - before) / (double) batch;
            // The agent empties its queue of new texts meanwhile.
            LockSupport.parkNanos(5_000_000);
        }
        Arrays.sort(costs);
        System.out.println(name + " " + costs[BATCHES / 2]);
    }
}
