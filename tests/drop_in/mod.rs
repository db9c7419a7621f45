//! What async-profiler's users and clients expect.

mod clients;
mod command_line;
mod gates;
mod jfr_files;
mod natives;
mod outputs;
mod probes;
mod resume;
mod spans;
