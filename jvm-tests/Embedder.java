import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A tool with its own class for some of async-profiler's natives, as JMH has. Usage: Embedder [LIBRARY]
 *
 * <p>Each line of stdin is a command, which is answered with DONE and the reply. `work` burns CPU in `spin`, and `race`
 * sends commands from four threads at once.
 */
public class Embedder {
    private static final String[] RACING = {
        "start,event=cpu,interval=1ms", "resume,event=wall", "stop", "stop,collapsed", "flat=3", "status", "metrics"
    };

    static volatile long sink;

    private static native String execute0(String command) throws IOException;

    private static native long getSamples();

    /** It is no native here, and must be left alone. */
    private static void stop0() {
        sink++;
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            load(arguments[0]);
        }
        stop0();
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String reply = line.equals("work") ? spin() : line.equals("race") ? race() : answer(line);
            System.out.write(("DONE " + reply.replace('\n', '|') + "\n").getBytes(StandardCharsets.UTF_8));
            System.out.flush();
        }
    }

    /** With -Dreflects=true, the JDK's frames and a class that it makes come between. */
    private static void load(String library) throws ReflectiveOperationException {
        if (Boolean.getBoolean("reflects")) {
            System.class.getMethod("load", String.class).invoke(null, library);
        } else {
            System.load(library);
        }
    }

    private static String answer(String command) {
        try {
            return command.equals("samples") ? String.valueOf(getSamples()) : execute0(command);
        } catch (IOException | RuntimeException refusal) {
            return refusal.getClass().getSimpleName() + ": " + refusal.getMessage();
        }
    }

    private static String spin() {
        for (long i = 0; i < 30_000_000; i++) {
            sink += i;
        }
        return "";
    }

    /** Says whether any recording was started, and gives each refusal that is not for the state of the profiler. */
    private static String race() throws InterruptedException {
        AtomicInteger started = new AtomicInteger();
        StringBuffer odd = new StringBuffer();
        List<Thread> threads = new ArrayList<>();
        for (int seed = 0; seed < 4; seed++) {
            Random random = new Random(seed);
            Thread thread = new Thread(() -> {
                for (int i = 0; i < 12; i++) {
                    String command = RACING[random.nextInt(RACING.length)];
                    String reply = answer(command);
                    started.addAndGet(reply.equals("Profiling started\n") ? 1 : 0);
                    if (reply.matches("(?s)\\w+Exception: .*") && !reply.contains(": Profiler ")) {
                        odd.append(command).append(" gave ").append(reply).append('\n');
                    }
                }
            });
            thread.start();
            threads.add(thread);
        }
        for (Thread thread : threads) {
            thread.join();
        }
        return (started.get() > 0 ? "raced" : "never started") + odd;
    }
}
