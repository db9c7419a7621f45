package shop;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;

/** One customer's own connection to a slow backend, so that nobody waits for its monitor. */
final class StockClient {
    private final Socket backend;

    StockClient(int port) throws IOException {
        backend = new Socket(InetAddress.getLoopbackAddress(), port);
    }

    /** The planted fault: before Java 24, a virtual thread that waits inside a monitor keeps its carrier. */
    synchronized int reserve() throws IOException {
        backend.getOutputStream().write(0);
        return backend.getInputStream().read();
    }
}
