import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/**
 * A hot method that was compiled before other code took the JIT's room or time. Usage: {@code java BusyJit full|queued}.
 * With {@code full} it makes new code until the JIT stops, which needs a small code cache and {@code -Xbatch}. With
 * {@code queued} it asks for much more than the JIT can do soon. Prints {@code READY}, and runs until it is killed.
 */
public final class BusyJit {
    private static final List<Runnable> KEPT = new ArrayList<>();
    static volatile long sink;

    public static void main(String[] args) throws Exception {
        CompilationMXBean jit = ManagementFactory.getCompilationMXBean();
        byte[] filler = classFile("BusyJit$Filler.class");
        for (int i = 0; i < 200_000; i++) sink = hot(sink, 20);
        Thread.sleep(500);
        if (args[0].equals("full")) {
            for (long before = -1; before != (before = jit.getTotalCompilationTime()); ) fill(filler, 50, 5_000);
        } else {
            fill(filler, 3_000, 300);
        }
        System.out.println("READY");
        while (true) sink = hot(sink, 1_000);
    }

    private static long step(long x) { return (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L + 1; }

    private static long hot(long x, int rounds) {
        for (int i = 0; i < rounds; i++) x = step(x);
        return x;
    }

    private static byte[] classFile(String name) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = BusyJit.class.getResourceAsStream(name)) {
            for (int next; (next = in.read()) >= 0; ) bytes.write(next);
        }
        return bytes.toByteArray();
    }

    private static void fill(byte[] classFile, int copies, int calls) throws ReflectiveOperationException {
        for (int copy = 0; copy < copies; copy++) {
            Runnable filler = (Runnable) new Loader().define(classFile).getConstructor().newInstance();
            KEPT.add(filler);
            for (int call = 0; call < calls; call++) filler.run();
        }
    }

    private static final class Loader extends ClassLoader {
        Class<?> define(byte[] classFile) { return defineClass(null, classFile, 0, classFile.length); }
    }

    /** Little bytecode that makes much machine code. */
    public static final class Filler implements Runnable {
        private final StringBuilder text = new StringBuilder();

        @Override
        public void run() {
            text.setLength(0);
            text.append(text.length()).append(1L << 40).append("filler").insert(2, 7).reverse();
        }
    }
}
