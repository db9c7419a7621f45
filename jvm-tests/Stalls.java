import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.text.DateFormat;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/**
 * Stalls on command, and is idle in between. Runs on Java 8 and later.
 *
 * <p>Usage: {@code java Stalls}. Prints {@code READY}, then obeys each line of its input, and prints {@code DONE}, the
 * line, and its result:
 *
 * <ul>
 *   <li>{@code churn MEGABYTES} replaces the entries of a cache of 20 MB, on two threads;
 *   <li>{@code collect TIMES} calls {@code System.gc()};
 *   <li>{@code dump TIMES} takes every thread's stack, at a safepoint;
 *   <li>{@code spin MILLISECONDS} uses that much CPU time;
 *   <li>{@code relay THREADS} runs that many threads, four at a time, and gives the nanoseconds that they waited for a processor;
 *   <li>{@code describe TIMES} runs much of the class library, for the compilers;
 *   <li>{@code park THREADS} starts threads that do nothing;
 *   <li>{@code sizes 0} gives the bytes of the heap in use and committed, and of the code cache in use and at most.
 * </ul>
 */
public final class Stalls {
    private static final Object[] CACHE = new Object[100_000];
    private static final int ENTRY_BYTES = 200;

    static volatile long sink;

    public static void main(String[] args) throws IOException, InterruptedException {
        sizes();
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println("DONE " + line + " " + obey(words[0], Integer.parseInt(words[1])));
        }
    }

    private static String obey(String command, int amount) throws InterruptedException {
        switch (command) {
            case "churn":
                together(2, () -> churn((amount * 1_000_000L) / 2 / ENTRY_BYTES));
                break;
            case "collect":
                for (int i = 0; i < amount; i++) System.gc();
                break;
            case "dump":
                for (int i = 0; i < amount; i++) Thread.getAllStackTraces();
                break;
            case "spin":
                spin(amount * 1_000_000L);
                break;
            case "relay":
                return relay(amount);
            case "describe":
                for (int i = 0; i < amount; i++) describe(i);
                break;
            case "park":
                for (int i = 0; i < amount; i++) park();
                break;
            case "sizes":
                return sizes();
            default:
                throw new IllegalArgumentException("no such command: " + command);
        }
        return "-";
    }

    private static void churn(long entries) {
        for (long i = 0; i < entries; i++) {
            CACHE[(int) (i * 7919 % CACHE.length)] = new byte[ENTRY_BYTES - 16];
        }
    }

    private static void spin(long nanos) {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + nanos;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) {
            for (int i = 0; i < 1000; i++) sink += i;
        }
    }

    private static String relay(int threads) throws InterruptedException {
        AtomicLong waited = new AtomicLong();
        for (int i = 0; i < threads / 4; i++) {
            together(4, () -> {
                spin(15_000_000);
                waited.addAndGet(ownWait());
            });
        }
        return waited.toString();
    }

    private static long ownWait() {
        try {
            return Long.parseLong(Files.readAllLines(Paths.get("/proc/thread-self/schedstat")).get(0).split(" ")[1]);
        } catch (IOException e) {
            throw new IllegalStateException(e);
        }
    }

    private static void describe(int number) {
        ZonedDateTime now = ZonedDateTime.now().plusDays(number);
        String text = String.format("%tc %,.3f %s", now, new BigDecimal(number).pow(20), now);
        sink += text.replaceAll("(\\d+|[a-z]{2,})\\b", "<$1>").length() + DateFormat.getInstance().format(number).length();
    }

    private static void park() {
        Thread thread = new Thread(null, () -> {
            while (true) LockSupport.park();
        }, "parked", 256 * 1024);
        thread.setDaemon(true);
        thread.start();
    }

    private static void together(int count, Runnable work) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) threads.add(new Thread(work));
        for (Thread thread : threads) thread.start();
        for (Thread thread : threads) thread.join();
    }

    private static String sizes() {
        long codeUsed = 0;
        long codeLimit = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().startsWith("Code")) {
                codeUsed += pool.getUsage().getUsed();
                codeLimit += pool.getUsage().getMax();
            }
        }
        MemoryUsage heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage();
        return heap.getUsed() + " " + heap.getCommitted() + " " + codeUsed + " " + codeLimit;
    }
}
