package hosted;

import java.net.InetSocketAddress;
import javax.servlet.ServletContextEvent;
import javax.servlet.ServletContextListener;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.AbstractHandler;
import org.eclipse.jetty.server.handler.HandlerList;
import org.eclipse.jetty.servlet.ErrorPageErrorHandler;
import org.eclipse.jetty.servlet.ServletContextHandler;

/** Starts Jetty 9 to 11: once with servlets and Jersey, and once with handlers of its own kind. */
final class Jetty {
    private Jetty() {}

    static final class Declining extends AbstractHandler {
        @Override
        public void handle(String target, Request base, HttpServletRequest request, HttpServletResponse response) {}
    }

    static final class Answering extends AbstractHandler {
        @Override
        public void handle(String target, Request base, HttpServletRequest request, HttpServletResponse response) {
            Database.query();
            base.setHandled(true);
        }
    }

    static Frameworks.Round servlets() throws Exception {
        WebApp app = new WebApp("jetty");
        ServletContextHandler context = new ServletContextHandler();
        context.getServletHandler().setEnsureDefaultServlet(false);
        context.addEventListener(new ServletContextListener() {
            @Override
            public void contextInitialized(ServletContextEvent event) {
                app.install(event.getServletContext());
                JaxRs.installJersey(event.getServletContext());
            }
        });
        ErrorPageErrorHandler errors = new ErrorPageErrorHandler();
        errors.addErrorPage(400, 599, app.errorPage());
        context.setErrorHandler(errors);
        Client client = serve(context);
        return () -> {
            app.round(client).run();
            JaxRs.callJersey(client);
        };
    }

    static Frameworks.Round handlers() throws Exception {
        Client client = serve(new HandlerList(new Declining(), new Answering()));
        return () -> client.call("/#", 200, "GET Jetty$Answering", 1);
    }

    private static Client serve(Handler handler) throws Exception {
        Server server = new Server(new InetSocketAddress(Client.HOST, 0));
        server.setHandler(handler);
        server.start();
        return new Client(((ServerConnector) server.getConnectors()[0]).getLocalPort());
    }
}
