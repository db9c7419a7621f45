package hosted;

import java.net.InetSocketAddress;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import javax.servlet.ServletContextEvent;
import javax.servlet.ServletContextListener;
import org.eclipse.jetty.ee10.servlet.ErrorPageErrorHandler;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.Callback;

/** Starts Jetty 12: once with servlets and Jersey, and once with handlers of its own kind. */
final class Jetty {
    private static final Executor LATER = Executors.newSingleThreadExecutor();

    private Jetty() {}

    static final class Declining extends Handler.Abstract {
        @Override
        public boolean handle(Request request, Response response, Callback callback) {
            return false;
        }
    }

    static final class Answering extends Handler.Abstract {
        @Override
        public boolean handle(Request request, Response response, Callback callback) {
            CompletableFuture.runAsync(Database::queryLater, LATER).thenRun(callback::succeeded);
            return true;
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
        Client client = serve(new Handler.Sequence(new Declining(), new Answering()));
        return () -> client.call("/#", 200, "GET Jetty$Answering", 1);
    }

    private static Client serve(Handler handler) throws Exception {
        Server server = new Server(new InetSocketAddress(Client.HOST, 0));
        server.setHandler(handler);
        server.start();
        return new Client(((ServerConnector) server.getConnectors()[0]).getLocalPort());
    }
}
