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

mod arch;
mod caches;
mod hotspot;
mod memory;
mod native;
#[cfg(test)]
mod testing;
mod trace;
mod walker;

pub use arch::{Registers, dispatch_stub_name};
pub use caches::Caches;
pub use hotspot::{
    Blob, Callees, ClassWord, FrameRoots, JavaFrames, LargeObjects, LayoutError, MonitorOwner, Monitors,
    MountedThreads, ObjectClasses, OopMaps, ParkBlockers, References, RootSets, Shape, Shapes, Slots, Space,
    Spaces, StubCodeDescs, Tables, ThreadNames, ThreadStatuses, Vm, instruction_length, is_call,
};
pub use memory::{Address, Memory, Span};
pub use native::{Object, Objects};
pub use trace::{Break, Compilation, Definition, Definitions, End, Frame, Id, Trace};
pub use walker::{Opinion, Output, Process, Request, walk};
