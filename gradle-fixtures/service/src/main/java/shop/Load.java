package shop;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.StringJoiner;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** A bounded load: one thread keeps one request in flight on each of a few connections, and checks each answer. */
final class Load {
    private static final long SECOND = 1_000_000_000;
    private static final int ITEMS = 20;

    private final List<Client> clients = new ArrayList<>();
    private final int warmUpRounds;
    private int restMillis;

    private Load(int warmUpRounds) {
        this.warmUpRounds = warmUpRounds;
    }

    static Load orders(int port, int connections) throws IOException {
        Load load = new Load(50);
        for (int id = 0; id < connections; id++) {
            StringJoiner items = new StringJoiner(",", "[", "]");
            long total = 0;
            for (int i = 1; i <= ITEMS; i++) {
                items.add("{\"product\":\"product " + i + "\",\"quantity\":" + i + ",\"cents\":" + (100 + id) + "}");
                total += i * (100 + id);
            }
            String order = "{\"id\":" + id + ",\"customer\":\"customer " + id + "\",\"items\":" + items + "}";
            load.clients.add(new Client(port, "/orders", order, "\"totalCents\":" + total + "}"));
        }
        return load;
    }

    static Load quotes(int port, int connections) throws IOException {
        Load load = new Load(1);
        for (int i = 0; i < connections; i++) {
            load.clients.add(new Client(port, "/quote", "", "{\"cents\":" + PriceBackend.PRICE + "}"));
        }
        return load;
    }

    static Load searches(int port) throws IOException {
        Load load = new Load(20);
        load.restMillis = 25;
        load.clients.add(new Client(port, "/search", "no. 42 / 250", "matches 1"));
        return load;
    }

    static Load reservations(int port, int customers) throws IOException {
        Load load = new Load(1);
        for (int id = 0; id < customers; id++) {
            load.clients.add(new Client(port, "/reserve", String.valueOf(id), "reserved " + PriceBackend.PRICE));
        }
        return load;
    }

    static Load bills(int port) throws IOException {
        Load load = new Load(3);
        for (int i = 0; i < 2; i++) {
            load.clients.add(new Client(port, "/bills", "", "owed 1000"));
        }
        return load;
    }

    static Load fewOrders(int port) throws IOException {
        Load load = orders(port, 1);
        load.restMillis = 150;
        return load;
    }

    void warmUp() throws IOException {
        for (int i = 0; i < warmUpRounds; i++) {
            round();
        }
    }

    /** Returns how many requests were answered, and meanwhile keeps the count in {@code progress}. */
    long run(double seconds, ByteBuffer progress) throws IOException {
        long total = 0;
        long end = System.nanoTime() + (long) (seconds * SECOND);
        while (System.nanoTime() < end) {
            total += round();
            progress.putLong(0, total);
            if (restMillis > 0) {
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(restMillis));
            }
        }
        return total;
    }

    private int round() throws IOException {
        for (Client client : clients) {
            client.receive();
            client.send();
        }
        return clients.size();
    }

    private static final class Client {
        private static final String LENGTH_HEADER = "content-length:";

        private final Socket socket;
        private final DataInputStream in;
        private final byte[] request;
        private final String expectedEnd;

        Client(int port, String path, String body, String expectedEnd) throws IOException {
            socket = new Socket(InetAddress.getLoopbackAddress(), port);
            socket.setTcpNoDelay(true);
            in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
            request = ("POST " + path + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: " + body.length()
                    + "\r\n\r\n" + body).getBytes(US_ASCII);
            this.expectedEnd = expectedEnd;
            send();
        }

        void send() throws IOException {
            socket.getOutputStream().write(request);
        }

        void receive() throws IOException {
            int length = 0;
            for (String header = readLine(); !header.isEmpty(); header = readLine()) {
                if (header.toLowerCase(Locale.ROOT).startsWith(LENGTH_HEADER)) {
                    length = Integer.parseInt(header.substring(LENGTH_HEADER.length()).trim());
                }
            }
            byte[] body = new byte[length];
            in.readFully(body);
            String answer = new String(body, US_ASCII);
            if (!answer.endsWith(expectedEnd)) {
                throw new IllegalStateException("wrong answer: " + answer);
            }
        }

        private String readLine() throws IOException {
            StringBuilder line = new StringBuilder();
            for (int c = in.readUnsignedByte(); c != '\n'; c = in.readUnsignedByte()) {
                line.append((char) c);
            }
            return line.toString().trim();
        }
    }
}
