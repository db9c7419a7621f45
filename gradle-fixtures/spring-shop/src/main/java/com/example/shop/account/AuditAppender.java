package com.example.shop.account;

import static java.nio.charset.StandardCharsets.US_ASCII;

import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.io.IOException;
import java.net.Socket;

/** Sends each line of the audit log to a collector on loopback. */
final class AuditAppender extends AppenderBase<ILoggingEvent> {
    /** The planted fault: Logback calls this under the appender's monitor, and the collector takes 15 ms. */
    @Override
    protected void append(ILoggingEvent event) {
        try (Socket collector = new Socket("127.0.0.1", Integer.parseInt(System.getenv("TRAFFIC_PORT")))) {
            collector.getOutputStream().write("delay\t15\n".getBytes(US_ASCII));
            collector.getInputStream().readNBytes(3);
        } catch (IOException error) {
            addError("cannot send " + event, error);
        }
    }
}
