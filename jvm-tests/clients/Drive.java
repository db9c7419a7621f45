import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import javax.management.JMX;
import javax.management.ObjectName;

/**
 * Usage: {@code Drive}. Calls async-profiler's Java API as the lines of stdin say, and answers each with a line
 * {@code REPLY}. It goes by reflection, so any release or shaded copy of the API will do.
 *
 * <p>A line has words with tabs between them:
 * <ul>
 * <li>{@code static CLASS METHOD ARGUMENT...} takes the result for the profiler.
 * <li>{@code bean} takes the registered MXBean for it.
 * <li>{@code work PHASE EVENTS} runs {@link Load} on the thread {@code worker}, under the method of that phase.
 * <li>{@code METHOD ARGUMENT...} calls the profiler. Bytes go to the file {@code answer}.
 * </ul>
 */
public final class Drive {
    private static final String BEAN = "one.profiler:type=AsyncProfiler";
    private static final ExecutorService WORKER = Executors.newSingleThreadExecutor(task -> new Thread(task, "worker"));
    private static Object profiler;

    public static void main(String[] args) throws Exception {
        BufferedReader script = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = script.readLine()) != null; ) {
            String reply;
            try {
                reply = String.valueOf(obey(line.split("\t", -1)));
            } catch (InvocationTargetException failure) {
                reply = "throws " + failure.getCause();
            }
            System.out.write(("REPLY <" + reply.replace('\n', '\f') + ">\n").getBytes(StandardCharsets.UTF_8));
            System.out.flush();
        }
        System.exit(0);
    }

    private static Object obey(String[] words) throws Exception {
        switch (words[0]) {
            case "static":
                profiler = call(Class.forName(words[1]), null, words, 2);
                return "loaded";
            case "bean":
                Class<?> type = Class.forName("one.profiler.AsyncProfilerMXBean");
                profiler = JMX.newMXBeanProxy(ManagementFactory.getPlatformMBeanServer(), new ObjectName(BEAN), type);
                return "loaded";
            case "work":
                Method phase = Drive.class.getDeclaredMethod(words[1], String.class);
                return WORKER.submit(() -> phase.invoke(null, words[2])).get();
            default:
                Object result = call(profiler.getClass(), profiler, words, 0);
                return result instanceof byte[] ? Files.write(Paths.get("answer"), (byte[]) result) : result;
        }
    }

    private static Object call(Class<?> type, Object target, String[] words, int name) throws Exception {
        Object[] arguments = new Object[words.length - name - 1];
        for (Method method : type.getMethods()) {
            if (method.getName().equals(words[name]) && method.getParameterCount() == arguments.length) {
                for (int index = 0; index < arguments.length; index++) {
                    arguments[index] = parse(words[name + 1 + index], method.getParameterTypes()[index]);
                }
                return method.invoke(target, arguments);
            }
        }
        throw new NoSuchMethodException(words[name]);
    }

    private static Object parse(String word, Class<?> type) throws Exception {
        if (word.equals("null")) {
            return null;
        } else if (type == long.class || type == int.class) {
            return Integer.valueOf(word);
        } else if (type == Thread.class) {
            return word.equals("worker") ? WORKER.submit(Thread::currentThread).get() : Thread.currentThread();
        }
        return type.isEnum() ? type.getField(word).get(null) : word;
    }

    static void first(String events) throws InterruptedException {
        Load.run(events);
    }

    static void second(String events) throws InterruptedException {
        Load.run(events);
    }

    static void third(String events) throws InterruptedException {
        Load.run(events);
    }

    /** The phase of the work that no profile may have. */
    static void unseen(String events) throws InterruptedException {
        Load.run(events);
    }
}
