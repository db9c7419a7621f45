import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Work that an event cannot miss, in amounts that hold on a loaded machine. Callers give it a frame of their own. */
public final class Load {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final Object MONITOR = new Object();
    private static volatile Object kept;
    private static volatile long mixed;

    /** Does the work for each of the events that the text names, such as {@code wall+alloc}. */
    public static void run(String events) throws InterruptedException {
        for (String event : events.split("\\+")) {
            switch (event) {
                case "cpu":
                    spin(200);
                    break;
                case "wall":
                    doze(400);
                    break;
                case "alloc":
                    allocate(128);
                    break;
                case "lock":
                    contend(4);
                    break;
                default:
                    throw new IllegalArgumentException(event);
            }
        }
    }

    public static void spin(int cpuMillis) {
        long end = THREADS.getCurrentThreadCpuTime() + cpuMillis * 1_000_000L;
        for (long state = 1; THREADS.getCurrentThreadCpuTime() < end; mixed = state) {
            for (int round = 0; round < 200_000; round++) {
                state = state * 31 + (state >>> 7) + round;
            }
        }
    }

    public static void doze(int millis) throws InterruptedException {
        Thread.sleep(millis);
    }

    public static void allocate(int mebibytes) {
        for (int block = 0; block < mebibytes * 64; block++) {
            kept = new long[2048];
        }
    }

    /** Waits this many times, for over 15 ms, for a monitor that another thread holds. */
    public static void contend(int times) throws InterruptedException {
        for (int time = 0; time < times; time++) {
            Holder holder = new Holder(Thread.currentThread());
            holder.start();
            while (!holder.holds) {
                Thread.sleep(1);
            }
            synchronized (MONITOR) {
                mixed++;
            }
            holder.join();
        }
    }

    private static final class Holder extends Thread {
        private final Thread waiter;
        volatile boolean holds;

        Holder(Thread waiter) {
            super("holder");
            this.waiter = waiter;
        }

        @Override
        public void run() {
            synchronized (MONITOR) {
                holds = true;
                try {
                    while (waiter.getState() != State.BLOCKED) {
                        Thread.sleep(1);
                    }
                    Thread.sleep(15);
                } catch (InterruptedException unexpected) {
                    throw new IllegalStateException(unexpected);
                }
            }
        }
    }
}
