import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.nio.charset.StandardCharsets;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.IntSupplier;
import java.util.function.IntUnaryOperator;
import javax.tools.ToolProvider;

/**
 * Methods of every shape that count their own calls. It prints {@code READY}, and answers each line of its input with a
 * line that starts with {@code ANSWER}:
 *
 * <ul>
 *   <li>{@code play} calls them all, checks their results, and gives {@code NAME=CALLS} for each.
 *   <li>{@code code} gives the length of their bytecode, for each class.
 *   <li>{@code mark} gives what {@link Patched#mark} returns. When this is also a Java agent, {@code patch TEXT} retransforms
 *       that class, and has it return those eight letters.
 *   <li>{@code compile DIRECTORY FILE...} runs javac in this JVM, and gives its status.
 *   <li>{@code metaspace} gives the bytes in use there, after a collection.
 * </ul>
 */
public final class Traced {
    private static final int ROUNDS = 200;
    private static final String UNPATCHED = "original";

    private static final Map<String, LongAdder> calls = new ConcurrentHashMap<>();
    private static final List<Class<?>> isolated = new ArrayList<>();
    private static Instrumentation instrumentation;
    private static volatile String patch = "atloaded";

    static native int codeLength(Class<?> type);

    public static void count(String method) {
        calls.computeIfAbsent(method, name -> new LongAdder()).increment();
    }

    static void check(boolean isRight) {
        if (!isRight) throw new AssertionError();
    }

    static class Base {
        Base(int size) {
            if (size < 0) throw new IllegalArgumentException();
        }
    }

    static final class Shapes extends Base {
        static { count("Traced$Shapes.<clinit>"); }

        int guarded;

        Shapes() { this(counted(1)); }

        Shapes(int size) {
            super(counted(size));
            if (size == 0) throw new IllegalArgumentException();
        }

        static native void unlinked();

        static double returns(long whole, double part) {
            count("Traced$Shapes.returns");
            return whole % 2 == 0 ? whole + part : whole - part;
        }

        static void fails(int depth) {
            count("Traced$Shapes.fails");
            if (depth == 0) throw new IllegalStateException();
            fails(depth - 1);
        }

        static int recovers() {
            count("Traced$Shapes.recovers");
            try {
                fails(3);
                return 0;
            } catch (IllegalStateException expected) {
                return expected.getStackTrace().length - new Throwable().getStackTrace().length;
            }
        }

        static int recurses(int depth) {
            count("Traced$Shapes.recurses");
            return depth == 0 ? 0 : 1 + recurses(depth - 1);
        }

        synchronized void locks(boolean isFailing) {
            count("Traced$Shapes.locks");
            guarded++;
            if (isFailing) throw new IllegalStateException();
        }

        static void sleeps() throws InterruptedException {
            count("Traced$Shapes.sleeps");
            Thread.sleep(1);
        }

        static IntUnaryOperator adds(int more) {
            count("Traced$Shapes.adds");
            return value -> {
                count("Traced$Shapes.lambda");
                return value + more;
            };
        }

        static int lineSpan() {
            count("Traced$Shapes.lineSpan");
            int first = new Throwable().getStackTrace()[0].getLineNumber();
            return new Throwable().getStackTrace()[0].getLineNumber() - first;
        }
    }

    /** Counts a constructor before it calls another. */
    static int counted(int size) {
        count("Traced$Shapes.<init>");
        return size;
    }

    static final class Overloads implements Comparable<Overloads> {
        @Override
        public int compareTo(Overloads other) {
            count("Traced$Overloads.compareTo");
            return 0;
        }

        static void put(String key, int value) { count("Traced$Overloads.put(String,int)"); }

        static void put(long[] values) { count("Traced$Overloads.put(long[])"); }

        static void put() {}
    }

    @Retention(RetentionPolicy.RUNTIME)
    @interface Timed {}

    @Timed
    static final class Annotated {
        public void open() { count("Traced$Annotated.open"); }

        void closed() {}
    }

    static final class PartlyAnnotated {
        @Timed
        static void marked() { count("Traced$PartlyAnnotated.marked"); }

        public static void unmarked() {}
    }

    public interface Store<T> {
        int save(T item);
    }

    static final class TextStore implements Store<String> {
        @Override
        public int save(String item) {
            count("Traced$TextStore.save");
            return item.length();
        }
    }

    /** Each round of {@code play} loads these three anew, the subclass first. */
    public static final class FreshStore extends FreshBase {
        @Override
        public int save(Object item) {
            count("Traced$FreshStore.save");
            return 1;
        }
    }

    public abstract static class FreshBase implements FreshMarker {}

    public interface FreshMarker extends Store<Object> {}

    /** Its loader has no parent, so its caller counts for it. */
    public static final class Island implements IntSupplier {
        static final int SEED = Integer.parseInt("7");

        @Override
        public int getAsInt() { return SEED; }
    }

    /** Its loader gives only the classes that it expects. */
    public static final class Walled implements Runnable {
        @Override
        public void run() {}
    }

    static final class Patched {
        static String mark() {
            count("Traced$Patched.mark");
            return UNPATCHED;
        }
    }

    static final class Endless {
        static void waits(CountDownLatch begun) {
            begun.countDown();
            try {
                Thread.sleep(Long.MAX_VALUE);
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }

        static int overflows() { return 1 + overflows(); }
    }

    /** Defines the classes whose names have a prefix itself, without asking its parent. */
    static final class ChildFirst extends ClassLoader {
        final String prefix;

        ChildFirst(ClassLoader parent, String prefix) {
            super(parent);
            this.prefix = prefix;
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (prefix.endsWith("Walled") && !name.matches("java.lang.(Object|Runnable)|Traced.Walled")) {
                throw new ClassNotFoundException(name);
            }
            Class<?> loaded = findLoadedClass(name);
            if (loaded != null || !name.startsWith(prefix)) return loaded != null ? loaded : super.loadClass(name, resolve);
            byte[] bytes = classFiles.get(name);
            return defineClass(null, bytes, 0, bytes.length);
        }

        Object create(String name) throws ReflectiveOperationException {
            Class<?> type = loadClass(name);
            isolated.add(type);
            return type.getConstructor().newInstance();
        }
    }

    static final Map<String, byte[]> classFiles = new TreeMap<>();

    static void readClassFiles(String... names) throws IOException {
        for (String name : names) {
            try (InputStream in = Traced.class.getResourceAsStream("Traced$" + name + ".class")) {
                classFiles.put("Traced$" + name, new byte[in.available()]);
                new DataInputStream(in).readFully(classFiles.get("Traced$" + name));
            }
        }
    }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
        given.addTransformer(new ClassFileTransformer() {
            @Override
            public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
                if (!"Traced$Patched".equals(name)) return null;
                String text = new String(bytes, StandardCharsets.ISO_8859_1);
                return text.replace(UNPATCHED, patch).getBytes(StandardCharsets.ISO_8859_1);
            }
        }, true);
    }

    public static void main(String[] args) throws Exception {
        readClassFiles("FreshStore", "FreshBase", "FreshMarker", "Island", "Walled");
        CountDownLatch begun = new CountDownLatch(1);
        Thread endless = new Thread(() -> Endless.waits(begun), "endless");
        endless.setDaemon(true);
        endless.start();
        begun.await();
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String order = input.readLine(); order != null; order = input.readLine()) {
            System.out.println("ANSWER " + obey(order.split(" ")));
        }
    }

    static Object obey(String[] words) throws Exception {
        switch (words[0]) {
            case "play": return play();
            case "code": return code();
            case "mark": return Patched.mark();
            case "patch":
                patch = words[1];
                instrumentation.retransformClasses(Patched.class, Shapes.class);
                return Patched.mark();
            case "compile":
                words[0] = "-d";
                return ToolProvider.getSystemJavaCompiler().run(null, null, null, words);
            case "metaspace":
                System.gc();
                for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
                    if (pool.getName().equals("Metaspace")) return pool.getUsage().getUsed();
                }
                return 0;
            default: throw new IllegalArgumentException("no such order: " + words[0]);
        }
    }

    static List<Integer> code() {
        System.loadLibrary("code_length");
        List<Integer> lengths = new ArrayList<>();
        for (Class<?> type : new Class<?>[] {Shapes.class, TextStore.class, BitSet.class, java.sql.Time.class}) {
            lengths.add(codeLength(type));
        }
        for (Class<?> type : isolated) lengths.add(codeLength(type));
        return lengths;
    }

    static String play() throws Exception {
        isolated.clear();
        playLoaders();
        playThreads();
        for (int round = 0; round < ROUNDS; round++) playMethods(round);
        check(Shapes.recurses(1500) == 1500);
        check(Overloads.class.getDeclaredMethod("put", String.class, int.class).getParameters()[1].getName().equals("value"));
        try {
            Endless.overflows();
        } catch (StackOverflowError expected) {
            Patched.mark();
        }
        StringBuilder answer = new StringBuilder();
        calls.forEach((name, count) -> answer.append(name).append('=').append(count).append(' '));
        calls.clear();
        return answer.toString();
    }

    static void playMethods(int round) {
        check(Shapes.returns(2 * round, 0.5) == 2 * round + 0.5 && Shapes.recovers() == 4 && Shapes.lineSpan() == 1);
        check(Shapes.adds(round).applyAsInt(1) == round + 1);
        Shapes shapes = new Shapes();
        for (int size : new int[] {-1, 0}) {
            try {
                check(new Shapes(size) == null);
            } catch (IllegalArgumentException expected) {
                shapes.locks(false);
            }
        }
        try {
            shapes.locks(true);
        } catch (IllegalStateException expected) {
            check(!Thread.holdsLock(shapes) && shapes.guarded == 3);
        }
        Comparable<Overloads> comparable = new Overloads();
        comparable.compareTo(null);
        Overloads.put("key", round);
        Overloads.put(new long[0]);
        Overloads.put();
        new Annotated().open();
        new Annotated().closed();
        PartlyAnnotated.marked();
        PartlyAnnotated.unmarked();
        Store<String> store = new TextStore();
        check(store.save("four") == 4);
        new BitSet().flip(round);
        count("java.util.BitSet.flip");
        check(java.sql.Time.valueOf("12:00:00") != null);
        count("java.sql.Time.valueOf");
    }

    @SuppressWarnings("unchecked")
    static void playLoaders() throws ReflectiveOperationException {
        for (int i = 0; i < 3; i++) {
            check(((IntSupplier) new ChildFirst(null, "Traced$Island").create("Traced$Island")).getAsInt() == 7);
            for (String name : new String[] {"<clinit>", "<init>", "getAsInt"}) count("Traced$Island." + name);
            ChildFirst loader = new ChildFirst(Traced.class.getClassLoader(), "Traced$Fresh");
            check(((Store<Object>) loader.create("Traced$FreshStore")).save(null) == 1);
        }
        ((Runnable) new ChildFirst(null, "Traced$Walled").create("Traced$Walled")).run();
    }

    /** Half of the threads are virtual, where the JDK has those, and are unmounted inside a traced call. */
    static void playThreads() throws Exception {
        Shapes shared = new Shapes();
        Runnable work = () -> {
            for (int i = 0; i < 20; i++) {
                shared.locks(false);
                try {
                    Shapes.sleeps();
                } catch (InterruptedException error) {
                    throw new IllegalStateException(error);
                }
            }
        };
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 8; i++) {
            threads.add(new Thread(work));
            threads.get(threads.size() - 1).start();
            try {
                threads.add((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work));
            } catch (NoSuchMethodException absent) {
                continue;
            }
        }
        for (Thread thread : threads) thread.join();
        check(shared.guarded == 20 * threads.size());
    }
}
