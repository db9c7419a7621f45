import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Asks the kernel for known amounts of work. Prints {@code READY}, then obeys lines on stdin and
 * answers each with {@code DONE}:
 *
 * <ul>
 *   <li>{@code touch N}: N page faults
 *   <li>{@code nap N}: N short sleeps
 *   <li>{@code ask N}: N calls of {@code getppid}
 *   <li>{@code read N}: N megabytes from {@code /dev/zero}
 *   <li>{@code poll 0}: starts a thread that blocks in {@code poll} for good
 *   <li>{@code interruptions 0}: {@code DONE} is followed by how often that {@code poll} gave EINTR
 * </ul>
 */
public final class SystemCalls {
    private static native void touchPages(int count);

    private static native void nap(int count);

    private static native void askForParent(int count);

    private static native void readZeros(int megabytes);

    private static native void pollForGood();

    private static native int interruptions();

    public static void main(String[] args) throws Exception {
        System.loadLibrary("system_calls");
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ");
            int count = Integer.parseInt(words[1]);
            switch (words[0]) {
                case "touch": touchPages(count); break;
                case "nap": nap(count); break;
                case "ask": askForParent(count); break;
                case "read": readZeros(count); break;
                case "poll": startPolling(); break;
                case "interruptions": count = interruptions(); break;
                default: throw new IllegalArgumentException(line);
            }
            System.out.println("DONE " + count);
        }
    }

    private static void startPolling() {
        Thread thread = new Thread(SystemCalls::pollForGood, "poller");
        thread.setDaemon(true);
        thread.start();
    }
}
