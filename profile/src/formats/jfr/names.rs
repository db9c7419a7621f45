//! How JFR spells classes, descriptors and thread states.

use crate::formats::descriptor::PRIMITIVES;
pub use crate::formats::descriptor::is_descriptor;
use crate::model::ThreadState;

/// The descriptor of a function that has none; every JFR reader accepts it from async-profiler.
pub const NO_DESCRIPTOR: &str = "()L;";
/// The state by which async-profiler's converter tells CPU samples from wall samples.
pub const CPU_STATE: &str = "STATE_DEFAULT";

/// `byte[]` as `[B`.
pub fn internal_class_name(readable: &str) -> String {
    let element = readable.trim_end_matches("[]");
    let brackets = "[".repeat((readable.len() - element.len()) / 2);
    match PRIMITIVES.iter().find(|(_, name)| *name == element) {
        _ if brackets.is_empty() => readable.to_owned(),
        Some((code, _)) => brackets + code,
        None => format!("{brackets}L{element};"),
    }
}

/// `[B` as `byte[]`.
pub fn readable_class_name(internal: &str) -> String {
    let element = internal.trim_start_matches('[');
    let primitive = PRIMITIVES.iter().find(|(code, _)| *code == element).map(|(_, name)| *name);
    match primitive.or_else(|| element.strip_prefix('L')?.strip_suffix(';')) {
        Some(name) if element.len() < internal.len() => {
            name.to_owned() + &"[]".repeat(internal.len() - element.len())
        }
        _ => internal.to_owned(),
    }
}

/// The package of a class that is no array. The address after a hidden class's name is not part of it.
pub fn package_of(class: &str) -> Option<&str> {
    let mut slashes = class.rmatch_indices('/').map(|(at, _)| at).filter(|_| !class.starts_with('['));
    slashes
        .find(|&at| !class[at + 1..].starts_with(|next: char| next.is_ascii_digit()))
        .map(|at| &class[..at])
}

/// The file in which javac expects a class. JFR has no field for the real one.
pub fn usual_source_file(class: &str) -> String {
    let simple = class.split('$').next().and_then(|outer| outer.rsplit('/').next());
    simple.filter(|name| !name.is_empty()).map(|name| format!("{name}.java")).unwrap_or_default()
}

/// The JDK's name for a state, or one in its style where it has none.
pub fn state_name(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Running => "STATE_RUNNABLE",
        ThreadState::Lock => "STATE_BLOCKED_ON_MONITOR_ENTER",
        ThreadState::Io => "STATE_IN_IO",
        ThreadState::Sleep => "STATE_SLEEPING",
        ThreadState::Wait => "STATE_PARKED",
        ThreadState::Idle => "STATE_IDLE",
        ThreadState::Runnable => "STATE_IN_RUN_QUEUE",
        // Releases without these two states read any name that begins so as `wait`.
        ThreadState::Gc => "STATE_PARKED_FOR_GC",
        ThreadState::Safepoint => "STATE_PARKED_AT_SAFEPOINT",
    }
}

/// The state that jprof, the JDK or async-profiler means by a name.
pub fn state_named(name: &str) -> ThreadState {
    let waits = name.starts_with("STATE_PARKED") || name.starts_with("STATE_IN_OBJECT_WAIT");
    let named = ThreadState::ALL.into_iter().find(|&state| state_name(state) == name);
    named.unwrap_or(if waits { ThreadState::Wait } else { ThreadState::Running })
}

/// Whether a thread that parks on an object of this class waits for a lock.
pub fn is_concurrent_lock(class: &str) -> bool {
    class.starts_with("java/util/concurrent/locks/") && !class.ends_with("$ConditionObject")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn array_classes_translate_both_ways() {
        for (readable, internal) in [("byte[]", "[B"), ("a/B[][]", "[[La/B;"), ("B", "B"), ("a/B", "a/B")] {
            assert_eq!(internal_class_name(readable), internal);
            assert_eq!(readable_class_name(internal), readable);
        }
    }

    #[test]
    fn a_parameter_list_is_no_descriptor() {
        assert!(is_descriptor("([[ILa/B;J)[La/C;") && is_descriptor("()V"));
        for text in ["", "()", "(Label*, int)", "(La/B)V", "(I) const", NO_DESCRIPTOR] {
            assert!(!is_descriptor(text), "{text}");
        }
    }
}
