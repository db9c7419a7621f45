package com.example.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;

/** Directs the clients of {@code jvm-tests/Traffic.java}, which lives as long as this connection. */
final class Clients {
    private final Socket traffic;
    private final BufferedReader answers;
    private final String server;

    Clients(int trafficPort, int serverPort) throws IOException {
        traffic = new Socket("127.0.0.1", trafficPort);
        answers = new BufferedReader(new InputStreamReader(traffic.getInputStream(), UTF_8));
        server = "http://127.0.0.1:" + serverPort;
    }

    /** The request is a path, text that each answer must hold, and for a POST its JSON. */
    void add(int count, int warmUps, int pauseMillis, String... request) throws IOException {
        for (int i = 0; i < count; i++) {
            send("client\t" + warmUps + "\t" + pauseMillis + "\t" + server + String.join("\t", request));
        }
    }

    /** Sends a word such as {@code warm}, and waits for the answer. */
    synchronized String ask(String question) throws IOException {
        send(question);
        String answer = answers.readLine();
        if (answer == null) {
            throw new EOFException("a client failed; see the output of Traffic");
        }
        return answer;
    }

    private void send(String line) throws IOException {
        traffic.getOutputStream().write((line + "\n").getBytes(UTF_8));
    }
}
