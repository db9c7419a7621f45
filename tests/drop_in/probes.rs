//! Breakpoints, kprobes, uprobes and raw PMU events.
