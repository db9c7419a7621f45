import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/**
 * Works inside and outside the windows between two native functions. Usage: Gated
 *
 * <p>Each line of stdin is a command and a number, and is answered with DONE and the least and the most nanoseconds
 * that its windows can have lasted.
 */
public class Gated {
    static volatile Object sink;
    static long least, most;

    private static native void open();

    private static native void close();

    private static native void leak();

    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("gated");
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String command = line.split(" ")[0];
            least = most = 0;
            for (int left = Integer.parseInt(line.split(" ")[1]); left > 0; left--) {
                switch (command) {
                    case "windows":
                        window(left % 2 == 0);
                        break;
                    case "once":
                        before();
                        open();
                        after();
                        break;
                    case "storm":
                        open();
                        close();
                        break;
                    default:
                        System.gc();
                        LockSupport.parkNanos(5_000_000);
                }
            }
            System.out.println("DONE " + least + " " + most);
        }
    }

    private static void window(boolean isClosedByNewThread) throws InterruptedException {
        outside();
        most -= System.nanoTime();
        open();
        least -= System.nanoTime();
        inside();
        least += System.nanoTime();
        if (isClosedByNewThread) {
            Thread closer = new Thread(Gated::close);
            closer.start();
            closer.join();
        } else {
            close();
        }
        most += System.nanoTime();
    }

    private static void inside() {
        work(1);
    }

    private static void outside() {
        work(1);
    }

    private static void before() {
        leak();
        work(40);
    }

    private static void after() {
        leak();
        work(40);
    }

    private static void work(int rounds) {
        for (int round = 0; round < rounds; round++) {
            for (long end = System.nanoTime() + 3_000_000; System.nanoTime() < end; ) {
                sink = new byte[16];
            }
            LockSupport.parkNanos(2_000_000);
        }
    }
}
