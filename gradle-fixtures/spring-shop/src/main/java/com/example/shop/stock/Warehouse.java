package com.example.shop.stock;

import com.example.pricing.PriceClient;
import java.io.IOException;

/** The value of one site's stock, guarded by its monitor. */
final class Warehouse {
    private long cents;

    /** The planted deadlock: it takes the other site's monitor while it holds its own. */
    synchronized void transferTo(Warehouse other, PriceClient prices) throws IOException {
        int price = prices.fetchPrice();
        cents -= price;
        other.receive(price);
    }

    private synchronized void receive(int price) {
        cents += price;
    }
}
