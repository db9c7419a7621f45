//! The one pattern syntax, for frames and threads alike.

/// A pattern for a whole name: `*` is any text, `?` any one character, and `.` and `/` match each other.
///
/// Brackets are plain characters, because names such as `byte[]` and `[truncated]` hold them.
#[derive(Clone, Debug)]
pub struct Glob(Vec<char>);

fn unify_separator(character: char) -> char {
    if character == '/' { '.' } else { character }
}

impl Glob {
    /// Every text is a valid pattern.
    pub fn new(pattern: &str) -> Glob {
        Glob(pattern.chars().map(unify_separator).collect())
    }

    /// Whether the pattern matches all of the name.
    pub fn matches(&self, name: &str) -> bool {
        let (mut pattern, mut rest) = (self.0.as_slice(), name.chars());
        // Only the last star ever needs to take more, which keeps the time quadratic at worst.
        let mut last_star = None;
        loop {
            if let ['*', after @ ..] = pattern {
                pattern = after;
                last_star = Some((after, rest.clone()));
                continue;
            }
            match (pattern, rest.next().map(unify_separator)) {
                ([], None) => return true,
                ([wanted, after @ ..], Some(found)) if *wanted == '?' || *wanted == found => pattern = after,
                _ => {
                    let Some((after, resume)) = &mut last_star else { return false };
                    if resume.next().is_none() {
                        return false;
                    }
                    (pattern, rest) = (after, resume.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names() {
        for (pattern, name, expected) in [
            ("java.lang.String.*", "java/lang/String.length", true),
            ("java/*", "java.lang.String.length", true),
            ("*Unsafe.park*", "jdk/internal/misc/Unsafe.park", true),
            ("a*b*c", "a-b-b-c", true),
            ("a*b*c", "a-b-c-", false),
            ("String", "java/lang/String", false),
            ("worker-?", "worker-é", true),
            ("worker-?", "worker-12", false),
            ("byte[]", "byte[]", true),
            ("*", "", true),
            ("", "a", false),
        ] {
            assert_eq!(Glob::new(pattern).matches(name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!Glob::new(&("*a".repeat(40) + "b")).matches(&"a".repeat(2000)));
    }
}
