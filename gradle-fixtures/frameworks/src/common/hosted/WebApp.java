package hosted;

import java.io.IOException;
import java.util.EnumSet;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import javax.servlet.AsyncContext;
import javax.servlet.DispatcherType;
import javax.servlet.Filter;
import javax.servlet.FilterRegistration;
import javax.servlet.Servlet;
import javax.servlet.ServletContext;
import javax.servlet.ServletException;
import javax.servlet.ServletRegistration;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletRequestWrapper;
import javax.servlet.http.HttpServletResponse;

/** The servlets of every container, each under the container's name. A filter makes one query in each request. */
final class WebApp {
    private static final ExecutorService LATER = Executors.newSingleThreadExecutor();

    private interface Body {
        void serve(HttpServletRequest request, HttpServletResponse response) throws IOException, ServletException;
    }

    private final String root;

    WebApp(String container) {
        root = "/" + container;
    }

    /** A route of Spring's, which must not give its name to the requests that fail. */
    String errorPage() {
        return root + "/error";
    }

    void install(ServletContext context) {
        Filter filter = (request, response, chain) -> {
            Database.query();
            chain.doFilter(new HttpServletRequestWrapper((HttpServletRequest) request), response);
        };
        FilterRegistration.Dynamic registration = context.addFilter("filter", filter);
        registration.setAsyncSupported(true);
        registration.addMappingForUrlPatterns(EnumSet.of(DispatcherType.REQUEST), true, "/*");

        String plain = root + "/plain/target";
        add(context, servlet((request, response) -> Database.query()), root + "/plain/*", root + "/exact");
        add(context, servlet((request, response) -> Database.query()), "*." + root.substring(1));
        add(context, servlet((request, response) -> {
            request.getRequestDispatcher(plain).include(request, response);
            request.getRequestDispatcher(plain).forward(request, response);
        }), root + "/forward");
        add(context, servlet((request, response) -> {
            throw new ServletException("planted");
        }), root + "/fail");
        add(context, servlet((request, response) -> {
            AsyncContext async = request.startAsync();
            LATER.execute(() -> {
                Database.queryLater();
                async.dispatch(plain);
            });
        }), root + "/async/dispatch");
        add(context, servlet((request, response) -> {
            AsyncContext async = request.startAsync();
            async.start(() -> {
                Database.queryLater();
                async.complete();
            });
        }), root + "/async/start");
        add(context, servlet((request, response) -> request.startAsync().complete()), root + "/async/brief");
        add(context, Mvc.servlet(root), "/");
    }

    Frameworks.Round round(Client client) {
        return () -> {
            client.call(root + "/plain/#?q=#", 200, "GET " + root + "/plain/*", 2);
            client.call(root + "/exact", 200, "POST " + root + "/exact", 2);
            client.call("/#." + root.substring(1), 200, "GET *." + root.substring(1), 2);
            client.callWithNewMethod(root + "/exact", "OTHER " + root + "/exact", 2);
            client.call(root + "/forward", 200, "GET " + root + "/forward", 3);
            client.call(root + "/fail", 500, "GET " + root + "/fail", 2);
            client.call(root + "/async/dispatch", 200, "GET " + root + "/async/dispatch", 3);
            client.call(root + "/async/start", 200, "GET " + root + "/async/start", 2);
            client.call(root + "/async/brief", 200, "GET " + root + "/async/brief", 1);
            client.call(root + "/customers/#/orders", 200, "GET " + root + "/customers/{customer}/orders", 2);
            client.call(root + "/callable/#", 200, "GET " + root + "/callable/{id}", 2);
            client.call(root + "/functional/#", 200, "GET " + root + "/functional/{id}", 2);
            client.call("/#/#", 404, "GET /*", 2);
        };
    }

    static ServletRegistration.Dynamic add(ServletContext context, Servlet servlet, String... mappings) {
        ServletRegistration.Dynamic registration = context.addServlet("servlet" + mappings[0].hashCode(), servlet);
        registration.setAsyncSupported(true);
        registration.addMapping(mappings);
        return registration;
    }

    @SuppressWarnings("serial")
    private static Servlet servlet(Body body) {
        return new HttpServlet() {
            @Override
            protected void service(HttpServletRequest request, HttpServletResponse response)
                    throws IOException, ServletException {
                body.serve(request, response);
            }
        };
    }
}
