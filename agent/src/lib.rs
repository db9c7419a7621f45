//! The library that jprof loads into a JVM.
