import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/**
 * A quiet chat server with a thread for each connection, in which there is nothing to change.
 *
 * <p>Usage: {@code java ChatRelay SECONDS}. Its threads wait in {@code read}, {@code accept} and {@code wait}, while
 * the main thread has its twelve users write twenty lines a second.
 */
public final class ChatRelay {
    private final Deque<String> inbox = new ArrayDeque<>();
    private final String[] history = new String[200];

    public static void main(String[] args) throws Exception {
        ChatRelay relay = new ChatRelay();
        ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        daemon("listener", () -> relay.listen(server));
        daemon("historian", relay::keepHistory);
        List<DataOutputStream> users = new ArrayList<>();
        for (int i = 0; i < 12; i++) {
            Socket user = new Socket(server.getInetAddress(), server.getLocalPort());
            users.add(new DataOutputStream(user.getOutputStream()));
        }
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        for (int line = 0; System.currentTimeMillis() < end; line++) {
            users.get(line % users.size()).writeUTF("hello " + line);
            Thread.sleep(50);
        }
    }

    private void listen(ServerSocket server) {
        try {
            while (true) {
                DataInputStream user = new DataInputStream(server.accept().getInputStream());
                daemon("connection", () -> receive(user));
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void receive(DataInputStream user) {
        try {
            while (true) post(user.readUTF());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private synchronized void post(String line) {
        inbox.add(line);
        notifyAll();
    }

    private synchronized void keepHistory() {
        try {
            for (int slot = 0; ; slot = (slot + 1) % history.length) {
                while (inbox.isEmpty()) wait();
                history[slot] = inbox.remove();
            }
        } catch (InterruptedException stop) {
            Thread.currentThread().interrupt();
        }
    }

    private static void daemon(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
    }
}
