import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Random;

/**
 * A steady program in which a regression can be planted. Usage: {@code java Regression}.
 *
 * <p>{@code parse}, {@code validate} and {@code store} share the processor 50:20:30. A number on standard
 * input adds that many points to the share of {@code validate}, and is answered with {@code PLANTED}.
 * The program ends with its input. Its rounds vary in length, since a fixed one is in step with the interval
 * on some processor, and its samples are then not independent.
 */
public final class Regression {
    static volatile long sink;
    private static volatile double validatePoints = 20;

    public static void main(String[] args) throws IOException {
        for (int i = 0; i < 20_000; i++) sink = spin(2_000);
        Thread worker = new Thread(Regression::work, "worker");
        worker.setDaemon(true);
        worker.start();
        System.out.println("READY");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            double share = 20 + Double.parseDouble(line);
            validatePoints = 80 * share / (100 - share);
            System.out.println("PLANTED " + line);
        }
    }

    private static void work() {
        Random random = new Random(1);
        while (true) {
            int point = 200 + random.nextInt(3_600);
            parse(point);
            validate(point);
            store(point);
        }
    }

    private static void parse(int point) { sink = spin(50 * point); }

    private static void validate(int point) { sink = spin((int) (validatePoints * point)); }

    private static void store(int point) { sink = spin(30 * point); }

    private static long spin(int rounds) {
        long x = sink | 1;
        for (int i = 0; i < rounds; i++) x = (x ^ (x >>> 29)) * 0x9E3779B97F4A7C15L;
        return x;
    }
}
