import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/**
 * Programs whose every stack is known. Usage: {@code java Stacks chain|stubs|tiers|deep|parked SECONDS}.
 *
 * <p>The time is the main thread's processor time, so that a loaded machine gives as many samples.
 */
public final class Stacks {
    private static final Object MONITOR = new Object();
    private static final RuntimeException THROWN = new IllegalStateException();

    static volatile long sink;
    private static volatile boolean parking;

    public static void main(String[] args) throws Exception {
        if (args[0].equals("parked")) {
            parked();
            return;
        }
        // Loading classes passes through stubs too, so it is kept out of `stubs`.
        if (args[0].equals("stubs")) Polygons.next();
        System.out.println("READY");
        Budget budget = new Budget(args[1]);
        if (args[0].equals("deep")) deep(2_500, budget);
        if (args[0].equals("tiers")) tiers(budget);
        while (budget.remains()) {
            for (int i = 0; i < 2_000; i++) {
                sink += args[0].equals("chain") ? link1(i) : stubs(i);
            }
        }
    }

    // deep: all time is spent at the bottom of a recursion.

    private static void deep(int depth, Budget budget) {
        if (depth > 1) deep(depth - 1, budget); else bottom(budget);
    }

    private static void bottom(Budget budget) {
        while (budget.remains()) sink++;
    }

    // tiers: the leaf is short enough for either compiler to inline, and slow enough to take most of the time.

    private static double level;

    private static void tiers(Budget budget) {
        while (budget.remains()) {
            for (int i = 0; i < 2_000; i++) outer();
        }
    }

    private static void outer() { inner(); }

    private static void inner() { level = level / 3.1 / 1.7 / 2.3 + 1; }

    // chain: link N calls only link N + 1. The links are so short that most time goes on entering and leaving them.

    private static long link1(long x) { return link2(x, 1, 2, 3, 4, 5, 6, 7) + 1; }

    private static long link2(long x, int a, int b, int c, int d, int e, int f, int g) {
        return link3(x + a + b + c + d + e + f + g) + 1;
    }

    private static long link3(long x) {
        try {
            return link4(x) + 1;
        } catch (IllegalStateException expected) {
            return 0;
        }
    }

    private static synchronized long link4(long x) { return link5(x) + 1; }

    private static long link5(long x) { return link6(x) + 1; }

    private static long link6(long x) { return link7(x) + 1; }

    private static long link7(long x) {
        if (x % 64 == 0) throw THROWN;
        return x;
    }

    // stubs: calls with too many receivers to inline, and copies that the JIT leaves to a routine.

    private interface Shape {
        int sides();
    }

    private abstract static class Polygon implements Shape {
        abstract int corners();
    }

    /** Too many for the processor's nearer caches, so that a stub waits for its receiver and so gets samples. */
    private static final class Polygons {
        private static final Polygon[] ALL = new Polygon[1 << 19];
        private static int place;

        static {
            for (int i = 0; i < ALL.length; i += 4) {
                ALL[i] = new Polygon() { public int sides() { return 3; } int corners() { return 3; } };
                ALL[i + 1] = new Polygon() { public int sides() { return 4; } int corners() { return 4; } };
                ALL[i + 2] = new Polygon() { public int sides() { return 5; } int corners() { return 5; } };
                ALL[i + 3] = new Polygon() { public int sides() { return 6; } int corners() { return 6; } };
            }
        }

        static Polygon next() {
            place = place * 1_664_525 + 1_013_904_223;
            return ALL[place >>> 13];
        }
    }

    private static final long[] FROM = new long[2_048];
    private static final long[] TO = new long[2_048];

    private static int byInterface(Shape shape) { return shape.sides(); }

    private static int byClass(Polygon polygon) { return polygon.corners(); }

    private static void copy(int length) { System.arraycopy(FROM, 0, TO, 0, length); }

    private static long stubs(int length) {
        long sum = 0;
        for (int i = 0; i < 8; i++) sum += byInterface(Polygons.next()) + byClass(Polygons.next());
        copy(length);
        return sum;
    }

    // parked: threads wait under hot and cold frames. Prints `STACK NAME ROOT;...;LEAF` and `THREAD ADDRESS` for
    // each, then `READY`, and ends with its input.

    private interface Wait {
        void run() throws Throwable;
    }

    private static long descend(int depth, Wait wait) throws Throwable {
        if (depth > 0) return inlined(depth, wait) + 1;
        wait.run();
        return 0;
    }

    private static long inlined(int depth, Wait wait) throws Throwable { return descend(depth - 1, wait) + 1; }

    static void park() {
        while (parking) LockSupport.park();
    }

    private static void unchecked(Wait wait) {
        try {
            wait.run();
        } catch (Throwable error) {
            throw new IllegalStateException(error);
        }
    }

    private static final class Initialiser {
        static {
            park();
        }

        static void touch() {}
    }

    private static void parked() throws Exception {
        MethodHandle handle = MethodHandles.lookup().findStatic(Stacks.class, "park", MethodType.methodType(void.class));
        Wait[] waits = {
            Stacks::park,
            () -> { handle.invokeExact(); },
            () -> Stacks.class.getDeclaredMethod("park").invoke(null),
            () -> IntStream.range(0, 1).boxed().map(String::valueOf).forEach(text -> park()),
            () -> { if (parking) Thread.sleep(Long.MAX_VALUE); },
            () -> { synchronized (MONITOR) { sink++; } },
            () -> { if (parking) Initialiser.touch(); },
        };
        for (int i = 0; i < 3_000; i++) {
            for (Wait wait : waits) unchecked(() -> descend(8, wait));
        }
        parking = true;
        List<Thread> threads = new ArrayList<>();
        CountDownLatch started = new CountDownLatch(waits.length);
        synchronized (MONITOR) {
            for (Wait wait : waits) {
                Thread thread = new Thread(() -> {
                    started.countDown();
                    unchecked(() -> descend(20, wait));
                }, "parked-" + threads.size());
                thread.setDaemon(true);
                thread.start();
                threads.add(thread);
            }
            started.await();
            for (Thread thread : threads) describe(thread);
            System.out.println("READY");
            while (System.in.read() >= 0) sink++;
            System.exit(0);
        }
    }

    private static void describe(Thread thread) throws Exception {
        String stack = "";
        for (String before = null; !stack.equals(before) || thread.getState() == Thread.State.RUNNABLE; Thread.sleep(30)) {
            before = stack;
            stack = "";
            for (StackTraceElement frame : thread.getStackTrace()) {
                // With hidden frames shown, JDK 8 gives a million plus the bytecode index where it has no line.
                String line = frame.getLineNumber() > 0 && frame.getLineNumber() < 1_000_000 ? ":" + frame.getLineNumber() : "";
                stack = frame.getClassName() + "." + frame.getMethodName() + line + (stack.isEmpty() ? "" : ";") + stack;
            }
        }
        Field address = Thread.class.getDeclaredField("eetop");
        address.setAccessible(true);
        System.out.println("STACK " + thread.getName() + " " + stack);
        System.out.println("THREAD " + address.getLong(thread));
    }

    /** An amount of the calling thread's processor time. */
    private static final class Budget {
        private final java.lang.management.ThreadMXBean threads = java.lang.management.ManagementFactory.getThreadMXBean();
        private final long end;

        Budget(String seconds) { end = threads.getCurrentThreadCpuTime() + (long) (Double.parseDouble(seconds) * 1e9); }

        boolean remains() { return threads.getCurrentThreadCpuTime() < end; }
    }
}
