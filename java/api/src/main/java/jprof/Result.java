package jprof;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** What came of loading the agent, or of starting, dumping or stopping a recording. */
public final class Result {
    static final Result SUCCESS = new Result(true, "", Collections.<String>emptyList());

    private final boolean isOk;
    private final String message;
    private final List<String> files;

    private Result(boolean isOk, String message, List<String> files) {
        this.isOk = isOk;
        this.message = message;
        this.files = files;
    }

    static Result failure(String message) {
        return new Result(false, message, Collections.<String>emptyList());
    }

    /** Reads the answer of {@link Agent#control}. */
    static Result parse(String answer) {
        if (answer == null) {
            return failure("jprof had an internal error, which is on the JVM's standard error; please report it");
        }
        List<String> parts = Arrays.asList(answer.substring(1).split("\0", -1));
        List<String> files = Collections.unmodifiableList(parts.subList(1, parts.size()));
        return new Result(answer.charAt(0) == '+', parts.get(0), files);
    }

    /** Whether it was done. */
    public boolean isOk() {
        return isOk;
    }

    /** Why it was not done; or else what the recording has lost, which is usually nothing. */
    public String message() {
        return message;
    }

    /** The names of the files that were written. */
    public List<String> files() {
        return files;
    }

    /**
     * Gives this result if it was done.
     *
     * @throws IllegalStateException with the message, if it was not
     */
    public Result orThrow() {
        if (!isOk) {
            throw new IllegalStateException(message);
        }
        return this;
    }

    @Override
    public String toString() {
        String written = files.isEmpty() ? "" : ", wrote " + String.join(", ", files);
        return (isOk ? "ok" : "failed") + written + (message.isEmpty() ? "" : ": " + message);
    }
}
