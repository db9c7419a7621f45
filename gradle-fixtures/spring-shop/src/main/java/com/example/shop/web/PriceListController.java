package com.example.shop.web;

import com.example.pricing.PriceClient;
import com.example.shop.web.QuoteController.Quote;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** The route that is quick, except for one request in a thousand. */
@RestController
public class PriceListController {
    private static final int USES_PER_LOAD = 1000;
    private static final int PAGES = 8;

    private final PriceClient prices;
    private final AtomicLong uses = new AtomicLong();
    private volatile int cents = 42;

    PriceListController(PriceClient prices) {
        this.prices = prices;
    }

    @GetMapping("/products/{product}/price")
    Quote price(@PathVariable String product) throws IOException {
        if (uses.incrementAndGet() % USES_PER_LOAD == 0) {
            reloadPrices();
        }
        return new Quote(product, cents);
    }

    /** The planted rare path: the request that finds the list stale fetches it anew. */
    public void reloadPrices() throws IOException {
        for (int page = 0; page < PAGES; page++) {
            cents = prices.fetchPrice();
        }
    }
}
