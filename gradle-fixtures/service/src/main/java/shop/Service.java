package shop;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

/**
 * A shop on Jetty, Jackson and H2 that drives itself over loopback.
 *
 * <p>Usage: {@code java shop.Service MODE SECONDS}. {@code orders} keeps the
 * processor busy. {@code slow} calls an endpoint that holds a lock across a slow call, on a pool of
 * 200 threads; {@code slow-virtual} does so on virtual threads (Java 21 and later).
 * {@code search} spends its time on regular expressions. {@code pinned} has virtual threads that
 * wait inside monitors. {@code bills} makes 41 queries a request of a database in another process.
 * {@code trickle} places a few orders a second.
 *
 * <p>Prints {@code READY}, and at last {@code REQUESTS} with the total. With {@code -Dprogress=FILE} it
 * keeps the total so far in the file's first eight bytes. A wrong answer ends it with status 1.
 */
public final class Service {
    private static final int POOL_THREADS = 200;
    private static final int ORDER_CLIENTS = 4;
    private static final int SLOW_CLIENTS = 12;
    private static final List<String> MODES =
            Arrays.asList("orders", "slow", "slow-virtual", "search", "pinned", "bills", "trickle");

    private Service() {}

    public static void main(String[] args) throws Exception {
        if (args.length != 2 || !MODES.contains(args[0])) {
            System.err.println("usage: shop.Service " + String.join("|", MODES) + " SECONDS");
            System.exit(2);
        }
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        System.setProperty("org.eclipse.jetty.LEVEL", "WARN");
        System.setProperty("org.eclipse.jetty.util.log.announce", "false");

        Load load = start(args[0]);
        load.warmUp();
        ByteBuffer progress = map(System.getProperty("progress"));
        System.out.println("READY");
        System.out.println("REQUESTS " + load.run(Double.parseDouble(args[1]), progress));
        System.exit(0);
    }

    /** Starts the mode's server, and connects its clients. */
    private static Load start(String mode) throws Exception {
        switch (mode) {
            case "search":
                return Load.searches(serve(new CatalogHandler(0, null)));
            case "pinned":
                return Load.reservations(serve(new CatalogHandler(SLOW_CLIENTS, virtualThreads())), SLOW_CLIENTS);
            case "bills":
                return Load.bills(serve(new BillingHandler(RemoteDatabase.start())));
            case "trickle":
                return Load.fewOrders(serve(new ShopHandler(new OrderStore(), null, null)));
            default:
                Executor quoting = mode.equals("slow-virtual") ? virtualThreads() : null;
                int port = serve(new ShopHandler(new OrderStore(), new PriceClient(PriceBackend.start()), quoting));
                return mode.equals("orders") ? Load.orders(port, ORDER_CLIENTS) : Load.quotes(port, SLOW_CLIENTS);
        }
    }

    private static ByteBuffer map(String path) throws IOException {
        if (path == null) {
            return ByteBuffer.allocate(Long.BYTES);
        }
        try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
            return file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES);
        }
    }

    private static int serve(Handler handler) throws Exception {
        Server server = new Server(new QueuedThreadPool(POOL_THREADS, POOL_THREADS));
        ServerConnector connector = new ServerConnector(server);
        connector.setHost(InetAddress.getLoopbackAddress().getHostAddress());
        connector.setIdleTimeout(0);
        server.addConnector(connector);
        server.setHandler(handler);
        server.start();
        return connector.getLocalPort();
    }

    private static Executor virtualThreads() throws ReflectiveOperationException {
        return (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    }
}
