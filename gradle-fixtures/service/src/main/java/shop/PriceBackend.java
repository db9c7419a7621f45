package shop;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/** A slow server on loopback, which answers each byte with a price. */
final class PriceBackend {
    static final int PRICE = 42;
    private static final int DELAY_MS = 20;

    private PriceBackend() {}

    /** Serves one connection on a thread of its own, and returns the port. */
    static int start() throws IOException {
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        new Thread(() -> answer(server), "price-backend").start();
        return server.getLocalPort();
    }

    private static void answer(ServerSocket server) {
        try (Socket client = server.accept()) {
            while (client.getInputStream().read() >= 0) {
                Thread.sleep(DELAY_MS);
                client.getOutputStream().write(PRICE);
            }
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
