//! The one pattern syntax, for frames and threads alike.

use wildmatch::WildMatch;

/// A pattern for a whole name: `*` is any text, `?` any one character, and `.` and `/` match each other.
///
/// Brackets are plain characters, because names such as `byte[]` and `[truncated]` hold them.
#[derive(Clone, Debug)]
pub struct Glob {
    pattern: WildMatch,
    has_separator: bool,
}

impl Glob {
    /// Every text is a valid pattern.
    pub fn new(pattern: &str) -> Glob {
        Glob {
            pattern: WildMatch::new(&pattern.replace('/', ".")),
            has_separator: pattern.contains(['.', '/']),
        }
    }

    /// Whether the pattern matches all of the name. The time is at most in proportion to the product of their lengths.
    pub fn matches(&self, name: &str) -> bool {
        match self.has_separator && name.contains('/') {
            true => self.pattern.matches(&name.replace('/', ".")),
            false => self.pattern.matches(name),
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
            ("*.c", "a/b/c", true),
            ("a?b", "a/b", true),
            ("*ab", "a", false),
            ("*a?", "ba", false),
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
