package com.example.shop.order;

import com.example.pricing.PriceClient;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** The planted batch job: it makes slow calls inside its transaction, and so keeps its connection meanwhile. */
@Service
public class OrderExport {
    private static final int ORDERS_EACH = 8;

    private final OrderRepository orders;
    private final PriceClient prices;

    OrderExport(OrderRepository orders, PriceClient prices) {
        this.orders = orders;
        this.prices = prices;
    }

    @Transactional
    public void exportOrders() {
        try {
            for (long id = 1; id <= ORDERS_EACH; id++) {
                orders.findById(id).orElseThrow();
                prices.fetchPrice();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
