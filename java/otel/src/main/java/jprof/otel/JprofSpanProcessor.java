package jprof.otel;

import io.opentelemetry.api.common.AttributeKey;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.context.Context;
import io.opentelemetry.sdk.trace.ReadWriteSpan;
import io.opentelemetry.sdk.trace.ReadableSpan;
import io.opentelemetry.sdk.trace.SpanProcessor;

/**
 * Joins jprof's samples to OpenTelemetry's traces: a sample gets the ids of the span that is current on its thread,
 * and a span gets the attribute by which Grafana finds those samples. Without a recording it does neither.
 *
 * <pre>{@code
 * SdkTracerProvider.builder().addSpanProcessor(JprofSpanProcessor.create())
 * }</pre>
 *
 * <p>Create it before anything uses a {@link Context}, since OpenTelemetry lets nobody watch contexts after that.
 */
public final class JprofSpanProcessor implements SpanProcessor {
    /** The {@code span_id} of a span's samples. */
    static final AttributeKey<String> PROFILE_ID = AttributeKey.stringKey("pyroscope.profile.id");

    private final boolean isForRootSpans;

    private JprofSpanProcessor(boolean isForRootSpans) {
        this.isForRootSpans = isForRootSpans;
        LinkingStorage.install();
    }

    /** Samples get the current span's own id. */
    public static SpanProcessor create() {
        return new JprofSpanProcessor(false);
    }

    /** Samples get the id of the current span's outermost ancestor in this JVM, whose profile then has them all. */
    public static SpanProcessor createForRootSpans() {
        LinkingStorage.followProfileIds();
        return new JprofSpanProcessor(true);
    }

    /** The attribute of a span of the SDK, or null. */
    static String profileId(Span span) {
        return span instanceof ReadableSpan ? ((ReadableSpan) span).getAttribute(PROFILE_ID) : null;
    }

    @Override
    public void onStart(Context parent, ReadWriteSpan span) {
        if (Agent.recording != 0 && LinkingStorage.checkInstalled()) {
            String inherited = isForRootSpans ? profileId(Span.fromContext(parent)) : null;
            span.setAttribute(PROFILE_ID, inherited != null ? inherited : span.getSpanContext().getSpanId());
        }
    }

    @Override
    public boolean isStartRequired() {
        return true;
    }

    @Override
    public void onEnd(ReadableSpan span) {}

    @Override
    public boolean isEndRequired() {
        return false;
    }
}
