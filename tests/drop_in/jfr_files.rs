//! JFR files in chunks, in place, and with the JVM's own events.
