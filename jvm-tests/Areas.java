import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * Grows one area of its resident size at a time. Runs on Java 8 and later.
 *
 * <p>Usage: {@code java Areas}, with the library {@code areas}. Prints {@code READY}, then obeys each line {@code COMMAND
 * MEGABYTES} of its input, and prints {@code DONE} and the line:
 *
 * <ul>
 *   <li>{@code heap}, {@code classes}, {@code direct} and {@code file} keep that much in arrays, in metaspace, in direct
 *       buffers and in a mapped file;
 *   <li>{@code stacks} starts a thread for each megabyte, which uses that much of its stack;
 *   <li>{@code small} and {@code large} keep blocks of {@code malloc} of 1,000 bytes and of 40 MB;
 *   <li>{@code untouched} keeps a block that it reads and never writes;
 *   <li>{@code mmap} keeps anonymous mappings;
 *   <li>{@code holes} and {@code crumbs} allocate blocks of 64 KB and of 100 bytes, and free all but every sixteenth;
 *   <li>{@code trim} has glibc give its free pages back;
 *   <li>{@code churn} starts a thread that allocates and frees for ever, beside a free chunk of that size;
 *   <li>{@code collect} calls {@code System.gc()} that many times.
 * </ul>
 */
public final class Areas {
    private static final int MB = 1 << 20;
    private static final List<Object> KEPT = new ArrayList<>();

    private static native void allocate(long bytes, int block, int keepOneIn);

    private static native void allocateUntouched(long bytes);

    private static native void map(long bytes);

    private static native void useStack(int bytes);

    private static native void trim();

    private static native void churn(long bytes);

    public static void main(String[] args) throws IOException, InterruptedException {
        System.loadLibrary("areas");
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            obey(words[0], Integer.parseInt(words[1]));
            System.out.println("DONE ".concat(line));
        }
    }

    private static void obey(String command, int megabytes) throws IOException, InterruptedException {
        long bytes = (long) megabytes * MB;
        switch (command) {
            case "heap":
                for (int i = 0; i < 16 * megabytes; i++) KEPT.add(new byte[MB / 16 - 16]);
                break;
            case "classes":
                for (int i = 0; i < 16 * megabytes; i++) KEPT.add(Loader.INSTANCE.defineNext());
                break;
            case "direct":
                for (int i = 0; i < megabytes; i++) KEPT.add(ByteBuffer.allocateDirect(MB));
                break;
            case "file":
                try (RandomAccessFile file = new RandomAccessFile("mapped", "rw")) {
                    MappedByteBuffer buffer = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, bytes);
                    KEPT.add(buffer.load());
                }
                break;
            case "stacks":
                for (int i = 0; i < megabytes; i++) startDeepThread();
                break;
            case "small":
                allocate(bytes, 1000, 1);
                break;
            case "large":
                allocate(bytes, 40 * MB, 1);
                break;
            case "untouched":
                allocateUntouched(bytes);
                break;
            case "mmap":
                map(bytes);
                break;
            case "holes":
                allocate(bytes, 64 << 10, 16);
                break;
            case "crumbs":
                allocate(bytes, 104, 16);
                break;
            case "trim":
                trim();
                break;
            case "churn":
                churn(bytes);
                break;
            case "collect":
                for (int i = 0; i < megabytes; i++) System.gc();
                break;
            default:
                throw new IllegalArgumentException(command);
        }
    }

    private static void startDeepThread() throws InterruptedException {
        CountDownLatch used = new CountDownLatch(1);
        Runnable work = () -> {
            useStack(MB);
            used.countDown();
            while (true) LockSupport.park();
        };
        Thread thread = new Thread(null, work, "deep", 4 * MB);
        thread.setDaemon(true);
        thread.start();
        used.await();
    }

    /** Defines classes that each have 64 KB of bytecode, which is kept in metaspace. */
    private static final class Loader extends ClassLoader {
        static final Loader INSTANCE = new Loader();
        private static final int CODE_BYTES = 65_000;

        private final byte[] code = new byte[CODE_BYTES];
        private int count;

        Class<?> defineNext() throws IOException {
            Arrays.fill(code, CODE_BYTES - 1, CODE_BYTES, (byte) 0xb1); // nop, ..., return
            ByteArrayOutputStream bytes = new ByteArrayOutputStream(CODE_BYTES + 200);
            DataOutputStream out = new DataOutputStream(bytes);
            out.writeInt(0xcafebabe);
            shorts(out, 0, 52, 8);
            for (String text : new String[] {"Big".concat(Integer.toString(count++)), "java/lang/Object", "run", "()V", "Code"}) {
                out.writeByte(1);
                out.writeUTF(text);
            }
            for (int name = 1; name <= 2; name++) {
                out.writeByte(7);
                out.writeShort(name);
            }
            shorts(out, 1, 6, 7, 0, 0, 1); // public, its name, its superclass, no interface or field, one method
            shorts(out, 9, 3, 4, 1, 5); // public static void run(), with code
            out.writeInt(CODE_BYTES + 12);
            shorts(out, 0, 0);
            out.writeInt(CODE_BYTES);
            out.write(code);
            shorts(out, 0, 0, 0);
            return defineClass(null, bytes.toByteArray(), 0, bytes.size());
        }

        private static void shorts(DataOutputStream out, int... values) throws IOException {
            for (int value : values) out.writeShort(value);
        }
    }
}
