package hosted;

import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import javax.servlet.Servlet;
import org.springframework.context.annotation.AnnotationConfigUtils;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.task.support.TaskExecutorAdapter;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.support.GenericWebApplicationContext;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.config.annotation.AsyncSupportConfigurer;
import org.springframework.web.servlet.config.annotation.PathMatchConfigurer;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurationSupport;
import org.springframework.web.servlet.function.RouterFunction;
import org.springframework.web.servlet.function.RouterFunctions;
import org.springframework.web.servlet.function.ServerResponse;
import org.springframework.web.util.pattern.PathPatternParser;

/** Spring MVC, with annotated and functional routes. */
final class Mvc {
    private Mvc() {}

    @RestController
    @RequestMapping("${root}")
    static class Routes {
        @GetMapping({"/clients/{client}/orders", "/customers/{customer}/orders"})
        public String orders() {
            return Database.query();
        }

        @GetMapping("/callable/{id}")
        public Callable<String> callable() {
            return Database::queryLater;
        }

        @RequestMapping("/error")
        public String error() {
            return Database.query();
        }
    }

    /** Spring has two kinds of pattern. Jetty's copy uses the older one. */
    static class Configuration extends WebMvcConfigurationSupport {
        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void configurePathMatch(PathMatchConfigurer paths) {
            boolean isJetty = "/jetty".equals(getApplicationContext().getEnvironment().getProperty("root"));
            paths.setPatternParser(isJetty ? null : new PathPatternParser());
        }

        @Override
        protected void configureAsyncSupport(AsyncSupportConfigurer async) {
            async.setTaskExecutor(new TaskExecutorAdapter(Executors.newSingleThreadExecutor()));
        }
    }

    static Servlet servlet(String root) {
        GenericWebApplicationContext context = new GenericWebApplicationContext();
        AnnotationConfigUtils.registerAnnotationConfigProcessors(context);
        context.getEnvironment().getPropertySources()
                .addFirst(new MapPropertySource("root", Collections.singletonMap("root", root)));
        context.registerBean(Configuration.class);
        context.registerBean(Routes.class);
        context.registerBean(RouterFunction.class, () -> RouterFunctions.route()
                .path(root + "/functional", nested -> nested
                        .GET("/{refused}", request -> false, request -> ServerResponse.badRequest().build())
                        .GET("/{id}", request -> ServerResponse.ok().body(Database.query())))
                .build());
        return new DispatcherServlet(context);
    }
}
