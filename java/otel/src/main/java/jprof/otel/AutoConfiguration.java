package jprof.otel;

import io.opentelemetry.sdk.autoconfigure.spi.AutoConfigurationCustomizer;
import io.opentelemetry.sdk.autoconfigure.spi.AutoConfigurationCustomizerProvider;

/** Installs the bridge in an SDK that configures itself, as that of OpenTelemetry's Java agent does. */
public final class AutoConfiguration implements AutoConfigurationCustomizerProvider {
    /** For the service loader. */
    public AutoConfiguration() {}

    @Override
    public void customize(AutoConfigurationCustomizer customizer) {
        // The application's own customizers may use a context before the tracer's are called.
        LinkingStorage.install();
        customizer.addTracerProviderCustomizer((tracers, settings) -> tracers.addSpanProcessor(
                settings.getBoolean("otel.jprof.root.span.only", false)
                        ? JprofSpanProcessor.createForRootSpans()
                        : JprofSpanProcessor.create()));
    }
}
