package com.example.shop.stock;

import com.example.pricing.PriceClient;
import java.io.IOException;
import java.util.Map;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

/** The routes that count stock and move it. */
@RestController
class StockController {
    private final Map<String, Warehouse> sites = Map.of("north", new Warehouse(), "south", new Warehouse());
    private final StockSheet sheet = new StockSheet(400);
    private final PriceClient prices;

    StockController(PriceClient prices) {
        this.prices = prices;
    }

    @GetMapping("/stock")
    Map<String, Long> count() {
        return Map.of("units", sheet.totalUnits());
    }

    @PostMapping("/stock/{from}/transfers/{to}")
    String transfer(@PathVariable String from, @PathVariable String to) throws IOException {
        sites.get(from).transferTo(sites.get(to), prices);
        return "moved";
    }
}
