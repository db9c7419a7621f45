//! Stack walking over a [`Memory`], fit for a signal handler: no allocation, no lock, no panic.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::indexing_slicing,
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::arithmetic_side_effects,
        clippy::panic
    )
)]

mod memory;

pub use memory::{Address, Memory};
