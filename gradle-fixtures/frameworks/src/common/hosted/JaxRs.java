package hosted;

import java.io.IOException;
import java.net.URI;
import java.util.Collections;
import java.util.Set;
import javax.servlet.ServletContext;
import javax.servlet.ServletRegistration;
import javax.ws.rs.GET;
import javax.ws.rs.Path;
import javax.ws.rs.core.Application;
import org.glassfish.jersey.internal.MapPropertiesDelegate;
import org.glassfish.jersey.server.ApplicationHandler;
import org.glassfish.jersey.server.ContainerRequest;
import org.glassfish.jersey.server.ResourceConfig;
import org.glassfish.jersey.servlet.ServletContainer;
import org.jboss.resteasy.plugins.server.servlet.HttpServletDispatcher;

/** The same resources on Jersey and on RESTEasy. */
public final class JaxRs {
    private JaxRs() {}

    /** The methods. */
    public static class Shelf {
        @GET
        @Path("/items/{item}")
        public String item() {
            return Database.query();
        }

        @Path("shelves/{shelf}")
        public Shelf inner() {
            return new Shelf();
        }
    }

    /** Jersey's root. */
    @Path("jersey/")
    public static class OnJersey extends Shelf {}

    /** RESTEasy's root. */
    @Path("/resteasy")
    public static class OnResteasy extends Shelf {}

    /** RESTEasy makes it by name. */
    public static class Resteasy extends Application {
        @Override
        public Set<Class<?>> getClasses() {
            return Collections.singleton(OnResteasy.class);
        }
    }

    private static ResourceConfig jersey() {
        return new ResourceConfig(OnJersey.class).property("jersey.config.server.wadl.disableWadl", true);
    }

    static void installJersey(ServletContext context) {
        WebApp.add(context, new ServletContainer(jersey()), "/rest/*");
    }

    static void callJersey(Client client) throws IOException {
        client.call("/rest/jersey/items/#", 200, "GET /jersey/items/{item}", 2);
        client.call("/rest/jersey/shelves/#/items/#", 200, "GET /jersey/shelves/{shelf}/items/{item}", 2);
    }

    static void installResteasy(ServletContext context) {
        ServletRegistration servlet = WebApp.add(context, new HttpServletDispatcher(), "/rest/*");
        servlet.setInitParameter("javax.ws.rs.Application", Resteasy.class.getName());
        servlet.setInitParameter("resteasy.servlet.mapping.prefix", "/rest");
    }

    static void callResteasy(Client client) throws IOException {
        client.call("/rest/resteasy/items/#", 200, "GET /resteasy/items/{item}", 2);
        client.call("/rest/resteasy/shelves/#/items/#", 200, "GET /resteasy/shelves/{shelf}/*", 2);
    }

    /** Calls Jersey as a server does that jprof does not know. */
    static Frameworks.Round withoutServlets() {
        ResourceConfig configuration = jersey();
        ApplicationHandler handler = new ApplicationHandler(configuration);
        return () -> {
            ContainerRequest request = new ContainerRequest(URI.create("/"), URI.create("/jersey/items/secret"),
                    "HEAD", null, new MapPropertiesDelegate(), configuration);
            if (handler.apply(request).get().getStatus() != 200) {
                throw new IOException("Jersey failed");
            }
            Client.count("HEAD /jersey/items/{item}", 1);
        };
    }
}
