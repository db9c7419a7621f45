import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.HttpURLConnection;
import java.net.InetAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.stream.Collectors;

/**
 * The clients and the slow backend of one server, in a JVM of their own, so that its profile holds neither.
 *
 * <p>Usage: {@code java Traffic}. It prints {@code PORT} with a port on loopback, where the server sends lines
 * of tab-separated words:
 *
 * <ul>
 *   <li>{@code client WARM_UPS PAUSE_MS URL EXPECTED [JSON]} starts a client that repeats a GET, or a POST of
 *       the JSON. An answer that lacks the expected text ends this JVM with status 1.
 *   <li>{@code warm} is answered when each client has had its warm-up answers.
 *   <li>{@code count} is answered with the number of answers so far.
 *   <li>{@code pause} holds the clients back, and is answered with {@code URL=COUNT} for each URL once none waits.
 *   <li>{@code resume} lets them go on, and is answered with {@code resumed}.
 *   <li>{@code delay MS} is answered with 42, that much later.
 * </ul>
 *
 * <p>It ends when the first connection closes, which is when the server ends.
 */
public final class Traffic {
    private static final Map<String, Long> ANSWERS = new ConcurrentHashMap<>();
    private static final ReadWriteLock GATE = new ReentrantReadWriteLock(true);
    private static final Phaser WARM_UP = new Phaser(1);

    public static void main(String[] args) throws IOException {
        System.setProperty("http.maxConnections", "100");
        ServerSocket listener = new ServerSocket(0, 100, InetAddress.getByName("127.0.0.1"));
        System.out.println("PORT " + listener.getLocalPort());
        Socket control = listener.accept();
        start(() -> {
            obey(control);
            System.exit(0);
        });
        while (true) {
            Socket caller = listener.accept();
            start(() -> obey(caller));
        }
    }

    private static void obey(Socket socket) throws InterruptedException {
        try (BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8))) {
            socket.setTcpNoDelay(true);
            PrintStream out = new PrintStream(socket.getOutputStream());
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                String[] words = line.split("\t");
                switch (words[0]) {
                    case "client":
                        WARM_UP.register();
                        start(() -> repeat(words));
                        break;
                    case "warm":
                        WARM_UP.arriveAndAwaitAdvance();
                        out.print("warm\n");
                        break;
                    case "count":
                        out.print(ANSWERS.values().stream().mapToLong(Long::longValue).sum() + "\n");
                        break;
                    case "pause":
                        GATE.writeLock().lock();
                        out.print(ANSWERS.entrySet().stream().map(String::valueOf)
                                .collect(Collectors.joining("\t", "", "\n")));
                        break;
                    case "resume":
                        GATE.writeLock().unlock();
                        out.print("resumed\n");
                        break;
                    case "delay":
                        Thread.sleep(Long.parseLong(words[1]));
                        out.print("42\n");
                        break;
                    default:
                        throw new IllegalArgumentException(line);
                }
            }
        } catch (IOException reset) {
            // A killed server resets its connections.
        }
    }

    private static void repeat(String[] words) throws IOException, InterruptedException {
        long warmUps = Long.parseLong(words[1]);
        for (long done = 0; ; done++) {
            if (done == warmUps) {
                WARM_UP.arriveAndDeregister();
            }
            GATE.readLock().lock();
            String answer = request(words[3], words.length > 5 ? words[5] : null);
            if (!answer.contains(words[4])) {
                throw new IllegalStateException("wrong answer from " + words[3] + ": " + answer);
            }
            ANSWERS.merge(words[3], 1L, Long::sum);
            GATE.readLock().unlock();
            Thread.sleep(Long.parseLong(words[2]));
        }
    }

    private static String request(String url, String json) throws IOException {
        HttpURLConnection http = (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
        http.setRequestProperty("Accept", "*/*");
        if (json != null) {
            http.setDoOutput(true);
            http.setRequestProperty("Content-Type", "application/json");
            http.getOutputStream().write(json.getBytes(UTF_8));
        }
        try (BufferedReader in = new BufferedReader(new InputStreamReader(http.getInputStream(), UTF_8))) {
            return in.lines().collect(Collectors.joining("\n"));
        }
    }

    private static void start(Task task) {
        new Thread(() -> {
            try {
                task.run();
            } catch (Exception error) {
                error.printStackTrace();
                System.exit(1);
            }
        }).start();
    }

    private interface Task {
        void run() throws Exception;
    }
}
