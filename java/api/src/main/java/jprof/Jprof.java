package jprof;

import java.nio.file.Path;

/**
 * Marks spans and labels for jprof's samples, and starts and stops recordings from inside the JVM.
 *
 * <pre>{@code
 * try (Scope tenant = Jprof.label("tenant", name); Scope span = Jprof.span("checkout")) {
 *     ...
 * }
 * }</pre>
 *
 * <p>While nothing is recording, spans and labels do nothing and allocate nothing. Every method may be called on any
 * thread, and takes null.
 */
public final class Jprof {
    private static final int LONGEST_OPTIONS = 1 << 16;
    private static final String NO_AGENT = "jprof's agent is not in this JVM; start it with "
            + "-agentpath:$(jprof agent-path), or call Jprof.load";

    private Jprof() {}

    /** Begins a span on this thread. It is counted and timed by its name, so use few names. */
    public static Scope span(String name) {
        long recording = Agent.recording;
        return recording == 0 ? Scope.NONE : Scope.span(recording, false, name);
    }

    /** Begins a span that is a request, whose samples have the route as their label {@code endpoint}. */
    public static Scope request(String route) {
        long recording = Agent.recording;
        return recording == 0 ? Scope.NONE : Scope.span(recording, true, route);
    }

    /** Labels this thread's samples and spans. It hides an outer label of the same key. */
    public static Scope label(String key, String value) {
        long recording = Agent.recording;
        return recording == 0 ? Scope.NONE : Scope.label(recording, key, value);
    }

    /**
     * Gives this thread's samples the labels {@code trace_id} and {@code span_id}, from the two halves of a W3C
     * trace id and a span id. Zeros hide the outer ones.
     */
    public static Scope link(long traceIdHigh, long traceIdLow, long spanId) {
        long recording = Agent.recording;
        return recording == 0 ? Scope.NONE : Scope.link(recording, traceIdHigh, traceIdLow, spanId);
    }

    /** Whether a recording is running, whoever began it. This only reads a field. */
    public static boolean isRecording() {
        return Agent.recording != 0;
    }

    /** Whether the agent is in this JVM, so that {@link #start} can work. */
    public static boolean isAvailable() {
        if (!Agent.isBound) {
            try {
                Agent.bind();
            } catch (UnsatisfiedLinkError | RuntimeException absent) {
                return false;
            }
        }
        return Agent.isBound;
    }

    /** Loads the agent from the file that {@code jprof agent-path} names, unless it is in this JVM already. */
    public static Result load(Path library) {
        if (!isAvailable()) {
            if (library == null) {
                return Result.failure("give the path of the agent, which `jprof agent-path` prints");
            }
            try {
                System.load(library.toAbsolutePath().toString());
            } catch (UnsatisfiedLinkError | RuntimeException refusal) {
                // Another class loader may have loaded it meanwhile.
                if (!isAvailable()) {
                    return Result.failure("cannot load the agent: " + refusal.getMessage());
                }
            }
        }
        return isAvailable() ? Result.SUCCESS : Result.failure(library + " is not an agent that has this API");
    }

    /** Starts a recording with the agent's options, such as {@code "event=cpu,interval=5ms,file=cpu.html"}. */
    public static Result start(String options) {
        return control(Agent.START, options);
    }

    /** Writes the recording so far, and leaves it running. The options name the files: {@code "file=now.jfr"}. */
    public static Result dump(String options) {
        return control(Agent.DUMP, options);
    }

    /**
     * Ends the recording, and writes it to the files that it was started with. One without files is kept for
     * {@link #dump} until the next recording starts.
     */
    public static Result stop() {
        return stop(null);
    }

    /** Ends the recording, and also writes it as {@link #dump} does. If that fails, the agent keeps it. */
    public static Result stop(String options) {
        return control(Agent.STOP, options);
    }

    private static Result control(int verb, String options) {
        if (!isAvailable()) {
            return Result.failure(NO_AGENT);
        }
        if (options != null && options.length() > LONGEST_OPTIONS) {
            return Result.failure("the options have over " + LONGEST_OPTIONS + " characters");
        }
        return Result.parse(Agent.control(verb, options));
    }
}
