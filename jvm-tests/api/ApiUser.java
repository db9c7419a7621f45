import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Paths;
import jprof.Jprof;
import jprof.Scope;

/**
 * Uses the Java API as it is told. It obeys its arguments, prints {@code READY}, and obeys each line of its input.
 * Each order is answered with a line that begins with {@code DONE}.
 *
 * <p>{@code start}, {@code dump}, {@code stop} and {@code load} take their argument after a colon. {@code state} tells
 * whether the agent is there and records; {@code allocate} the bytes that scopes allocate; {@code hold} opens a span,
 * and {@code release} closes it under a label. {@code isolate} makes a class loader with its own copy of the API, and
 * {@code isolated:METHOD} works there. {@code brief}, {@code task} and {@code work} run {@link Scopes}.
 */
@SuppressWarnings("try")
public final class ApiUser {
    private static Scope held;
    private static Class<?> isolated;

    public static void main(String[] args) throws Exception {
        for (String order : args) System.out.println("DONE " + obey(order));
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String order = input.readLine(); order != null; order = input.readLine()) {
            System.out.println("DONE " + obey(order));
        }
    }

    public static Object obey(String order) throws Exception {
        String[] words = order.split(":", 2);
        String argument = words.length > 1 ? words[1] : null;
        switch (words[0]) {
            case "start": return Jprof.start(argument);
            case "dump": return Jprof.dump(argument);
            case "stop": return Jprof.stop(argument);
            case "load": return Jprof.load(argument == null ? null : Paths.get(argument));
            case "state": return Jprof.isAvailable() + " " + Jprof.isRecording();
            case "allocate": return allocate();
            case "isolated": return isolated.getMethod("obey", String.class).invoke(null, argument);
            case "isolate": isolate(); break;
            case "hold": held = Jprof.span("held"); break;
            case "release": Scopes.closeStale(held); break;
            case "brief": Scopes.brief(argument == null ? "acme" : argument); break;
            case "task": Scopes.submit(); break;
            case "work": Scopes.all(); break;
            default: throw new IllegalArgumentException("no such order: " + order);
        }
        return "";
    }

    private static void isolate() throws Exception {
        URL[] path = {locationOf(ApiUser.class), locationOf(Jprof.class)};
        isolated = new URLClassLoader(path, ClassLoader.getSystemClassLoader().getParent()).loadClass("ApiUser");
    }

    private static URL locationOf(Class<?> type) {
        return type.getProtectionDomain().getCodeSource().getLocation();
    }

    /** The least of several rounds, less what asking takes. The first round loads classes. */
    private static long allocate() {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long id = Thread.currentThread().getId();
        long[] least = {Long.MAX_VALUE, Long.MAX_VALUE};
        for (int round = 0; round < 6; round++) {
            long before = threads.getThreadAllocatedBytes(id);
            for (int count = 0; count < round % 2 * 20; count++) {
                try (Scope request = Jprof.request("/"); Scope label = Jprof.label("k", "v");
                        Scope span = Jprof.span("s"); Scope link = Jprof.link(1, 2, 3)) {
                    Scopes.sink++;
                }
            }
            least[round % 2] = Math.min(least[round % 2], threads.getThreadAllocatedBytes(id) - before);
        }
        return least[1] - least[0];
    }
}
