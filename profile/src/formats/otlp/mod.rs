//! OpenTelemetry's profiles. jprof only writes them.

mod message;
mod write;

pub use write::{SERVICE_NAME, encode, rejection, service_name, write};
