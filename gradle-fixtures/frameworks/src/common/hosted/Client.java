package hosted;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.Socket;
import java.net.URI;
import java.util.Map;
import java.util.TreeMap;

/** Calls one HTTP server, and keeps the program's own counts. In a path, {@code #} stands for a new value each time. */
final class Client {
    static final String HOST = "127.0.0.1";
    /** The requests and the queries of each endpoint. */
    static final Map<String, long[]> COUNTS = new TreeMap<>();

    private static int values;
    private final int port;

    Client(int port) {
        this.port = port;
    }

    static void count(String endpoint, int queries) {
        long[] counts = COUNTS.computeIfAbsent(endpoint, name -> new long[2]);
        counts[0]++;
        counts[1] += queries;
    }

    /** Sends the endpoint's method on a connection that is kept alive. */
    void call(String path, int status, String endpoint, int queries) throws IOException {
        URI uri = URI.create("http://" + HOST + ":" + port + path.replace("#", "secret" + values++));
        HttpURLConnection http = (HttpURLConnection) uri.toURL().openConnection(Proxy.NO_PROXY);
        http.setRequestProperty("Accept", "*/*");
        if (endpoint.startsWith("POST")) {
            http.setDoOutput(true);
            http.setRequestProperty("Content-Type", "text/plain");
            http.getOutputStream().write("body".getBytes(UTF_8));
        }
        if (http.getResponseCode() != status) {
            throw new IOException(uri + " gave " + http.getResponseCode());
        }
        try (InputStream body = status < 400 ? http.getInputStream() : http.getErrorStream()) {
            while (body != null && body.read() >= 0) {
                continue;
            }
        }
        count(endpoint, queries);
    }

    /** Sends a method that has never been seen. */
    void callWithNewMethod(String path, String endpoint, int queries) throws IOException {
        try (Socket socket = new Socket(HOST, port)) {
            String head = "SECRET" + values++ + " " + path + " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
            socket.getOutputStream().write(head.getBytes(UTF_8));
            BufferedReader answer = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
            if (answer.lines().filter(line -> line.startsWith("HTTP/1.1 200")).count() != 1) {
                throw new IOException(head + " failed");
            }
        }
        count(endpoint, queries);
    }
}
