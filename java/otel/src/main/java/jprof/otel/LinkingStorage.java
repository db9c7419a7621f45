package jprof.otel;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.SpanId;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.ContextStorage;
import io.opentelemetry.context.Scope;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.logging.Logger;

/** Wraps OpenTelemetry's storage of the current context, and tells the agent of each change. */
final class LinkingStorage implements ContextStorage {
    private static final Class<?> VIRTUAL_THREAD = virtualThreadClass();
    private static final AtomicBoolean WAS_OFFERED = new AtomicBoolean();
    private static final AtomicBoolean HAS_WARNED = new AtomicBoolean();
    private static volatile boolean isInstalled;
    private static volatile boolean followsProfileIds;

    private final ContextStorage wrapped;

    private LinkingStorage(ContextStorage wrapped) {
        this.wrapped = wrapped;
        isInstalled = true;
    }

    /** OpenTelemetry applies its wrappers at the first use of a context, and silently ignores later ones. */
    static void install() {
        if (!WAS_OFFERED.getAndSet(true)) {
            ContextStorage.addWrapper(LinkingStorage::new);
        }
    }

    /** Whether {@link #install} was in time. If it was not, this warns once. */
    static boolean checkInstalled() {
        ContextStorage.get();
        if (!isInstalled && !HAS_WARNED.getAndSet(true)) {
            Logger.getLogger("jprof.otel").warning("samples get no trace ids, because a Context was used before "
                    + "JprofSpanProcessor was created; call JprofSpanProcessor.create() at the start of main");
        }
        return isInstalled;
    }

    /** Has samples take their span's id from {@link JprofSpanProcessor#PROFILE_ID}. */
    static void followProfileIds() {
        followsProfileIds = true;
    }

    @Override
    public Scope attach(Context context) {
        long recording = Agent.recording;
        if (recording == 0 || context == null) {
            return wrapped.attach(context);
        }
        Link scope = new Link(wrapped.attach(context), recording);
        scope.token = link(virtualId(), Span.fromContext(context));
        return scope;
    }

    /** A trace that is not sampled is stored nowhere, so its ids only hide the outer ones. */
    private static long link(long thread, Span span) {
        SpanContext ids = span.getSpanContext();
        if (!ids.isValid() || !ids.isSampled()) {
            return Agent.link(thread, 0, 0, 0);
        }
        String profileId = followsProfileIds ? JprofSpanProcessor.profileId(span) : null;
        String traceId = ids.getTraceId();
        String spanId = SpanId.isValid(profileId) ? profileId : ids.getSpanId();
        return Agent.link(thread, parse(traceId, 0), parse(traceId, 16), parse(spanId, 0));
    }

    /** Reads 16 hexadecimal digits. */
    private static long parse(String digits, int first) {
        long number = 0;
        for (int at = first; at < first + 16; at++) {
            int digit = digits.charAt(at);
            number = number << 4 | (digit & 15) + 9 * (digit >> 6);
        }
        return number;
    }

    @Override
    public Context current() {
        return wrapped.current();
    }

    @Override
    public Context root() {
        return wrapped.root();
    }

    /** The current thread's id if it is virtual, and else 0. */
    private static long virtualId() {
        Thread thread = Thread.currentThread();
        return thread.getClass() == VIRTUAL_THREAD ? thread.getId() : 0;
    }

    private static Class<?> virtualThreadClass() {
        try {
            return Class.forName("java.lang.VirtualThread", false, LinkingStorage.class.getClassLoader());
        } catch (ClassNotFoundException absent) {
            return null;
        }
    }

    /** The scope of one current context. */
    private static final class Link implements Scope {
        private final Scope wrapped;
        private final long recording;
        long token;

        Link(Scope wrapped, long recording) {
            this.wrapped = wrapped;
            this.recording = recording;
        }

        @Override
        public void close() {
            if (token != 0 && recording == Agent.recording) {
                Agent.exit(virtualId(), token);
                token = 0;
            }
            wrapped.close();
        }
    }
}
