package hosted;

import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.logging.LogManager;

/**
 * Hosts every framework that {@code --requests} knows, and calls each of them over loopback.
 *
 * <p>Usage: {@code java hosted.Frameworks [KAFKA_BROKER]}. It prints {@code READY}. Each line of its input is a number of
 * rounds. It then prints {@code COUNT}, with tabs between an endpoint, its requests and their queries, and at last
 * {@code DONE}. A wrong answer ends it with status 1.
 */
public final class Frameworks {
    /** One request of each kind that a server has. */
    interface Round {
        void run() throws Exception;
    }

    private Frameworks() {}

    public static void main(String[] args) {
        LogManager.getLogManager().reset();
        System.setProperty("org.eclipse.jetty.LEVEL", "OFF");
        System.setProperty("org.eclipse.jetty.util.log.announce", "false");
        System.setProperty("sun.net.httpserver.nodelay", "true");
        try {
            List<Round> servers = new ArrayList<>();
            servers.add(Containers.tomcat());
            servers.add(Containers.undertow());
            servers.add(Jetty.servlets());
            servers.add(Jetty.handlers());
            servers.add(Containers.jdk());
            servers.add(Containers.unknown());
            servers.add(JaxRs.withoutServlets());
            servers.add(WebFlux.start());
            servers.add(Grpc.start());
            servers.add(args.length == 0 ? Kafka.mock() : Kafka.real(args[0]));
            servers.add(Database::useEachMethod);
            run(servers, 1);
            Client.COUNTS.clear();
            System.out.println("READY");
            Scanner input = new Scanner(System.in);
            while (input.hasNextInt()) {
                run(servers, input.nextInt());
                Redeployed.deployAndDrop();
                Client.COUNTS.forEach((name, n) -> System.out.println("COUNT\t" + name + "\t" + n[0] + "\t" + n[1]));
                Client.COUNTS.clear();
                System.out.println("DONE");
            }
            System.exit(0);
        } catch (Throwable error) {
            error.printStackTrace();
            System.exit(1);
        }
    }

    private static void run(List<Round> servers, int rounds) throws Exception {
        for (int round = 0; round < rounds; round++) {
            for (Round server : servers) {
                server.run();
            }
        }
    }
}
