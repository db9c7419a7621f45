package com.example.gateway.http;

import com.example.gateway.backend.Backend;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.handler.codec.http.DefaultFullHttpResponse;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpUtil;
import io.netty.handler.codec.http.HttpVersion;
import java.util.concurrent.Executor;

/** Answers the requests of one connection. */
public final class Routes extends SimpleChannelInboundHandler<FullHttpRequest> {
    private static final int PRODUCTS = 500;
    private static final int SESSION_MILLIS = 30;
    private static final int REPORT_MILLIS = 200;

    private final Backend backend;
    private final Executor reports;

    public Routes(Backend backend, Executor reports) {
        this.backend = backend;
        this.reports = reports;
    }

    @Override
    protected void channelRead0(ChannelHandlerContext context, FullHttpRequest request) {
        switch (request.uri()) {
            case "/catalog":
                respond(context, HttpResponseStatus.OK, listProducts());
                break;
            case "/session":
                respond(context, HttpResponseStatus.OK, checkSession());
                break;
            case "/report":
                reports.execute(() -> respond(context, HttpResponseStatus.OK, buildReport()));
                break;
            case "/export":
                reports.execute(() -> respond(context, HttpResponseStatus.OK, Exports.exportPage()));
                break;
            case "/image":
                respond(context, HttpResponseStatus.OK, Images.describe(context.alloc()));
                break;
            case "/sign-in":
                respond(context, HttpResponseStatus.OK, new Tokens(backend, reports).signIn());
                break;
            default:
                respond(context, HttpResponseStatus.NOT_FOUND, "no such route");
        }
    }

    private static String listProducts() {
        StringBuilder list = new StringBuilder();
        for (int i = 0; i < PRODUCTS; i++) {
            list.append("product ").append(i).append('\n');
        }
        return list.toString();
    }

    /** The planted fault: a blocking call on the event loop. */
    private String checkSession() {
        return "session " + backend.call(SESSION_MILLIS);
    }

    /** The same call where it belongs, on a pool for blocking work. */
    private String buildReport() {
        return "report " + backend.call(REPORT_MILLIS);
    }

    private static void respond(ChannelHandlerContext context, HttpResponseStatus status, String text) {
        ByteBuf body = ByteBufUtil.writeUtf8(context.alloc(), text);
        FullHttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, status, body);
        HttpUtil.setContentLength(response, body.readableBytes());
        context.writeAndFlush(response);
    }
}
