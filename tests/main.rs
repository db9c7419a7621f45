//! End-to-end tests: the built binary against real JVMs.
