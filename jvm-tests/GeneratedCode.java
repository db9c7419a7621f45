import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Runs machine code that only a perf map can name. Usage: {@code java GeneratedCode [MAP]}.
 *
 * <p>Spins in {@code generated first}, and prints {@code READY}. Each line on stdin is the name of
 * a new function, to which it then moves.
 */
public final class GeneratedCode {
    private static volatile long function;

    private static native long generate(String name, String map);

    private static native void call(long function);

    public static void main(String[] args) throws Exception {
        System.loadLibrary("generated_code");
        String map = args.length > 0 ? args[0] : null;
        function = generate("generated first", map);
        Thread worker = new Thread(() -> {
            while (true) call(function);
        });
        worker.setDaemon(true);
        worker.start();
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String name; (name = in.readLine()) != null; ) function = generate(name, map);
    }
}
