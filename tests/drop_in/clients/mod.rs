//! async-profiler's clients, against its library and jprof's. The same checks hold for both.

mod java_api;
mod jmh;
mod library;
mod readers;
mod real_clients;
mod refusals;
mod sequences;
mod session;
mod text;
