package shop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import javax.servlet.AsyncContext;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.handler.AbstractHandler;

/** The endpoints {@code /search}, which computes, and {@code /reserve}, which waits on a virtual thread. */
final class CatalogHandler extends AbstractHandler {
    private final ProductSearch products = new ProductSearch();
    private final List<StockClient> stock = new ArrayList<>();
    private final Executor reserving;

    /** Each of the customers, who are numbered from 0, gets a backend. */
    CatalogHandler(int customers, Executor reserving) throws IOException {
        for (int i = 0; i < customers; i++) {
            stock.add(new StockClient(PriceBackend.start()));
        }
        this.reserving = reserving;
    }

    @Override
    public void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        base.setHandled(true);
        String body = request.getReader().readLine();
        if (path.equals("/search")) {
            response.getWriter().print("matches " + products.countMatches(body));
        } else if (path.equals("/reserve")) {
            AsyncContext context = request.startAsync();
            reserving.execute(() -> {
                reserveItem(Integer.parseInt(body), response);
                context.complete();
            });
        } else {
            response.sendError(HttpServletResponse.SC_NOT_FOUND);
        }
    }

    private void reserveItem(int customer, HttpServletResponse response) {
        try {
            response.getWriter().print("reserved " + stock.get(customer).reserve());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
