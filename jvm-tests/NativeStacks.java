import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Stacks that pass through {@code native/native_stacks.c}. Usage: {@code java NativeStacks upcalls|signal|redefine}, or
 * {@code java NativeStacks plugins LIBRARY...}. Each uses a fixed amount of processor time.
 */
public final class NativeStacks {
    /** Calls {@link #calledBack} through two C functions. */
    private static native void callBack();

    /** Spins in two C functions and in the C library. */
    private static native void spin(int millis);

    /** Spins in the handler of a signal that it raises. */
    private static native void spinInHandler(int millis);

    /** Loads a library, spins in it, and unloads it. */
    private static native void runPlugin(String path, int millis);

    private static native boolean redefine(Class<?> type, byte[] classFile);

    static void calledBack() { spin(1); }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("native_stacks");
        System.out.println("READY");
        switch (args[0]) {
            case "upcalls": for (int i = 0; i < 400; i++) callBack(); break;
            case "signal": spinInHandler(300); break;
            case "plugins": for (int i = 0; i < 6; i++) runPlugin(args[1 + i % (args.length - 1)], 150); break;
            case "redefine": System.out.println("RAN " + Redefined.run() + " THEN " + Redefined.version()); break;
            default: throw new IllegalArgumentException("no such scenario: " + args[0]);
        }
    }

    /** Replaces itself while {@link #run} is on the stack, which makes that frame's method obsolete. */
    private static final class Redefined {
        static String version() { return "version-1"; }

        static String run() throws IOException {
            replace();
            spin(300);
            return "version-1";
        }
    }

    static void replace() throws IOException {
        String classes = System.getProperty("java.class.path").split(":")[0];
        byte[] bytes = Files.readAllBytes(Paths.get(classes, Redefined.class.getName() + ".class"));
        String changed = new String(bytes, StandardCharsets.ISO_8859_1).replace("version-1", "version-2");
        if (!redefine(Redefined.class, changed.getBytes(StandardCharsets.ISO_8859_1))) throw new IllegalStateException();
    }
}
