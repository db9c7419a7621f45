//! The patterns of `--trace` and of `-e pkg.Class.method`, and the methods that they match.
//!
//! Names from the JVM are in its internal form: `java/util/Map$Entry`, and `(Ljava/lang/String;I)V`.

use std::fmt;

use super::OptionError;
use super::perf_events::descriptor_end;
use super::quantity::parse_nanoseconds;
use super::signature::{Signature, matches_name};
use crate::model::Nanos;

const MAX_PATTERN_BYTES: usize = 1024;

/// One `--trace PATTERN[:TIME]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceRequest {
    /// The methods.
    pub pattern: MethodPattern,
    /// Calls that take at least this long keep their stacks.
    pub stack_from: Option<Nanos>,
}

impl TraceRequest {
    /// Reads `PATTERN` or `PATTERN:TIME`.
    pub fn parse(text: &str) -> Result<TraceRequest, OptionError> {
        let ends_with_time =
            |(pattern, time): &(&str, &str)| !pattern.ends_with(':') && !time.contains(['(', ')']);
        let Some((pattern, time)) = text.rsplit_once(':').filter(ends_with_time) else {
            return Ok(TraceRequest { pattern: MethodPattern::parse(text)?, stack_from: None });
        };
        let time = parse_nanoseconds(time.trim()).map_err(|_| {
            OptionError(format!("bad time '{time}' in '{text}'; write it like pkg.Class.method:10ms"))
        })?;
        Ok(TraceRequest { pattern: MethodPattern::parse(pattern)?, stack_from: Some(Nanos(time)) })
    }
}

/// A pattern for the names of classes, in which `*` is any text, and `.`, `/` and `$` match each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassPattern(String);

/// How a class's name matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassMatch {
    /// From its beginning.
    Whole,
    /// Without its package, or its outer class, which the pattern leaves out.
    Short,
}

impl ClassPattern {
    /// The pattern, with dots between packages.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is meant for many classes.
    pub fn has_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    /// Whether a class matches, and how.
    pub fn matches(&self, class: &[u8]) -> Option<ClassMatch> {
        let pattern = self.0.as_bytes();
        if matches_name(pattern, class, b"./$") {
            return Some(ClassMatch::Whole);
        }
        let has_package = self.0.contains('.') && !self.0.starts_with(char::is_uppercase);
        let simple = class.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let mut starts = (simple..class.len()).filter(|&at| at == simple || class[at - 1] == b'$');
        (!has_package && starts.any(|at| matches_name(pattern, &class[at..], b"./$")))
            .then_some(ClassMatch::Short)
    }
}

/// Which methods are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodPattern {
    text: String,
    /// What it asks of a method.
    pub target: Target,
}

/// What a pattern asks of a method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A name.
    Named(MethodName),
    /// An annotation, on the method or, for a public method, on its class.
    Annotated(ClassPattern),
}

/// `pkg.Class.method`, with its signature if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodName {
    /// The class.
    pub class: ClassPattern,
    /// The method's own name, in which `*` is any text.
    pub method: String,
    signature: Option<Signature>,
    /// `pkg.*` and `pkg.Order*` also stand for every method of the classes that they match as a whole.
    whole_classes: Option<String>,
}

impl MethodName {
    /// Whether a method of a class that matches [`Self::class`] is meant.
    pub fn matches_method(&self, name: &[u8], descriptor: &[u8]) -> bool {
        self.matches_method_name(name) && self.signature.as_ref().is_none_or(|it| it.matches(descriptor))
    }

    /// The same, whatever its descriptor.
    pub fn matches_method_name(&self, name: &[u8]) -> bool {
        matches_name(self.method.as_bytes(), name, b"")
    }

    /// Whether it tells overloads apart.
    pub fn has_signature(&self) -> bool {
        self.signature.is_some()
    }

    /// Whether all of a class's methods are meant, because the pattern names its package or the start of its name.
    pub fn matches_whole_class(&self, class: &[u8]) -> bool {
        self.whole_classes.as_ref().is_some_and(|pattern| matches_name(pattern.as_bytes(), class, b"./"))
    }

    /// The same text, read as the name of a class with no method.
    pub fn as_class(&self) -> ClassPattern {
        ClassPattern(format!("{}.{}", self.class.0, self.method))
    }
}

impl MethodPattern {
    /// Reads a pattern, also as Javadoc, a stack trace or a method reference writes it.
    pub fn parse(text: &str) -> Result<MethodPattern, OptionError> {
        let text = text.trim();
        let target = parse_target(text).map_err(|cause| {
            OptionError(format!(
                "bad method pattern '{text}': {cause}; write it like pkg.Class.method, 'pkg.Class.get*', \
                 'pkg.Class.method(String,int)' or @pkg.Annotation"
            ))
        })?;
        Ok(MethodPattern { text: text.to_owned(), target })
    }

    /// Whether a name given to `-e` is meant as a pattern, unless it spells out a perf event.
    pub(super) fn is_meant_by(name: &str) -> bool {
        name.contains(['.', '#', '@']) || name.contains("::")
    }
}

impl fmt::Display for MethodPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn parse_target(text: &str) -> Result<Target, &'static str> {
    if text.len() > MAX_PATTERN_BYTES {
        return Err("it is too long");
    }
    if let Some(annotation) = text.strip_prefix('@') {
        return Ok(Target::Annotated(parse_class(annotation)?));
    }
    let text = text.strip_prefix("at ").unwrap_or(text);
    let (name, signature) = text.split_at(text.find('(').unwrap_or(text.len()));
    let signature = Signature::parse(signature)?;
    // A stack trace has the loader and the module first, as in `app//pkg.Class.method` and `java.base/java.lang...`.
    let name = match name.rsplit_once('/') {
        Some((before, rest)) if before.contains('.') || before.ends_with('/') => rest,
        _ => name,
    };
    let is_reference = name.contains("::");
    let name = name.trim_end().replace("::", ".").replace(['#', '/'], ".");
    let (class, method) = name.rsplit_once('.').ok_or("it needs a class and a method")?;
    let method = if is_reference && method == "new" { "<init>" } else { method };
    if method.is_empty() {
        return Err("the method's name is missing");
    }
    if method.contains([':', ';', '[', ']', ')', ',']) || method.contains(char::is_control) {
        return Err("no method has such a name");
    }
    let may_be_classes = method == "*" || (method.ends_with('*') && method.starts_with(char::is_uppercase));
    Ok(Target::Named(MethodName {
        class: parse_class(class)?,
        method: method.to_owned(),
        whole_classes: (may_be_classes && signature.is_none()).then(|| name.clone()),
        signature,
    }))
}

fn parse_class(text: &str) -> Result<ClassPattern, &'static str> {
    let name = text.replace('/', ".");
    if name.split('.').any(str::is_empty) {
        return Err("a part of the class's name is missing");
    }
    if name.contains(|c: char| c.is_whitespace() || c.is_control() || ":;,()[]<>@".contains(c)) {
        return Err("no class has such a name");
    }
    Ok(ClassPattern(name))
}

/// Splits at the commas that are not within a signature's parentheses, or a PMU descriptor's slashes.
pub fn split_list(text: &str) -> Vec<&str> {
    let (mut items, mut rest) = (Vec::new(), text);
    loop {
        let first = rest.find(',').unwrap_or(rest.len());
        let takes_patterns =
            rest[..first].split_once('=').is_none_or(|(key, _)| matches!(key, "event" | "trace"));
        let closing = rest[..first].find('(').filter(|_| takes_patterns).and_then(|open| {
            let next = open + 1 + rest[open + 1..].find(['(', ')', '='])?;
            rest[next..].starts_with(')').then_some(next)
        });
        let event = rest.strip_prefix("event=").unwrap_or(rest);
        let from = closing.or_else(|| Some(rest.len() - event.len() + descriptor_end(event)?)).unwrap_or(0);
        let Some(comma) = rest[from..].find(',').map(|at| from + at) else {
            items.push(rest);
            return items;
        };
        items.push(&rest[..comma]);
        rest = &rest[comma + 1..];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(pattern: &str, class: &str, method: &str, descriptor: &str) -> bool {
        let Target::Named(name) = TraceRequest::parse(pattern).unwrap().pattern.target else { return false };
        name.matches_whole_class(class.as_bytes())
            || name.class.matches(class.as_bytes()).is_some()
                && name.matches_method(method.as_bytes(), descriptor.as_bytes())
    }

    #[test]
    fn a_method_is_found_however_it_is_written() {
        let is_found = |pattern| matches(pattern, "a/b/Shop$Cart", "add", "(Ljava/lang/String;[[IJ)V");
        for pattern in [
            "a.b.Shop$Cart.add",
            "a.b.Shop.Cart.add:10ms",
            "a/b/Shop$Cart.add",
            "a.b.Shop.Cart::add",
            "a.b.Shop.Cart::add:0",
            "a.b.Shop.Cart#add",
            "Shop.Cart.add",
            "Cart.a*",
            "*.add",
            "a.*",
            "a.b.Sh*",
            "a.*.*Cart.*",
            "Cart.add(Ljava/lang/String;[[IJ)V",
            "Cart.add(Ljava/lang/String;[[IJ)",
            "Cart.add(Ljava/lang/String;*",
            "Cart.add(String,int[][],long):1s",
            "Cart.add(final java.lang.String name, int[]... rows, *)",
            "Cart.add(String<Map<K,V>>, int[][], long)",
            "at app//a.b.Shop$Cart.add(Shop.java:12)",
            "shop.core/a.b.Shop$Cart.add(Unknown Source)",
        ] {
            assert!(is_found(pattern), "{pattern}");
        }
        for pattern in [
            "a.b.Shop.add",
            "a.b.Shop.*",
            "b.Shop.Cart.add",
            "art.add",
            "Cart.ad",
            "Cart.add()",
            "Cart.add(String,int[],long)",
            "Cart.add(String,int[][],long,int)",
            "Cart.add(Ljava/lang/String;[[IJ)I",
            "*.b*",
        ] {
            assert!(!is_found(pattern), "{pattern}");
        }
        assert!(
            matches("Cart::new", "Cart", "<init>", "()V")
                && matches("Cart.<init>()", "Cart", "<init>", "()V")
        );
    }

    #[test]
    fn a_bad_pattern_is_explained() {
        for (text, cause) in [
            ("main", "a class and a method"),
            ("a.B.", "name is missing"),
            ("a..B.c", "is missing"),
            ("a.B:c", "bad time 'c'"),
            ("a.B.c:", "bad time"),
            ("a.B.c(int", "parenthesis"),
            ("a.B.c(int,)", "is missing"),
            ("void a.B.c()", "no class"),
            ("@", "is missing"),
        ] {
            let error = TraceRequest::parse(text).unwrap_err().0;
            assert!(error.contains(cause) && error.contains(text), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_a_pattern_or_refused(
            text in "[aBé.*]{0,6}[(]?[aILé.*:,;/<>\\[\\] ()=]{0,12}",
            descriptor in "[(LI;\\[)a]{0,8}",
        ) {
            prop_assert_eq!(split_list(&text).join(","), text.clone());
            if TraceRequest::parse(&text).is_ok() {
                matches(&text, "a/B", "a", &descriptor);
            }
        }
    }
}
