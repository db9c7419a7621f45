package shop;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.concurrent.locks.ReentrantLock;

/** The planted fault: all requests share one connection, under a lock that is held across the call. */
final class PriceClient {
    private final ReentrantLock lock = new ReentrantLock(true);
    private final Socket backend;

    PriceClient(int port) throws IOException {
        backend = new Socket(InetAddress.getLoopbackAddress(), port);
    }

    int currentPrice() throws IOException {
        lock.lock();
        try {
            return callBackend();
        } finally {
            lock.unlock();
        }
    }

    private int callBackend() throws IOException {
        backend.getOutputStream().write(0);
        return backend.getInputStream().read();
    }
}
