package com.example.shop.order;

import com.example.pricing.Discounts;
import java.util.Collections;
import java.util.List;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Reads and changes orders, each call in a transaction. */
@Service
@Transactional
public class OrderService {
    private static final int SAMPLE_CUSTOMERS = 3;
    private static final int ORDERS_EACH = 20;

    /** An order as it is sent to clients. */
    public record Invoice(long id, List<Item> items, long totalCents) {}

    private final OrderRepository orders;

    OrderService(OrderRepository orders) {
        this.orders = orders;
    }

    /** Gives customers 1 to 3 the orders 1 to 60, of 500 cents each. */
    public void createSamples() {
        for (int customer = 1; customer <= SAMPLE_CUSTOMERS; customer++) {
            createOrders(customer, ORDERS_EACH);
        }
    }

    /** Gives a customer more orders of 500 cents. */
    public void createOrders(long customer, int count) {
        for (int i = 0; i < count; i++) {
            orders.save(new Order(customer, Collections.nCopies(5, new Item("tea", 120, 1))));
        }
    }

    public Invoice find(long id) {
        return invoice(orders.findById(id).orElseThrow());
    }

    /** The planted N+1: one query for the orders, and one for the items of each. */
    public List<Invoice> listOneByOne(long customer) {
        return orders.findByCustomer(customer).stream().map(OrderService::invoice).toList();
    }

    /** The same answer from one query. */
    public List<Invoice> listJoined(long customer) {
        return orders.findWithItems(customer).stream().map(OrderService::invoice).toList();
    }

    public Invoice replaceItems(long id, List<Item> items) {
        Order order = orders.findById(id).orElseThrow();
        order.getItems().clear();
        orders.flush();
        order.getItems().addAll(items);
        return invoice(order);
    }

    private static Invoice invoice(Order order) {
        long total = 0;
        for (Item item : order.getItems()) {
            total += Discounts.bestPrice(item.quantity(), item.unitCents());
        }
        return new Invoice(order.getId(), List.copyOf(order.getItems()), total);
    }
}
