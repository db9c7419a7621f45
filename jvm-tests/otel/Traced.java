import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.Scope;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import java.lang.management.ManagementFactory;
import jprof.Jprof;
import jprof.otel.JprofSpanProcessor;

/**
 * Works in a root span, in its child, in that child on another thread, and in no span. It prints {@code ROOT} and
 * {@code CHILD} with their trace's id and their own, and then each span as the SDK describes it.
 *
 * <p>The argument says where the tracer comes from: {@code manual}, {@code automatic}, or OpenTelemetry's {@code agent}.
 * {@code late} is as {@code manual}, after a context has been used.
 */
@SuppressWarnings("try")
public final class Traced {
    static volatile long sink;

    public static void main(String[] args) throws Exception {
        Tracer tracer = tracer(args[0]);
        Span root = tracer.spanBuilder("root").startSpan();
        try (jprof.Scope request = Jprof.request("GET /cart"); jprof.Scope label = Jprof.label("user-tier", "<gold>");
                Scope inRoot = root.makeCurrent()) {
            Span child = tracer.spanBuilder("child").startSpan();
            try (Scope inChild = child.makeCurrent()) {
                inChild();
                Thread thread = new Thread(Context.current().wrap((Runnable) Traced::onOtherThread));
                thread.start();
                thread.join();
                try (Scope outside = Context.root().makeCurrent()) {
                    inNoSpan();
                }
            }
            inRoot();
            print("ROOT", root);
            print("CHILD", child);
        }
    }

    private static Tracer tracer(String source) {
        switch (source) {
            case "automatic": return AutoConfiguredOpenTelemetrySdk.initialize().getOpenTelemetrySdk().getTracer("t");
            case "agent": return GlobalOpenTelemetry.getTracer("t");
            default:
                if (source.equals("late")) Context.current();
                return SdkTracerProvider.builder().addSpanProcessor(JprofSpanProcessor.create()).build().get("t");
        }
    }

    private static void print(String name, Span span) {
        System.out.println(name + " " + span.getSpanContext().getTraceId() + " " + span.getSpanContext().getSpanId());
        System.out.println(name + "_SPAN " + span);
    }

    private static void burn() {
        long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + 50_000_000;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < end) {
            for (int count = 0; count < 10_000; count++) sink++;
        }
    }

    private static void inRoot() { burn(); }
    private static void inChild() { burn(); }
    private static void onOtherThread() { burn(); }
    private static void inNoSpan() { burn(); }
}
