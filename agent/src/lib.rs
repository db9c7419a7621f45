//! The library that jprof loads into a JVM.
//!
//! Data flows one way: engine → walker → ring → collector → records, to the launcher or to files.

mod activity;
mod allocator;
mod api;
mod arch;
mod asprof;
mod collector;
mod console;
mod control;
mod copies;
mod dispositions;
mod engine;
mod entry;
mod exiting;
mod failure;
mod frameworks;
mod gates;
mod handler_memory;
mod headroom;
mod imports;
mod instrument;
mod internal_threads;
mod jvm;
mod libraries;
mod native_names;
#[cfg(not(test))]
mod portability;
mod procfs;
mod recompile;
mod recording;
mod resident;
mod scheduling;
mod spans;
mod sync;
mod tasks;
mod thread_registry;
mod threads;
mod watcher;
mod write_trap;
