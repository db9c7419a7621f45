package com.example.gateway;

import com.example.gateway.backend.Backend;
import com.example.gateway.http.Routes;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.epoll.EpollEventLoopGroup;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpServerCodec;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * An HTTP service on Netty, with the pooled allocator.
 *
 * <p>Usage: {@code java -jar netty-service.jar MODE SECONDS nio|epoll}, with the port of
 * {@code jvm-tests/Traffic.java} in {@code TRAFFIC_PORT}. The modes:
 *
 * <ul>
 *   <li>{@code idle} has no clients.
 *   <li>{@code steady} has four clients of a route that only computes.
 *   <li>{@code blocking} has two callers of {@link Backend#call}: {@code Routes.checkSession} blocks an event
 *       loop, while {@code Routes.buildReport} waits several times as much, harmlessly, on a pool of its own.
 *   <li>{@code light} has a few requests a second of the route that computes.
 *   <li>{@code export} adds a route that calls {@code System.gc()}.
 *   <li>{@code images} has a route that never releases a direct buffer.
 *   <li>{@code sign-in} has a route that waits for a future on the event loop.
 * </ul>
 *
 * <p>Prints {@code PORT} with its port, {@code READY}, and at last {@code REQUESTS} with the total. If a client
 * had a wrong answer, it ends with status 1.
 */
public final class Gateway {
    private static final int EVENT_LOOPS = 2;
    private static final int REPORT_THREADS = 4;
    private static final int MAX_BODY_BYTES = 1 << 16;
    private static final List<String> MODES =
            Arrays.asList("idle", "steady", "blocking", "light", "export", "images", "sign-in");

    private Gateway() {}

    public static void main(String[] args) throws Exception {
        String trafficPort = System.getenv("TRAFFIC_PORT");
        if (args.length != 3 || !MODES.contains(args[0])
                || !Arrays.asList("nio", "epoll").contains(args[2]) || trafficPort == null) {
            System.err.println("usage: TRAFFIC_PORT=PORT java -jar netty-service.jar "
                    + String.join("|", MODES) + " SECONDS nio|epoll");
            System.exit(2);
        }
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });

        Channel listener = listen(args[2].equals("epoll"), new Backend(Integer.parseInt(trafficPort)));
        int port = ((InetSocketAddress) listener.localAddress()).getPort();
        System.out.println("PORT " + port);
        Clients clients = new Clients(Integer.parseInt(trafficPort), port);
        addLoad(clients, args[0]);
        clients.ask("warm");
        System.out.println("READY");

        long millis = (long) (Double.parseDouble(args[1]) * 1000);
        Future<String> total = listener.eventLoop().schedule(() -> {
            // Closing first could refuse a client's new connection, which fails the load.
            try {
                return clients.ask("count");
            } finally {
                listener.close();
            }
        }, millis, TimeUnit.MILLISECONDS);
        // Netty's own examples keep main here, and so do most services.
        listener.closeFuture().sync();
        System.out.println("REQUESTS " + total.get());
        System.exit(0);
    }

    private static Channel listen(boolean epoll, Backend backend) throws InterruptedException {
        Executor reports = Executors.newFixedThreadPool(REPORT_THREADS, new DefaultThreadFactory("reports"));
        return new ServerBootstrap()
                .group(eventLoops(epoll, 1), eventLoops(epoll, EVENT_LOOPS))
                .channel(epoll ? EpollServerSocketChannel.class : NioServerSocketChannel.class)
                .childOption(ChannelOption.ALLOCATOR, PooledByteBufAllocator.DEFAULT)
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        channel.pipeline().addLast(
                                new HttpServerCodec(),
                                new HttpObjectAggregator(MAX_BODY_BYTES),
                                new Routes(backend, reports));
                    }
                })
                .bind("127.0.0.1", 0)
                .sync()
                .channel();
    }

    private static EventLoopGroup eventLoops(boolean epoll, int threads) {
        return epoll ? new EpollEventLoopGroup(threads) : new NioEventLoopGroup(threads);
    }

    private static void addLoad(Clients clients, String mode) throws IOException {
        if (mode.equals("steady")) {
            clients.add(4, 20, 1, "/catalog", "product 499");
        } else if (mode.equals("blocking")) {
            clients.add(1, 2, 20, "/session", "session 42");
            clients.add(REPORT_THREADS, 2, 0, "/report", "report 42");
        } else if (mode.equals("light")) {
            clients.add(4, 5, 50, "/catalog", "product 499");
        } else if (mode.equals("export")) {
            clients.add(4, 5, 20, "/catalog", "product 499");
            clients.add(1, 1, 500, "/export", "exported 4000");
        } else if (mode.equals("images")) {
            clients.add(2, 5, 50, "/catalog", "product 499");
            clients.add(1, 2, 60, "/image", "image 212992");
        } else if (mode.equals("sign-in")) {
            clients.add(4, 5, 30, "/catalog", "product 499");
            clients.add(2, 2, 30, "/sign-in", "token 42");
        }
    }
}
