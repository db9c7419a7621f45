import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A mail service in which there is nothing to change.
 *
 * <p>Usage: {@code java Healthy idle|warming|bursty SECONDS}. {@code idle} has waiting workers and a timer. {@code
 * warming} takes light load from its first moment, while classes load, the JIT compiles and a bounded cache fills.
 * {@code bursty} takes 200 messages at once, every three seconds.
 */
public final class Healthy {
    private static final int CACHED = 500;
    private static final Pattern ADDRESS = Pattern.compile("(\\w+)@([\\w.]+)");
    private static final Map<Integer, String> GREETINGS = new LinkedHashMap<>();
    private static final AtomicInteger MESSAGES = new AtomicInteger();

    static volatile Object escaped;

    public static void main(String[] args) {
        ExecutorService workers = Pacing.pool("mailer", 8);
        new Timer("heartbeat").schedule(new TimerTask() {
            @Override
            public void run() { escaped = Instant.now().toString(); }
        }, 0, 1_000);
        switch (args[0]) {
            case "idle":
                accept(workers, 8);
                break;
            case "warming":
                Pacing.repeat("acceptor", 1, 10, () -> accept(workers, 1));
                break;
            case "bursty":
                Pacing.repeat("acceptor", 1, 3_000, () -> accept(workers, 200));
                break;
            default:
                throw new IllegalArgumentException("no such scenario: " + args[0]);
        }
        Pacing.readyFor(args[1]);
    }

    private static void accept(ExecutorService workers, int messages) {
        for (int i = 0; i < messages; i++) workers.execute(() -> compose(MESSAGES.incrementAndGet()));
    }

    private static void compose(int id) {
        Matcher address = ADDRESS.matcher("user" + id + "@example.com");
        if (!address.matches()) throw new IllegalStateException("bad address");
        StringBuilder body = new StringBuilder(greeting(id, address.group(1)));
        for (int line = 1; line <= 20; line++) body.append(String.format("%3d. item %08x%n", line, id * line));
        escaped = body.append(Instant.now()).toString();
    }

    private static String greeting(int id, String name) {
        String greeting = "Dear " + name + ",\n";
        synchronized (GREETINGS) {
            GREETINGS.put(id, greeting);
            GREETINGS.remove(id - CACHED);
        }
        return greeting;
    }
}
