import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/**
 * Obeys each line of its input, and answers with {@code DONE}. {@code first}, {@code paused} and {@code second} spend
 * 200 ms of processor time in the method of that name. {@code load=PATH} loads a copy of the agent, as a client of
 * async-profiler does, and any other line is a command for that.
 */
public final class Legs {
    private static final long WORK_NANOS = 200_000_000;

    static volatile long sink;

    private native void start0(String event, long interval, boolean reset);

    private native void stop0();

    private native String execute0(String command);

    private native long getSamples();

    private native void filterThread0(Thread thread, boolean enable);

    public static void main(String[] args) throws Exception {
        cpuTime();
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String order = input.readLine(); order != null; order = input.readLine()) {
            String answer;
            try {
                answer = obey(order);
            } catch (Exception e) {
                answer = e.toString();
            }
            System.out.println("DONE " + answer.replace('\n', ' '));
        }
    }

    private static String obey(String order) {
        if (order.equals("first")) first();
        else if (order.equals("paused")) paused();
        else if (order.equals("second")) second();
        else if (order.startsWith("load=")) System.load(order.substring("load=".length()));
        else if (order.equals("samples")) return String.valueOf(new Legs().getSamples());
        else return new Legs().execute0(order);
        return "";
    }

    private static long cpuTime() { return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(); }

    private static void first() { work(); }

    private static void paused() { work(); }

    private static void second() { work(); }

    private static void work() {
        for (long end = cpuTime() + WORK_NANOS; cpuTime() < end; ) {
            for (int i = 0; i < 100_000; i++) sink = sink * 31 + i;
        }
    }
}
