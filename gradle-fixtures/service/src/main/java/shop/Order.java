package shop;

import java.util.ArrayList;
import java.util.List;

/** An order, as it travels in JSON. */
public final class Order {
    public int id;
    public String customer;
    public List<Item> items = new ArrayList<>();
    /** Filled in by the service. */
    public long totalCents;

    /** One line of an order. */
    public static final class Item {
        public String product;
        public int quantity;
        public long cents;
    }
}
