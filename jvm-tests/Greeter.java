import com.sun.net.httpserver.HttpServer;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.util.concurrent.Executors;

/**
 * The JDK's HTTP server on loopback, with a client of its own that leaves it nearly idle.
 *
 * <p>Usage: {@code java Greeter SECONDS}. Prints {@code READY} after the first answer.
 */
public final class Greeter {
    public static void main(String[] args) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        server.createContext("/hello", exchange -> {
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.setExecutor(Executors.newSingleThreadExecutor());
        server.start();
        URI hello = URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/hello");
        ask(hello);
        System.out.println("READY");
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L;
        while (System.nanoTime() < end) {
            Thread.sleep(50);
            ask(hello);
        }
        System.exit(0);
    }

    private static void ask(URI address) throws Exception {
        try (InputStream answer = address.toURL().openConnection(Proxy.NO_PROXY).getInputStream()) {
            answer.read();
        }
    }
}
