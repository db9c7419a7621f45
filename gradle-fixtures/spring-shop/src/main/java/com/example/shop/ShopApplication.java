package com.example.shop;

import com.example.pricing.PriceClient;
import com.example.shop.order.OrderExport;
import com.example.shop.order.OrderService;
import com.example.shop.web.PaymentController;
import com.example.shop.web.PriceListController;
import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.web.context.WebServerApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/**
 * A shop on Spring Boot: Tomcat, Spring MVC, Spring Data JPA, Hibernate, HikariCP and H2.
 *
 * <p>Usage: {@code java -jar spring-shop-1.0.jar MODE SECONDS}, with the port of {@code jvm-tests/Traffic.java}
 * in {@code TRAFFIC_PORT}. The modes:
 *
 * <ul>
 *   <li>{@code idle} has no clients.
 *   <li>{@code orders} keeps the processor busy with JPA and JSON.
 *   <li>{@code slow} has two clients that wait in {@link PriceClient#fetchPrice}, and one of a quick route.
 *   <li>{@code hung} has one request, which never leaves {@link PaymentController#awaitConfirmation}.
 *   <li>{@code batch} has six clients, which wait for the connections that {@link OrderExport} takes.
 *   <li>{@code tail} has a route of 101 queries, and one on which one request in a thousand calls
 *       {@link PriceListController#reloadPrices}. It passes each line of its input to Traffic, and prints
 *       {@code TRAFFIC} with the answer.
 *   <li>{@code browse} is a light load of quick routes.
 *   <li>{@code history} has only the route of 101 queries, beside a quick one.
 *   <li>{@code stock} has a route that throws and catches 1,600 exceptions.
 *   <li>{@code transfers} has two requests in a deadlock, while others are served.
 *   <li>{@code audit} has six clients, whose requests each write a line to a slow log.
 *   <li>{@code recommend} has a route whose cache grows with every request.
 *   <li>{@code waves} has ten clients of quick routes, which come together every two seconds.
 * </ul>
 *
 * <p>Prints {@code PORT} with its port, {@code READY}, and at last {@code REQUESTS} with the total. If a client
 * had a wrong answer, it ends with status 1.
 */
@SpringBootApplication
public class ShopApplication {
    /** The size of the pool in {@code application.properties}. */
    private static final int CONNECTIONS = 4;
    private static final List<String> MODES = List.of("idle", "orders", "slow", "hung", "batch", "tail", "browse",
            "history", "stock", "transfers", "audit", "recommend", "waves");
    private static final String ITEM = "{\"product\":\"tea\",\"quantity\":600,\"unitCents\":2}";
    private static final String ORDER = "[" + String.join(",", Collections.nCopies(10, ITEM)) + "]";

    public static void main(String[] args) throws InterruptedException {
        if (args.length != 2 || !MODES.contains(args[0]) || System.getenv("TRAFFIC_PORT") == null) {
            System.err.println("usage: TRAFFIC_PORT=PORT java -jar spring-shop-1.0.jar "
                    + String.join("|", MODES) + " SECONDS");
            System.exit(2);
        }
        var context = (WebServerApplicationContext) SpringApplication.run(ShopApplication.class);
        context.getBean(OrderService.class).createSamples();
        if (args[0].equals("tail") || args[0].equals("history")) {
            context.getBean(OrderService.class).createOrders(4, 100);
        }
        int port = context.getWebServer().getPort();
        System.out.println("PORT " + port);
        try {
            Clients clients = new Clients(trafficPort(), port);
            addLoad(clients, args[0]);
            clients.ask("warm");
            if (args[0].equals("hung")) {
                context.getBean(PaymentController.class).awaitFirstPayment();
            } else if (args[0].equals("batch")) {
                startBatch(context.getBean(OrderExport.class));
            } else if (args[0].equals("tail")) {
                new Thread(() -> relayInput(clients), "input").start();
            }
            System.out.println("READY");
            // As in any Boot application, main returns, so no thread waits in the shop's own code.
            long millis = (long) (Double.parseDouble(args[1]) * 1000);
            Executors.newSingleThreadScheduledExecutor().schedule(() -> finish(clients), millis, TimeUnit.MILLISECONDS);
        } catch (IOException error) {
            fail(error);
        }
    }

    @Bean
    PriceClient priceClient() {
        return new PriceClient(trafficPort());
    }

    private static int trafficPort() {
        return Integer.parseInt(System.getenv("TRAFFIC_PORT"));
    }

    private static void addLoad(Clients clients, String mode) throws IOException {
        if (mode.equals("orders")) {
            clients.add(1, 3, 0, "/customers/1/orders", "\"totalCents\":500}]");
            clients.add(1, 3, 0, "/customers/2/orders/joined", "\"totalCents\":500}]");
            clients.add(1, 3, 0, "/orders/3", "\"totalCents\":500}");
            clients.add(1, 3, 0, "/orders/41/items", "\"totalCents\":10000}", ORDER);
        } else if (mode.equals("slow")) {
            clients.add(2, 2, 20, "/products/tea/quote", "\"cents\":42}");
            clients.add(1, 3, 50, "/orders/3", "\"totalCents\":500}");
        } else if (mode.equals("hung")) {
            clients.add(1, 0, 0, "/orders/3/payment", "paid", "{}");
        } else if (mode.equals("batch")) {
            clients.add(6, 3, 200, "/orders/3", "\"totalCents\":500}");
        } else if (mode.equals("tail")) {
            clients.add(1, 3, 100, "/customers/4/orders", "\"totalCents\":500}]");
            clients.add(1, 3, 100, "/customers/4/orders/joined", "\"totalCents\":500}]");
            clients.add(2, 3, 0, "/products/tea/price", "\"cents\":42}");
        } else if (mode.equals("browse")) {
            clients.add(2, 3, 200, "/orders/3", "\"totalCents\":500}");
            clients.add(1, 3, 500, "/customers/2/orders/joined", "\"totalCents\":500}]");
        } else if (mode.equals("history")) {
            clients.add(1, 20, 40, "/customers/4/orders", "\"totalCents\":500}]");
            clients.add(1, 3, 200, "/orders/3", "\"totalCents\":500}");
        } else if (mode.equals("stock")) {
            clients.add(1, 20, 40, "/stock", "\"units\":800}");
            clients.add(1, 3, 200, "/orders/3", "\"totalCents\":500}");
        } else if (mode.equals("transfers")) {
            clients.add(1, 0, 0, "/stock/north/transfers/south", "moved", "{}");
            clients.add(1, 0, 0, "/stock/south/transfers/north", "moved", "{}");
            clients.add(2, 3, 100, "/orders/3", "\"totalCents\":500}");
        } else if (mode.equals("audit")) {
            clients.add(6, 3, 20, "/customers/1/address", "1 Tea Lane");
        } else if (mode.equals("recommend")) {
            clients.add(2, 3, 30, "/customers/1/recommendations", "cups no. 19");
            clients.add(1, 3, 200, "/customers/2/orders/joined", "\"totalCents\":500}]");
        } else if (mode.equals("waves")) {
            clients.add(8, 2, 2000, "/products/tea/price", "\"cents\":42}");
            clients.add(2, 2, 2000, "/orders/3", "\"totalCents\":500}");
        }
    }

    private static void relayInput(Clients clients) {
        Scanner input = new Scanner(System.in);
        try {
            while (input.hasNextLine()) {
                System.out.println("TRAFFIC " + clients.ask(input.nextLine()));
            }
        } catch (IOException error) {
            fail(error);
        }
    }

    private static void startBatch(OrderExport export) {
        var batch = Executors.newScheduledThreadPool(CONNECTIONS, new CustomizableThreadFactory("batch-"));
        for (int i = 0; i < CONNECTIONS; i++) {
            batch.scheduleWithFixedDelay(export::exportOrders, 0, 1, TimeUnit.MILLISECONDS);
        }
    }

    private static void finish(Clients clients) {
        try {
            System.out.println("REQUESTS " + clients.ask("count"));
            System.exit(0);
        } catch (IOException error) {
            fail(error);
        }
    }

    private static void fail(IOException error) {
        error.printStackTrace();
        System.exit(1);
    }
}
