import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/**
 * A steady program in which a regression can be planted. Usage: {@code java Regression}.
 *
 * <p>{@code parse}, {@code validate} and {@code store} share the processor 50:20:30. A number on standard
 * input adds that many points to the share of {@code validate}, and is answered with {@code PLANTED}.
 * The program ends with its input.
 */
public final class Regression {
    private static final int ROUNDS_PER_POINT = 2_000;

    static volatile long sink;
    private static volatile int validateRounds = 20 * ROUNDS_PER_POINT;

    public static void main(String[] args) throws IOException {
        for (int i = 0; i < 20_000; i++) sink = spin(2_000);
        Thread worker = new Thread(Regression::work, "worker");
        worker.setDaemon(true);
        worker.start();
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            double share = 20 + Double.parseDouble(line);
            validateRounds = (int) (80 * ROUNDS_PER_POINT * share / (100 - share));
            System.out.println("PLANTED " + line);
        }
    }

    private static void work() {
        while (true) {
            parse();
            validate();
            store();
        }
    }

    private static void parse() { sink = spin(50 * ROUNDS_PER_POINT); }

    private static void validate() { sink = spin(validateRounds); }

    private static void store() { sink = spin(30 * ROUNDS_PER_POINT); }

    private static long spin(int rounds) {
        long x = sink | 1;
        for (int i = 0; i < rounds; i++) x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L;
        return x;
    }
}
