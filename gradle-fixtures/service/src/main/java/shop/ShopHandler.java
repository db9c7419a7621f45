package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.sql.SQLException;
import java.util.Collections;
import java.util.concurrent.Executor;
import javax.servlet.AsyncContext;
import javax.servlet.ServletException;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** The endpoints: {@code /orders} computes, and {@code /quote} waits. */
final class ShopHandler extends AbstractHandler {
    private final ObjectMapper json = new ObjectMapper();
    private final OrderStore store;
    private final PriceClient prices;
    private final Executor quoting;

    /** Quotes are made on {@code quoting}, or on the server's own pool if that is null. */
    ShopHandler(OrderStore store, PriceClient prices, Executor quoting) {
        this.store = store;
        this.prices = prices;
        this.quoting = quoting;
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        base.setHandled(true);
        if (path.equals("/orders")) {
            placeOrder(request, response);
        } else if (!path.equals("/quote")) {
            response.sendError(HttpServletResponse.SC_NOT_FOUND);
        } else if (quoting == null) {
            quote(response);
        } else {
            AsyncContext context = request.startAsync();
            context.setTimeout(0);
            quoting.execute(() -> {
                quote(response);
                context.complete();
            });
        }
    }

    private void placeOrder(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        Order order = json.readValue(request.getInputStream(), Order.class);
        try {
            order.totalCents = store.save(order);
        } catch (SQLException error) {
            throw new ServletException(error);
        }
        reply(response, order);
    }

    private void quote(HttpServletResponse response) {
        try {
            reply(response, Collections.singletonMap("cents", prices.currentPrice()));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void reply(HttpServletResponse response, Object value) throws IOException {
        byte[] body = json.writeValueAsBytes(value);
        response.setContentType("application/json");
        response.setContentLength(body.length);
        response.getOutputStream().write(body);
    }
}
