//! The events that async-profiler understands differently from jprof.

/// The functions whose calls it weighs by a size, and the argument that has it.
const WEIGHED: [(&str, u8); 9] = [
    ("malloc", 1),
    ("mmap", 2),
    ("munmap", 2),
    ("read", 3),
    ("write", 3),
    ("send", 3),
    ("recv", 3),
    ("sendto", 3),
    ("recvfrom", 3),
];

/// jprof's name for an event. `A::b` is never a Java method there.
pub(super) fn translate(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_*~".contains(c) || c == ':');
    match WEIGHED.iter().find(|(function, _)| *function == name) {
        Some((_, argument)) => format!("{name}{{{argument}}}"),
        None if is_plain && name.contains("::") && !name.replace("::", "").contains(':') => {
            format!("{name}:x")
        }
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_weighed_and_a_scope_means_native_code() {
        let names =
            ["mmap", "mmap{1}", "os::malloc", "mem:A::b", "A::b:w", "a.B::c", "cpu"].map(super::translate);
        assert_eq!(names, ["mmap{2}", "mmap{1}", "os::malloc:x", "mem:A::b", "A::b:w", "a.B::c", "cpu"]);
    }
}
