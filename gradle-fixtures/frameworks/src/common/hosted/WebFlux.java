package hosted;

import java.time.Duration;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.http.server.reactive.ReactorHttpHandlerAdapter;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.config.WebFluxConfigurationSupport;
import org.springframework.web.reactive.function.server.RouterFunction;
import org.springframework.web.reactive.function.server.RouterFunctions;
import org.springframework.web.reactive.function.server.ServerResponse;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.adapter.WebHttpHandlerBuilder;
import reactor.core.publisher.Mono;
import reactor.core.publisher.Sinks;
import reactor.core.scheduler.Schedulers;
import reactor.netty.http.server.HttpServer;

/** Spring WebFlux on Reactor Netty. */
final class WebFlux {
    private WebFlux() {}

    @RestController
    static class Routes {
        @GetMapping("/flux/guarded/{id}")
        public String afterFilter() {
            return "ok";
        }

        @GetMapping("/flux/loop/{id}")
        public String onEventLoop() {
            return Database.query();
        }

        @GetMapping("/flux/elastic/{id}")
        public Mono<String> onScheduler() {
            return Mono.fromCallable(Database::queryLater).subscribeOn(Schedulers.boundedElastic());
        }

        @GetMapping("/flux/delay/{id}")
        public Mono<String> afterDelay() {
            return Mono.delay(Duration.ofMillis(20)).map(tick -> Database.query());
        }

        @PostMapping("/flux/body/{id}")
        public Mono<String> afterBody(@RequestBody Mono<String> body) {
            return body.map(text -> Database.query());
        }
    }

    /** Goes on in a thread that has no context, as a filter does that asks a remote service. */
    private static Mono<Void> elsewhere() {
        Sinks.Empty<Void> answer = Sinks.empty();
        return answer.asMono().doOnSubscribe(subscription -> new Thread(() -> {
            while (answer.currentSubscriberCount() == 0) {
                Thread.yield();
            }
            answer.tryEmitEmpty();
        }).start());
    }

    static Frameworks.Round start() {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        context.register(WebFluxConfigurationSupport.class, Routes.class);
        context.registerBean(RouterFunction.class, () -> RouterFunctions.route()
                .GET("/flux/functional/{id}", request -> ServerResponse.ok().bodyValue(Database.query()))
                .route(request -> request.path().endsWith("/any"), request -> ServerResponse.ok().build()).build());
        context.registerBean(WebFilter.class, () -> (exchange, chain) -> {
            String path = exchange.getRequest().getPath().value();
            boolean isGuarded = path.contains("guarded");
            // Reactor Netty can stop reading a connection that is used again at once after an answer from another thread.
            if (isGuarded || path.contains("elastic") || path.contains("delay")) {
                exchange.getResponse().getHeaders().set("Connection", "close");
            }
            Mono<Void> rest = Mono.defer(() -> chain.filter(exchange.mutate().build()));
            return isGuarded ? elsewhere().then(rest) : rest;
        });
        context.refresh();
        ReactorHttpHandlerAdapter adapter =
                new ReactorHttpHandlerAdapter(WebHttpHandlerBuilder.applicationContext(context).build());
        Client client = new Client(HttpServer.create().host(Client.HOST).port(0).handle(adapter).bindNow().port());
        return () -> {
            for (String route : new String[] {"loop", "elastic", "delay", "functional"}) {
                client.call("/flux/" + route + "/#", 200, "GET /flux/" + route + "/{id}", 1);
            }
            client.call("/flux/guarded/#", 200, "GET /flux/guarded/{id}", 0);
            client.call("/flux/body/#", 200, "POST /flux/body/{id}", 1);
            client.call("/#/any", 200, "GET WebFlux", 0);
            client.call("/#", 404, "GET (no route)", 0);
        };
    }
}
