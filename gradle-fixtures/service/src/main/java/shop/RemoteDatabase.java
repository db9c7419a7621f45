package shop;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.sql.SQLException;
import org.h2.tools.Server;

/** An H2 server in a process of its own, a millisecond away in each direction. It ends with its parent. */
final class RemoteDatabase {
    private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

    private RemoteDatabase() {}

    /** Returns the JDBC URL. */
    static String start() throws IOException {
        Process child = new ProcessBuilder(System.getProperty("java.home") + "/bin/java", "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC", "-Dh2.bindAddress=127.0.0.1", "-cp", System.getProperty("java.class.path"),
                RemoteDatabase.class.getName()).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        return "jdbc:h2:tcp://127.0.0.1:" + new DataInputStream(child.getInputStream()).readInt() + "/mem:billing";
    }

    public static void main(String[] args) throws IOException, SQLException {
        int port = Server.createTcpServer("-tcpPort", "0", "-ifNotExists").start().getPort();
        ServerSocket relay = new ServerSocket(0, 10, LOOPBACK);
        DataOutputStream parent = new DataOutputStream(System.out);
        parent.writeInt(relay.getLocalPort());
        parent.flush();
        spawn(System.in::read);
        while (true) {
            Socket client = relay.accept();
            Socket database = new Socket(LOOPBACK, port);
            spawn(() -> forward(client, database));
            spawn(() -> forward(database, client));
        }
    }

    private static void forward(Socket from, Socket to) throws IOException, InterruptedException {
        to.setTcpNoDelay(true);
        byte[] packet = new byte[8192];
        for (int length; (length = from.getInputStream().read(packet)) > 0; ) {
            Thread.sleep(1);
            to.getOutputStream().write(packet, 0, length);
        }
    }

    /** The end of any task means that the parent has gone. */
    private static void spawn(Task task) {
        new Thread(() -> {
            try {
                task.run();
            } catch (IOException | InterruptedException reset) {
                // A killed parent resets its connections.
            }
            System.exit(0);
        }).start();
    }

    private interface Task {
        void run() throws IOException, InterruptedException;
    }
}
