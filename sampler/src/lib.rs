//! All that runs in a signal handler: no allocation, lock, thread-local, JNI or JVMTI.

#![cfg_attr(
    not(test),
    deny(
        clippy::indexing_slicing,
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::arithmetic_side_effects
    )
)]

pub mod capture;
pub mod clock;
pub mod context;
pub mod fault;
pub mod handler;
pub mod java_thread;
pub mod mailbox;
pub mod native_threads;
pub mod pacing;
pub mod perf_ring;
pub mod random;
pub mod record;
pub mod ring;
pub mod sample_header;
pub mod sampler;
pub mod stacks;
pub mod system_call;
pub mod thread_timer;

/// The most frames that a stack can have.
pub const MAX_DEPTH: usize = 16_384;
