//! Pyroscope's default limits. They bind OTLP too: Pyroscope may be behind a collector, which hides its refusals.

use std::time::Duration;

/// `ingestion-burst-size-mb` is 2 MiB of unpacked pprof and labels. A larger request is never let through.
pub const PROFILE_BYTES: usize = 1_900_000;
/// `max-profile-stacktrace-samples`.
pub const SAMPLES: usize = 16_000;
/// `max-profile-stacktrace-depth`. Past it the server cuts off the leaf, and tells nobody.
pub const STACK_DEPTH: usize = 1000;
/// Beside the service's name. `max-label-names-per-series` is 30, and counts the server's own and a sample's too.
pub const LABELS: usize = 20;
/// The room for those and a sample's own labels together. The server adds up to five, and a thread has up to three.
pub const LABELS_WITH_SAMPLES: usize = 22;
/// The values of one label of samples. Each makes a series, and `max-global-series-per-tenant` is 5,000.
pub const LABEL_VALUES: usize = 200;
/// The combinations of such values.
pub const LABEL_SETS: usize = 500;
/// `max-length-label-name`.
pub const LABEL_NAME_BYTES: usize = 1024;
/// `max-length-label-value`.
pub const LABEL_VALUE_BYTES: usize = 2048;
/// `reject-older-than`.
pub const AGE: Duration = Duration::from_secs(3600);
