import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/**
 * Allocates native memory by known amounts. Runs on Java 8 and later.
 *
 * <p>Usage: {@code java NativeLeaks}. Prints {@code READY}, then runs the step that each line of its input names, and
 * prints {@code DONE} after it. A step prints {@code TRUTH FRAME ALLOCATED KEPT} for each of its cases, in bytes; a
 * negative figure is unknown. A library is loaded by the first step that needs it.
 */
public final class NativeLeaks {
    private static final int ROUNDS = 400;
    private static final List<Object> KEPT = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("READY");
        for (String line; (line = input.readLine()) != null; ) {
            run(line.split(" "));
            System.out.println("DONE");
        }
    }

    private static void run(String[] step) throws Exception {
        System.loadLibrary(step[0].equals("objects") ? "native_objects" : "native_leaks");
        switch (step[0]) {
            case "load": break;
            case "family": family(); break;
            case "objects": objects(); break;
            case "mappings": mappings(); break;
            case "large": large(); break;
            case "sizes": sizes(); break;
            case "trickle": trickle(); break;
            case "many": many(Integer.parseInt(step[1])); break;
            case "cost": cost(Integer.parseInt(step[1])); break;
            case "storm": beginStorm(); break;
            case "calm": endStorm(); break;
            case "forks":
                forks();
                if (new ProcessBuilder("sh", "-c", "exit 7").start().waitFor() != 7) throw new AssertionError();
                break;
            case "buffers":
                steadily("keepBuffer", 100_000, NativeLeaks::keepBuffer, NativeLeaks::dropBuffer);
                // The buffers that were dropped are freed by their cleaners.
                System.gc();
                Thread.sleep(500);
                break;
            case "mmap":
                steadily("mapAndKeep", 64 * 4096, NativeLeaks::keepMapping, NativeLeaks::dropMapping);
                break;
            case "files": steadily("keepFile", 1 << 20, NativeLeaks::keepFile, () -> null); break;
            case "heap":
                for (int i = 0; i < 1000; i++) KEPT.add(new byte[100_000]);
                break;
            default: throw new IllegalArgumentException("no such step: " + step[0]);
        }
    }

    /** Takes about two seconds. */
    private static void steadily(String frame, long bytes, Callable<?> keep, Callable<?> drop) throws Exception {
        for (int i = 0; i < ROUNDS; i++) {
            KEPT.add(keep.call());
            drop.call();
            Thread.sleep(5);
        }
        System.out.println("TRUTH " + frame + " " + ROUNDS * bytes + " " + ROUNDS * bytes);
    }

    private static Object keepBuffer() { return ByteBuffer.allocateDirect(100_000); }

    private static Object dropBuffer() { return ByteBuffer.allocateDirect(100_000); }

    private static Object keepMapping() {
        mapAndKeep();
        return null;
    }

    private static Object dropMapping() {
        mapAndUnmap();
        return null;
    }

    private static Object keepFile() throws Exception {
        try (RandomAccessFile file = new RandomAccessFile("mapped", "rw")) {
            return file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 1 << 20);
        }
    }

    private static native void family();

    private static native void objects();

    private static native void mappings();

    private static native void large();

    private static native void sizes();

    private static native void trickle();

    private static native void many(int count);

    private static native void cost(int pairs);

    private static native void beginStorm();

    private static native void endStorm();

    private static native void forks();

    private static native void mapAndKeep();

    private static native void mapAndUnmap();
}
