import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Phaser;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Allocates known amounts. Usage: {@code java Allocations SCENARIO}.
 *
 * <p>Each step waits for a line on stdin. {@code BYTES METHOD N} is the JVM's own count.
 */
public final class Allocations {
    private static final com.sun.management.ThreadMXBean THREADS =
            (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    private static final List<Object> KEPT = new ArrayList<>();
    private static final List<Object> DROPPED = new ArrayList<>();

    static volatile Object escaped;

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "sizes": sizes(); break;
            case "alternating": alternating(); break;
            case "fast": fast(); break;
            case "renamed": renamed(); break;
            case "pool": pool(); break;
            case "server": server(); break;
            case "kinds": kinds(); break;
            case "checked": checked(); break;
            case "brief": brief(); break;
            case "live": live(); break;
            case "many": many(); break;
            default: throw new IllegalArgumentException("no such scenario: " + args[0]);
        }
        step("DONE");
    }

    private static void step(String announcement) throws Exception {
        System.out.println(announcement);
        while (System.in.read() > '\n') {
            escaped = null;
        }
    }

    @SuppressWarnings("deprecation")
    private static long allocated() { return THREADS.getThreadAllocatedBytes(Thread.currentThread().getId()); }

    private static long measured(Runnable work) {
        long before = allocated();
        work.run();
        return allocated() - before;
    }

    private static void tiny(int count) {
        for (int i = 0; i < count; i++) escaped = new byte[48];
    }

    private static void medium() {
        for (int i = 0; i < 8; i++) escaped = new int[32 << 10];
    }

    private static void huge() { escaped = new Object[1 << 18]; }

    // sizes: objects inside a TLAB, around its size, and far beyond it.

    private static void sizes() throws Exception {
        long[] bytes = new long[3];
        step("READY");
        for (int round = 0; round < 400; round++) {
            bytes[0] += measured(() -> tiny(32 << 10));
            bytes[1] += measured(Allocations::medium);
            bytes[2] += measured(Allocations::huge);
        }
        System.out.printf("BYTES tiny %d%nBYTES medium %d%nBYTES huge %d%n", bytes[0], bytes[1], bytes[2]);
    }

    // alternating: 16 KB in one array, and then as much in small ones.

    private static void alternating() throws Exception {
        long bytes = 0;
        step("READY");
        for (int round = 0; round < 10_000; round++) {
            escaped = new int[4 << 10];
            bytes += measured(() -> tiny(256));
            if (round % 100 == 0) Thread.sleep(1);
        }
        System.out.printf("BYTES tiny %d%n", bytes);
    }

    // fast: 4 GB, as fast as it can be cleared, under a stack that is dear to walk.

    private static void deep(int depth) {
        if (depth > 0) {
            deep(depth - 1);
        } else {
            for (int i = 0; i < 2_000_000; i++) escaped = new long[254];
        }
    }

    private static void fast() throws Exception {
        step("READY");
        System.out.println("BYTES deep " + measured(() -> deep(2_000)));
    }

    // renamed: a thread has a task's name only while it allocates.

    private static void renamed() throws Exception {
        step("READY");
        for (int task = 0; task < 100; task++) {
            Thread.currentThread().setName("t\u00e2che-" + task % 2);
            if (task % 2 == 0) tiny(16 << 10); else medium();
            Thread.currentThread().setName("main");
        }
    }

    // kinds: instances, arrays of references, arrays of about one interval, and copies that the JVM makes.

    private static final class Pair {
        long first, second;
    }

    private static void instances() {
        for (int i = 0; i < 4_000; i++) escaped = new Pair();
    }

    private static void references() {
        for (int i = 0; i < 500; i++) escaped = new String[60];
    }

    private static void large(int round) {
        for (int i = 0; i < 2; i++) escaped = new short[(8 << 10) + round % 48 * 1024];
    }

    private static void copies(double[] original) {
        for (int i = 0; i < 50; i++) escaped = original.clone();
    }

    private static long[] allocateKinds(int rounds) {
        long[] bytes = new long[4];
        double[] original = new double[318];
        for (int i = 0; i < rounds; i++) {
            int round = i;
            bytes[0] += measured(Allocations::instances);
            bytes[1] += measured(Allocations::references);
            bytes[2] += measured(() -> large(round));
            bytes[3] += measured(() -> copies(original));
        }
        return bytes;
    }

    private static void kinds() throws Exception {
        long[] before = allocateKinds(480);
        step("READY");
        long[] bytes = allocateKinds(480);
        String[] methods = {"instances", "references", "large", "copies"};
        for (int i = 0; i < methods.length; i++) {
            System.out.printf("BEFORE %s %d%nBYTES %1$s %d%n", methods[i], before[i], bytes[i]);
        }
    }

    // pool: threads older than the recording each allocate a few intervals, of which a quarter comes first.

    private static void startDaemons(int count, Callable<?> work) {
        for (int i = 0; i < count; i++) {
            Thread worker = new Thread(() -> {
                try {
                    work.call();
                } catch (Exception e) {
                    e.printStackTrace();
                    System.exit(1);
                }
            });
            worker.setDaemon(true);
            worker.start();
        }
    }

    private static void first(int count) {
        for (int i = 0; i < count; i++) escaped = new char[24];
    }

    /** In each round, every thread allocates this many objects of 64 bytes. */
    private static void work(int threads, int rounds, int objects, Runnable between) throws Exception {
        Phaser phaser = new Phaser(threads + 1);
        AtomicLong first = new AtomicLong(), tiny = new AtomicLong();
        Runnable head = () -> first(objects / 4), rest = () -> tiny(objects - objects / 4);
        startDaemons(threads, () -> {
            measured(() -> tiny(100));
            phaser.arriveAndAwaitAdvance();
            for (int round = 0; round < rounds; round++) {
                phaser.arriveAndAwaitAdvance();
                first.addAndGet(measured(head));
                tiny.addAndGet(measured(rest));
                phaser.arriveAndAwaitAdvance();
            }
            Thread.sleep(Long.MAX_VALUE);
            return null;
        });
        phaser.arriveAndAwaitAdvance();
        step("READY");
        for (int round = 0; round < rounds; round++) {
            phaser.arriveAndAwaitAdvance();
            phaser.arriveAndAwaitAdvance();
            between.run();
        }
        System.out.printf("BYTES first %s%nBYTES tiny %s%n", first, tiny);
    }

    private static void pool() throws Exception { work(400, 1, 8 << 10, () -> {}); }

    // server: such threads each allocate far less than an interval between two collections.

    private static void server() throws Exception { work(300, 16, 2 << 10, System::gc); }

    // checked: threads that run, sleep and end keep arrays of every size, and check that nothing else writes in them.

    private static final AtomicLong CHECKED = new AtomicLong();

    private static void fillAndCheck(int count) throws InterruptedException {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        long[][] kept = new long[64][];
        for (int i = 0; i < count; i++) {
            long[] old = kept[i % kept.length];
            long[] fresh = new long[1 + random.nextInt(1 << random.nextInt(i % 64 == 0 ? 17 : 9))];
            for (long value : fresh) if (value != 0) throw new IllegalStateException("a new array is not blank");
            Arrays.fill(fresh, ~fresh.length);
            kept[i % kept.length] = fresh;
            escaped = new Pair();
            if (old != null) {
                for (long value : old) if (value != ~old.length) throw new IllegalStateException("an array has changed");
            }
            if (random.nextInt(300) == 0) Thread.sleep(random.nextInt(8));
        }
        CHECKED.addAndGet(count);
    }

    private static void checked() throws Exception {
        startDaemons(8, () -> {
            while (true) fillAndCheck(5_000);
        });
        startDaemons(1, () -> {
            while (true) {
                startDaemons(1, () -> {
                    fillAndCheck(200);
                    return null;
                });
                Thread.sleep(10);
            }
        });
        step("READY");
        System.gc();
        System.out.println("CHECKED " + CHECKED);
    }

    // brief: a thread for each task.

    private static void brief() throws Exception {
        AtomicLong bytes = new AtomicLong();
        step("READY");
        for (int i = 0; i < 1_000; i++) {
            Thread thread = new Thread(() -> bytes.addAndGet(measured(() -> tiny(12 << 10))));
            thread.start();
            thread.join();
        }
        System.out.println("BYTES tiny " + bytes);
    }

    // many: more live objects than the agent follows, at a small interval.

    private static void many() throws Exception {
        step("READY");
        long bytes = 0;
        for (int round = 0; round < 60; round++) {
            bytes += measured(() -> {
                for (int i = 0; i < 1_000; i++) KEPT.add(new long[200]);
            });
            Thread.sleep(10);
        }
        System.gc();
        System.out.println("BYTES kept " + bytes);
    }

    // live: 16 MB each that stay, that are dropped after a collection, and that no collection has seen.

    private static void fill(List<Object> list) {
        for (int i = 0; i < 1_000; i++) list.add(new long[2_000]);
    }

    private static void kept() { fill(KEPT); }

    private static void dropped() { fill(DROPPED); }

    private static void uncollected() { fill(new ArrayList<>()); }

    private static void live() throws Exception {
        step("READY");
        kept();
        dropped();
        step("ALLOCATED");
        System.gc();
        step("COLLECTED");
        DROPPED.clear();
        System.gc();
        uncollected();
    }
}
