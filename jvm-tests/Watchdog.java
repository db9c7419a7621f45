import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.Arrays;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * A job server with 300 workers, whose health check stops them all to take their stacks, five times a second.
 *
 * <p>Usage: {@code java Watchdog SECONDS}.
 */
public final class Watchdog extends TimerTask {
    private static final BlockingQueue<Integer> JOBS = new LinkedBlockingQueue<>();

    static volatile long sink;

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 300; i++) {
            Thread worker = new Thread(() -> intercept(80), "job-" + i);
            worker.setDaemon(true);
            worker.start();
        }
        new Timer("health", true).schedule(new Watchdog(), 0, 200);
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        for (int job = 0; System.currentTimeMillis() < end; job++) {
            JOBS.put(job);
            Thread.sleep(10);
        }
    }

    @Override
    public void run() { sink = countBlockedThreads(); }

    /** The planted fault: a state needs no stack and no list of locks. */
    private static long countBlockedThreads() {
        ThreadInfo[] threads = ManagementFactory.getThreadMXBean().dumpAllThreads(true, true);
        return Arrays.stream(threads).filter(thread -> thread.getThreadState() == Thread.State.BLOCKED).count();
    }

    private static void intercept(int interceptors) {
        if (interceptors > 0) {
            intercept(interceptors - 1);
            return;
        }
        try {
            while (true) sink = sign(JOBS.take());
        } catch (InterruptedException stop) {
            Thread.currentThread().interrupt();
        }
    }

    private static long sign(long job) {
        for (int round = 0; round < 200_000; round++) job = job * 31 + (job >>> 11) + round;
        return job;
    }
}
