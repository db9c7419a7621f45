import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.lang.reflect.Proxy;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps and drops known amounts, and never asks for a collection. Usage: {@code java Survivors SCENARIO}.
 *
 * <p>It begins at a line on stdin, prints {@code DONE} when the heap is as described, and ends at the next line.
 */
public final class Survivors {
    private static final int MB = 1 << 20;
    private static final List<Object> KEPT = new ArrayList<>();

    private static List<Object> dropped = new ArrayList<>();
    static volatile Object escaped;

    public static void main(String[] args) throws Exception {
        step("READY");
        switch (args[0]) {
            case "old": old(); break;
            case "holders": holders(); break;
            case "restless": restless(); break;
            case "backlog": backlog(); break;
            case "buffers": buffers(4 * MB, 16); break;
            case "small-buffers": buffers(MB / 4, 256); break;
            case "exit": old(); return;
            case "cache": cache(); break;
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

    private static void garbage(int megabytes) {
        for (int i = 0; i < megabytes * 1_024; i++) escaped = new byte[1_008];
        escaped = null;
    }

    /** Adds arrays of 2,000 bytes. */
    private static <T extends Collection<Object>> T fill(T collection, int count) {
        for (int i = 0; i < count; i++) collection.add(new long[248]);
        return collection;
    }

    private static void start(Runnable work) {
        Thread thread = new Thread(work);
        thread.setDaemon(true);
        thread.start();
    }

    // old: 8 MB each that stay, and that die once they are in the old generation. The thread goes on allocating.

    private static void kept() { fill(KEPT, 4_000); }

    private static void dropped() { fill(dropped, 4_000); }

    private static void old() throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        start(() -> {
            kept();
            dropped();
            garbage(64);
            dropped = null;
            done.countDown();
            while (true) {
                garbage(1);
                LockSupport.parkNanos(5_000_000);
            }
        });
        done.await();
    }

    // holders: 2 MB behind each kind of reference.

    private static final ThreadLocal<Object> LOCAL = new ThreadLocal<>();

    private static Object some() { return fill(new LinkedList<>(), 1_000); }

    private static void inParkedFrame(CountDownLatch done) {
        Object local = some();
        done.countDown();
        while (escaped != done) LockSupport.park();
        escaped = local;
    }

    private static void inRunningFrame(CountDownLatch done) {
        Object local = some();
        done.countDown();
        while (escaped != done) Thread.yield();
        escaped = local;
    }

    private static void inVirtualFrame(CountDownLatch done) { inParkedFrame(done); }

    private static void inPlatformFrame(CountDownLatch done) { inParkedFrame(done); }

    private static void inThreadLocal() { LOCAL.set(some()); }

    private static void softly() { KEPT.add(new SoftReference<>(some())); }

    private static void weakly() { KEPT.add(new WeakReference<>(some())); }

    private static void inLambda() {
        Object captured = some();
        KEPT.add((Runnable) () -> escaped = captured);
    }

    private static final class Loader extends ClassLoader {
        final Object held = some();

        Object instance() {
            return Proxy.newProxyInstance(this, new Class<?>[] {Runnable.class}, (proxy, method, args) -> null);
        }
    }

    private static void inUsedLoader() { KEPT.add(new Loader().instance()); }

    private static void inUnusedLoader() { new Loader().instance(); }

    private static void holders() throws Exception {
        garbage(16);
        CountDownLatch done = new CountDownLatch(3);
        start(() -> inPlatformFrame(done));
        start(() -> inRunningFrame(done));
        Runnable virtual = () -> inVirtualFrame(done);
        try {
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, virtual);
        } catch (ReflectiveOperationException | UnsupportedOperationException e) {
            start(virtual);
        }
        inThreadLocal();
        Thread brief = new Thread(() -> {
            softly();
            weakly();
            inLambda();
            inUsedLoader();
            inUnusedLoader();
        });
        brief.start();
        brief.join();
        done.await();
        garbage(64);
    }

    // restless: 8 MB whose entries are replaced all the time, between constant young collections.

    private static void restless() throws Exception {
        garbage(16);
        Map<Integer, Object> map = new HashMap<>();
        BlockingQueue<Object> queue = fill(new LinkedBlockingQueue<>(), 2_000);
        for (Object array : fill(new ArrayList<>(), 2_000)) map.put(map.size(), array);
        start(() -> {
            for (int i = 0; ; i++) {
                queue.add(queue.remove());
                map.put(i + 2_000, map.remove(i));
                for (int j = 0; j < 100; j++) escaped = new byte[100];
            }
        });
    }

    // backlog: 8 MB in a queue whose head keeps moving. As in the JDK's queues, a node that is taken links to itself.

    private static final class Node {
        final Object item = new long[248];
        volatile Node next;
    }

    private static final class Backlog {
        volatile Node head;
        /** Takes a while to trace, between the head and its link. */
        final List<Object> ballast = new ArrayList<>();
        Node tail;
    }

    private static void enqueue(Backlog queue) {
        Node node = new Node();
        if (queue.tail == null) queue.head = node;
        else queue.tail.next = node;
        queue.tail = node;
    }

    private static void dequeue(Backlog queue) {
        Node taken = queue.head;
        queue.head = taken.next;
        taken.next = taken;
    }

    private static void backlog() {
        Backlog queue = new Backlog();
        KEPT.add(queue);
        for (int i = 0; i < 300_000; i++) queue.ballast.add(new Object[1]);
        for (int i = 0; i < 4_000; i++) enqueue(queue);
        garbage(64);
        start(() -> {
            while (true) {
                enqueue(queue);
                dequeue(queue);
                LockSupport.parkNanos(2_000_000);
            }
        });
    }

    // buffers: 2 GB of garbage in large arrays, and 64 MB of the same that stay.

    private static void keptBuffer(int size) { KEPT.add(new byte[size]); }

    private static void droppedBuffer(int size) { escaped = new byte[size]; }

    private static void buffers(int size, int kept) {
        for (int i = 0; i < kept; i++) {
            keptBuffer(size);
            for (int j = 0; j < 32; j++) droppedBuffer(size);
            garbage(128 / kept);
            LockSupport.parkNanos(1_000_000_000 / kept);
        }
    }

    // cache: a cache of 16 MB that turns over six times, beside a leak that comes to 4 MB.

    private static final ArrayDeque<Object> CACHE = new ArrayDeque<>();

    private static void cached() {
        for (int i = 0; i < 192; i++) CACHE.add(new long[248]);
        while (CACHE.size() > 8_000) CACHE.remove();
    }

    private static void leaked() {
        for (int i = 0; i < 8; i++) KEPT.add(new long[248]);
    }

    private static void cache() {
        garbage(16);
        for (int i = 0; i < 250; i++) {
            cached();
            leaked();
            LockSupport.parkNanos(10_000_000);
        }
    }
}
