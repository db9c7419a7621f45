//! async-profiler's file names, as patterns that jprof expands in the same way.

/// Escapes what async-profiler leaves as it is, and jprof would refuse: any other `%x`, and a variable that is not set.
pub fn translate(name: &str) -> String {
    // To async-profiler this is a file like any other.
    if name == "-" {
        return "./-".into();
    }
    let (mut pattern, mut rest) = (String::new(), name);
    while let Some((before, after)) = rest.split_once('%') {
        let variable = after.strip_prefix('{').and_then(|it| it.split_once('}')).map(|(name, _)| name);
        let is_set = variable.is_some_and(|name| !name.is_empty() && std::env::var_os(name).is_some());
        let is_known = is_set || after.starts_with(['p', 't', 'n']);
        pattern.extend([before, if is_known { "%" } else { "%%" }]);
        rest = after.strip_prefix('%').unwrap_or(after);
    }
    pattern + rest
}
