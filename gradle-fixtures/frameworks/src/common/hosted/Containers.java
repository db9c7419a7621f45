package hosted;

import com.sun.net.httpserver.Filter;
import com.sun.net.httpserver.HttpContext;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.undertow.Undertow;
import io.undertow.servlet.Servlets;
import io.undertow.servlet.api.DeploymentInfo;
import io.undertow.servlet.api.DeploymentManager;
import io.undertow.servlet.api.ServletContainerInitializerInfo;
import io.undertow.servlet.util.ImmediateInstanceFactory;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import javax.servlet.ServletContainerInitializer;
import javax.servlet.ServletRequest;
import javax.servlet.ServletResponse;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.ErrorPage;

/** Starts Tomcat with RESTEasy, Undertow, and the JDK's own server. */
final class Containers {
    private Containers() {}

    static Frameworks.Round tomcat() throws Exception {
        WebApp app = new WebApp("tomcat");
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir("tomcat");
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", Client.HOST);
        Context context = tomcat.addContext("", null);
        context.addServletContainerInitializer((classes, servlets) -> {
            app.install(servlets);
            JaxRs.installResteasy(servlets);
        }, null);
        ErrorPage errors = new ErrorPage();
        errors.setLocation(app.errorPage());
        context.addErrorPage(errors);
        tomcat.start();
        Client client = new Client(tomcat.getConnector().getLocalPort());
        return () -> {
            app.round(client).run();
            JaxRs.callResteasy(client);
        };
    }

    static Frameworks.Round undertow() throws Exception {
        WebApp app = new WebApp("undertow");
        ServletContainerInitializer initializer = (classes, servlets) -> app.install(servlets);
        DeploymentInfo info = Servlets.deployment().setClassLoader(Containers.class.getClassLoader())
                .setContextPath("/").setDeploymentName("hosted").addErrorPage(Servlets.errorPage(app.errorPage()))
                .addServletContainerInitializer(new ServletContainerInitializerInfo(
                        initializer.getClass(), new ImmediateInstanceFactory<>(initializer), null));
        DeploymentManager deployment = Servlets.newContainer().addDeployment(info);
        deployment.deploy();
        Undertow server = Undertow.builder().addHttpListener(0, Client.HOST, deployment.start()).build();
        server.start();
        return app.round(new Client(((InetSocketAddress) server.getListenerInfo().get(0).getAddress()).getPort()));
    }

    @SuppressWarnings("serial")
    static final class Lone extends HttpServlet {
        @Override
        protected void service(HttpServletRequest request, HttpServletResponse response) {
            Database.query();
        }
    }

    /** Calls a servlet as a container does that jprof does not know. */
    static Frameworks.Round unknown() {
        ServletRequest request = untouchable(HttpServletRequest.class);
        ServletResponse response = untouchable(HttpServletResponse.class);
        return () -> {
            new Lone().service(request, response);
            Client.count("HTTP Containers$Lone", 1);
        };
    }

    private static <T> T untouchable(Class<T> type) {
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, all) -> {
            throw new AssertionError("something has called " + method);
        }));
    }

    static Frameworks.Round jdk() throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(Client.HOST, 0), 0);
        HttpContext context = server.createContext("/jdk", exchange -> {
            Database.query();
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        context.getFilters().add(new Filter() {
            @Override
            public void doFilter(HttpExchange exchange, Chain chain) throws IOException {
                Database.query();
                chain.doFilter(exchange);
            }

            @Override
            public String description() {
                return "query";
            }
        });
        server.setExecutor(Executors.newSingleThreadExecutor());
        server.start();
        Client client = new Client(server.getAddress().getPort());
        return () -> client.call("/jdk/#", 200, "GET /jdk/*", 2);
    }
}
