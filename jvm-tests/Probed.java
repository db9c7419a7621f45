import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.ByteArrayInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.URI;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * The probe class of the bytecode crate's tests, and their judge. A pack is a file of class files.
 *
 * <pre>
 * Probed pack PACK SOURCE...      packs jars, directories, and folders of the JDK such as jrt:/jdk.compiler
 * Probed verify ORIGINAL PROBED   links each class of two packs, and prints the differences
 * Probed run ORIGINAL PROBED      calls each public method and constructor that takes one int, in both
 * </pre>
 */
public final class Probed {
    private static final Deque<Long> OPEN = new ArrayDeque<>();
    private static final List<String> OPERANDS = new ArrayList<>();
    private static int probes;
    private static int failingProbe;

    private static final class ProbeFailure extends Error {
        private static final long serialVersionUID = 1;
    }

    public static long enter(int id) {
        count();
        OPEN.push(token(id));
        return token(id);
    }

    public static void exit(long token, int id) {
        if (token != token(id) || !OPEN.contains(token) || OPEN.pop() != token) {
            System.out.println("WRONG exit of " + id);
        }
        count();
    }

    public static long construct(int id) {
        count();
        return ~token(id);
    }

    public static long constructed(long token, int id) {
        return token == ~token(id) ? enter(id) : 0;
    }

    public static long enterHook(Object first, Object second, int id) {
        OPERANDS.add(describe(first) + "," + describe(second));
        return enter(id);
    }

    public static void exitHook(Object operand, long token, int id) {
        OPERANDS.add(describe(operand));
        exit(token, id);
    }

    private static long token(int id) {
        return 0x1234_5678_9abcL * (id + 1L);
    }

    private static void count() {
        if (++probes == failingProbe) {
            throw new ProbeFailure();
        }
    }

    private static String describe(Object value) {
        boolean isPlain = value == null || value instanceof String || value instanceof Number;
        return isPlain ? String.valueOf(value) : value.getClass().getName();
    }

    /** Prefers its own classes to the JDK's. */
    private static final class PackLoader extends ClassLoader {
        final Map<String, byte[]> classes;

        PackLoader(String pack) throws IOException {
            classes = read(pack);
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            byte[] bytes = classes.get(name);
            if (bytes == null) {
                return super.loadClass(name, resolve);
            }
            Class<?> loaded = findLoadedClass(name);
            return loaded != null ? loaded : defineClass(name, bytes, 0, bytes.length);
        }

        /** HotSpot links, and so verifies, a class whose fields are listed. */
        String link(String name) {
            try {
                loadClass(name).getDeclaredFields();
                return "linked";
            } catch (VerifyError | ClassFormatError e) {
                return e.toString();
            } catch (LinkageError | ClassNotFoundException | SecurityException e) {
                return e.getClass().getName();
            }
        }
    }

    static Map<String, byte[]> read(String pack) throws IOException {
        Map<String, byte[]> classes = new TreeMap<>();
        DataInputStream in = new DataInputStream(new ByteArrayInputStream(Files.readAllBytes(Paths.get(pack))));
        while (in.available() > 0) {
            String name = in.readUTF();
            classes.put(name, new byte[in.readInt()]);
            in.readFully(classes.get(name));
        }
        return classes;
    }

    private static void pack(String pack, List<String> sources) throws IOException {
        try (DataOutputStream out =
                new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(Paths.get(pack))))) {
            for (String source : sources) {
                if (source.endsWith(".jar")) {
                    try (FileSystem jar = FileSystems.newFileSystem(Paths.get(source), (ClassLoader) null)) {
                        add(jar.getPath("/"), out);
                    }
                } else if (source.startsWith("jrt:")) {
                    add(FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules", source.substring(5)), out);
                } else {
                    add(Paths.get(source), out);
                }
            }
        }
    }

    private static void add(Path root, DataOutputStream out) throws IOException {
        try (Stream<Path> files = Files.walk(root)) {
            for (Path file : (Iterable<Path>) files::iterator) {
                String name = root.relativize(file).toString();
                if (name.endsWith(".class") && !name.contains("-")) {
                    byte[] bytes = Files.readAllBytes(file);
                    out.writeUTF(name.substring(0, name.length() - ".class".length()).replace('/', '.'));
                    out.writeInt(bytes.length);
                    out.write(bytes);
                }
            }
        }
    }

    private static void verify(PackLoader original, PackLoader probed) {
        int linked = 0;
        for (String name : original.classes.keySet()) {
            String outcome = probed.link(name);
            if (outcome.equals("linked")) {
                linked++;
            } else if (!outcome.split(":")[0].equals(original.link(name).split(":")[0])) {
                System.out.println("WRONG " + name + ": " + outcome);
            }
        }
        System.out.println("LINKED " + linked);
    }

    private static Map<String, Executable> cases(Class<?> type) {
        Map<String, Executable> cases = new TreeMap<>();
        Stream.<Executable>concat(Stream.of(type.getDeclaredMethods()), Stream.of(type.getConstructors()))
                .filter(each -> Modifier.isPublic(each.getModifiers()))
                .filter(each -> each instanceof Constructor || Modifier.isStatic(each.getModifiers()))
                .filter(each -> Arrays.equals(each.getParameterTypes(), new Class<?>[] {int.class}))
                .forEach(each -> cases.put(type.getName() + (each instanceof Method ? "." + each.getName() : ""), each));
        return cases;
    }

    private static String call(Executable target, int argument, int failing) throws ReflectiveOperationException {
        probes = 0;
        failingProbe = failing;
        OPERANDS.clear();
        try {
            return describe(target instanceof Method
                    ? ((Method) target).invoke(null, argument)
                    : ((Constructor<?>) target).newInstance(argument));
        } catch (InvocationTargetException e) {
            Throwable cause = e.getCause();
            return cause instanceof ProbeFailure ? "failure" : cause.getClass() + " at " + cause.getStackTrace()[0];
        }
    }

    /** Then each probe in turn throws. No handler of the method's may see that, and each exit must still run once. */
    private static void run(PackLoader original, PackLoader probed) throws ReflectiveOperationException {
        for (String name : original.classes.keySet()) {
            Map<String, Executable> changed = cases(Class.forName(name, true, probed));
            for (Map.Entry<String, Executable> each : cases(original.loadClass(name)).entrySet()) {
                for (int argument = 0; argument < 4; argument++) {
                    String expected = call(each.getValue(), argument, 0);
                    Executable target = changed.get(each.getKey());
                    for (int failing = 0, all = 0; failing <= all; failing++) {
                        String outcome = call(target, argument, failing);
                        if (failing == 0) {
                            all = probes;
                            System.out.println("RAN " + each.getKey() + "(" + argument + ") " + all + " " + OPERANDS);
                        }
                        if (!outcome.equals(failing == 0 ? expected : "failure") || !OPEN.isEmpty()) {
                            System.out.printf("WRONG %s(%d), probe %d: %s for %s, open %s%n",
                                    each.getKey(), argument, failing, outcome, expected, OPEN);
                            OPEN.clear();
                        }
                    }
                }
            }
        }
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("pack")) {
            pack(args[1], Arrays.asList(args).subList(2, args.length));
        } else if (args[0].equals("verify")) {
            verify(new PackLoader(args[1]), new PackLoader(args[2]));
        } else {
            run(new PackLoader(args[1]), new PackLoader(args[2]));
        }
    }
}
