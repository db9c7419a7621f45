import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/**
 * Has an incident on command, and is idle in between. Runs on Java 8 and later.
 *
 * <p>Usage: {@code java RareEvents}. Prints {@code READY}, then obeys each line {@code COMMAND NUMBER} of its input, and
 * prints {@code DONE} and the line:
 *
 * <ul>
 *   <li>{@code early} and {@code late} compute for that many milliseconds, in a method of that name;
 *   <li>{@code wander} does so in deep stacks that never repeat;
 *   <li>{@code request} asks its own server for {@code /slow}, which takes that many milliseconds;
 *   <li>{@code hang} starts a thread that stays that long in {@code work};
 *   <li>{@code collect} keeps that many thousand small objects, and calls {@code System.gc()};
 *   <li>{@code leak} keeps that many megabytes in direct buffers, 10 in each second.
 * </ul>
 */
public final class RareEvents {
    private static final long MS = 1_000_000;
    private static final List<Object> KEPT = new ArrayList<>();
    private static final Random RANDOM = new Random(1);
    private static volatile long sink;
    private static volatile int requestMillis;
    private static HttpServer server;

    public static void main(String[] arguments) throws IOException {
        System.out.println("READY");
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            String line = input.nextLine();
            obey(line.split(" ")[0], Integer.parseInt(line.split(" ")[1]));
            System.out.println("DONE " + line);
        }
        System.exit(0);
    }

    private static void obey(String command, int number) throws IOException {
        switch (command) {
            case "early": early(number); break;
            case "late": late(number); break;
            case "wander": wander(number); break;
            case "request": request(number); break;
            case "hang": new Thread(() -> work(number)).start(); break;
            case "collect": collect(number); break;
            case "leak": leak(number); break;
            default: throw new IllegalArgumentException(command);
        }
    }

    private static void compute(long nanos) {
        for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
            for (int i = 0; i < 1000; i++) sink += i;
        }
    }

    private static void early(int millis) {
        compute(millis * MS);
    }

    private static void late(int millis) {
        compute(millis * MS);
    }

    private static void wander(int millis) {
        for (long end = System.nanoTime() + millis * MS; System.nanoTime() < end; ) descend(500);
    }

    private static void descend(int depth) {
        if (depth == 0) {
            compute(MS / 2);
        } else if (RANDOM.nextBoolean()) {
            descend(depth - 1);
        } else {
            detour(depth - 1);
        }
    }

    private static void detour(int depth) {
        descend(depth);
    }

    private static void work(int millis) {
        for (long end = System.nanoTime() + millis * MS; System.nanoTime() < end; ) {
            LockSupport.parkNanos(end - System.nanoTime());
        }
    }

    private static void request(int millis) throws IOException {
        if (server == null) {
            server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
            server.createContext("/slow", exchange -> {
                work(requestMillis);
                exchange.sendResponseHeaders(200, -1);
                exchange.close();
            });
            server.setExecutor(Executors.newCachedThreadPool());
            server.start();
        }
        requestMillis = millis;
        URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/slow").toURL().openStream().close();
    }

    private static void collect(int thousands) {
        for (int i = 0; i < 1000 * thousands; i++) KEPT.add(new int[2]);
        System.gc();
    }

    private static void leak(int megabytes) {
        for (int i = 0; i < megabytes; i++) {
            KEPT.add(ByteBuffer.allocateDirect(1 << 20));
            compute(5 * MS);
            work(95);
        }
    }
}
