import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Waits for pthread locks on request. Prints {@code READY}, and then for each line of stdin
 * {@code DONE} and an answer. A line is {@code load PATH}, for {@code System.load}, or a command of
 * {@code native/native_locks.c}, which {@code virtual} in front runs on a virtual thread.
 */
public final class NativeLocks {
    private static native String run(String command);

    private static String answer(String line) throws Exception {
        if (line.startsWith("load ")) {
            System.load(line.substring("load ".length()));
            return "loaded";
        }
        if (!line.startsWith("virtual ")) {
            return run(line);
        }
        String[] answer = new String[1];
        Runnable task = () -> answer[0] = onVirtualThread(line.substring("virtual ".length()));
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
        return answer[0];
    }

    private static String onVirtualThread(String command) {
        Thread.yield();
        return run(command);
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("native_locks");
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println("DONE " + answer(line));
        }
    }
}
