//! All that runs in a signal handler or in a hooked call: no allocation, lock, panic, thread-local, JNI or JVMTI.
//!
//! The agent maps the memory that handlers use, and lends it. `sampler/check/` holds the compiled code to these rules
//! in every build of the launcher; the lints here find most breaches earlier.

#![cfg_attr(not(test), no_std)]
// The check sees only the functions that are compiled, and a private one without a caller is not.
#![cfg_attr(not(test), deny(dead_code))]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::disallowed_methods,
        clippy::disallowed_types,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::infinite_loop,
        clippy::missing_spin_loop,
        clippy::panic,
        clippy::string_slice,
        clippy::todo,
        clippy::unimplemented,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod arch;
pub mod callback_detail;
pub mod capture;
pub mod clock;
pub mod context;
pub mod fault;
pub mod guard;
pub mod handler;
pub mod hook;
mod hooked_call;
mod in_flight;
pub mod java_thread;
pub mod mailbox;
pub mod native_lock;
pub mod native_memory;
pub mod native_threads;
pub mod pacing;
pub mod per_cpu;
pub mod perf_ring;
pub mod probe;
mod probe_signal;
pub mod random;
pub mod record;
pub mod ring;
pub mod sample_header;
pub mod sampler;
pub mod spans;
pub mod stacks;
pub mod system_call;
pub mod thread_choice;
pub mod thread_timer;
pub mod tick_clock;

/// The most frames that a stack can have.
pub const MAX_DEPTH: usize = 16_384;
