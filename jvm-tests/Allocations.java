import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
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
            case "fast": fast(); break;
            case "renamed": renamed(); break;
            case "pool": pool(); break;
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

    // pool: threads older than the recording each allocate about one interval.

    private static void pool() throws Exception {
        CountDownLatch waiting = new CountDownLatch(400), go = new CountDownLatch(1);
        CountDownLatch done = new CountDownLatch(400);
        AtomicLong bytes = new AtomicLong();
        for (int i = 0; i < 400; i++) {
            Thread worker = new Thread(() -> {
                try {
                    tiny(100);
                    waiting.countDown();
                    go.await();
                    bytes.addAndGet(measured(() -> tiny(8 << 10)));
                    done.countDown();
                    Thread.sleep(Long.MAX_VALUE);
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
            worker.setDaemon(true);
            worker.start();
        }
        waiting.await();
        step("READY");
        go.countDown();
        done.await();
        System.out.println("BYTES tiny " + bytes);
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
