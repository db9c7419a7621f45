package com.example.gateway.http;

import com.example.gateway.backend.Backend;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** An asynchronous client of the service that issues tokens. */
final class Tokens {
    private static final int ISSUE_MILLIS = 25;

    private final Backend backend;
    private final Executor callers;

    Tokens(Backend backend, Executor callers) {
        this.backend = backend;
        this.callers = callers;
    }

    /** The planted fault: the call is on another thread, but the event loop waits for it. */
    String signIn() {
        return "token " + issue().join();
    }

    private CompletableFuture<String> issue() {
        return CompletableFuture.supplyAsync(() -> backend.call(ISSUE_MILLIS), callers);
    }
}
