//! The command sequences of async-profiler's clients, against both libraries.
