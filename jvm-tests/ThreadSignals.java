import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Threads with little stack, or with their own use for signals. Usage: {@code java ThreadSignals}, with
 * {@code native/thread_signals.c}. Prints {@code READY}, obeys each line of stdin, and answers {@code DONE NUMBER}.
 *
 * <p>{@code start TASK} runs a task on a thread of that name, and answers once it is set up. {@code end} ends all
 * tasks, and answers with the sum of their results. {@code crowd} starts 40 threads that work briefly and then sleep.
 * Any other line is an order for {@code obey}.
 */
public final class ThreadSignals {
    private static volatile Object sink;
    private static volatile boolean ending;
    private static long results;

    /** Runs until {@code obey("end")}, and calls {@link #ready} first. */
    private static native long perform(String task);

    private static native long obey(String order);

    private static synchronized void ready() {
        ThreadSignals.class.notify();
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("thread_signals");
        System.out.println("READY");
        List<Thread> tasks = new ArrayList<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            long answer = 0;
            if (line.startsWith("start ")) {
                tasks.add(start(line.substring("start ".length())));
            } else if (line.equals("crowd")) {
                crowd();
            } else if (line.equals("end")) {
                ending = true;
                obey(line);
                for (Thread task : tasks) task.join();
                answer = results;
            } else {
                answer = obey(line);
            }
            System.out.println("DONE " + answer);
        }
    }

    private static synchronized Thread start(String task) throws InterruptedException {
        Thread thread = new Thread(() -> {
            long result = perform(task);
            if (task.endsWith("java")) computeInJava();
            if (task.equals("dividing")) result = divideByZero();
            synchronized (ThreadSignals.class) {
                results += result;
            }
        }, task);
        thread.setDaemon(true);
        thread.start();
        ThreadSignals.class.wait();
        return thread;
    }

    private static void crowd() throws InterruptedException {
        for (int i = 0; i < 40; i++) {
            Thread thread = new Thread(() -> {
                obey("work");
                while (true) LockSupport.park();
            }, "crowd");
            thread.setDaemon(true);
            thread.start();
        }
    }

    /** In the interpreter, each round takes the thread through HotSpot's handler for SIGFPE. */
    private static long divideByZero() {
        int zero = 0;
        while (!ending) {
            try {
                zero = 1 / zero;
            } catch (ArithmeticException expected) {
                sink = expected;
            }
        }
        return zero;
    }

    private static void computeInJava() {
        while (!ending) {
            sink = IntStream.range(0, 200).mapToObj(i -> String.format("%x", i)).sorted().collect(Collectors.toList());
        }
    }
}
