package hosted;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;

/** A gRPC server with a unary and a streaming method. Its messages are empty. */
final class Grpc {
    private static final int MESSAGES = 3;
    private static final MethodDescriptor<String, String> FIND = method(MethodType.UNARY, "Find");
    private static final MethodDescriptor<String, String> WATCH = method(MethodType.BIDI_STREAMING, "Watch");

    private static int unknownMethods;

    private Grpc() {}

    static Frameworks.Round start() throws IOException {
        ServerServiceDefinition service = ServerServiceDefinition.builder("shop.Orders")
                .addMethod(FIND, ServerCalls.asyncUnaryCall((request, answers) -> {
                    answers.onNext(Database.query());
                    answers.onCompleted();
                }))
                .addMethod(WATCH, ServerCalls.asyncBidiStreamingCall(
                        answers -> observer(message -> answers.onNext(Database.query()), answers::onCompleted)))
                .build();
        Server server = NettyServerBuilder.forAddress(new InetSocketAddress(Client.HOST, 0)).addService(service)
                .build().start();
        Channel channel = ManagedChannelBuilder.forAddress(Client.HOST, server.getPort())
                .proxyDetector(address -> null).usePlaintext().build();
        return () -> {
            ClientCalls.blockingUnaryCall(channel, FIND, CallOptions.DEFAULT, "");
            Client.count("gRPC shop.Orders/Find", 1);
            watch(channel);
            try {
                MethodDescriptor<String, String> unknown = method(MethodType.UNARY, "secret" + unknownMethods++);
                ClientCalls.blockingUnaryCall(channel, unknown, CallOptions.DEFAULT, "");
            } catch (StatusRuntimeException refused) {
                if (refused.getStatus().getCode() != Status.Code.UNIMPLEMENTED) {
                    throw refused;
                }
                Client.count("gRPC (no route)", 0);
            }
        };
    }

    private static void watch(Channel channel) throws InterruptedException {
        BlockingQueue<String> answers = new LinkedBlockingQueue<>();
        StreamObserver<String> requests = ClientCalls.asyncBidiStreamingCall(
                channel.newCall(WATCH, CallOptions.DEFAULT), observer(answers::add, () -> answers.add("end")));
        for (int i = 0; i < MESSAGES; i++) {
            requests.onNext("");
            answers.take();
        }
        requests.onCompleted();
        answers.take();
        Client.count("gRPC shop.Orders/Watch", MESSAGES);
    }

    private static StreamObserver<String> observer(Consumer<String> next, Runnable completed) {
        return new StreamObserver<String>() {
            @Override
            public void onNext(String message) {
                next.accept(message);
            }

            @Override
            public void onError(Throwable error) {
                error.printStackTrace();
                System.exit(1);
            }

            @Override
            public void onCompleted() {
                completed.run();
            }
        };
    }

    private static MethodDescriptor<String, String> method(MethodType type, String name) {
        MethodDescriptor.Marshaller<String> empty = new MethodDescriptor.Marshaller<String>() {
            @Override
            public InputStream stream(String message) {
                return new ByteArrayInputStream(new byte[0]);
            }

            @Override
            public String parse(InputStream stream) {
                return "";
            }
        };
        return MethodDescriptor.newBuilder(empty, empty).setType(type).setFullMethodName("shop.Orders/" + name).build();
    }
}
