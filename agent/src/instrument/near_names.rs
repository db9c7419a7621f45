//! Finds the names that a mistyped pattern may have meant.

use jprof_profile::options::{MethodName, parameter_types};

use super::rule::Member;
use crate::jvm::decode_text;

const KEPT: usize = 3;

/// A name, after how far it is from the pattern.
pub type Suggestion = ((usize, usize), String);

/// The nearest names so far.
#[derive(Default)]
pub struct NearNames(Vec<Suggestion>);

impl NearNames {
    /// Keeps those that are among the nearest.
    pub fn offer(&mut self, suggestions: impl IntoIterator<Item = Suggestion>) {
        for suggestion in suggestions {
            if !self.0.iter().any(|(_, name)| *name == suggestion.1) {
                self.0.push(suggestion);
                self.0.sort();
                self.0.truncate(KEPT);
            }
        }
    }

    /// A clause to end a message with, or nothing.
    pub fn hint(&self) -> String {
        let is_close = |((distance, _), _): &&Suggestion| *distance <= self.0[0].0.0 + 2;
        let names: Vec<&str> = self.0.iter().filter(is_close).map(|(_, name)| &**name).collect();
        if names.is_empty() { String::new() } else { format!("; the nearest: {}", names.join(", ")) }
    }
}

/// An internal name as the profile spells it.
pub fn dotted(name: &[u8]) -> String {
    decode_text(name).replace('/', ".")
}

/// `(String,int)`, as a pattern takes it.
pub fn parameters(descriptor: &[u8]) -> String {
    let types = parameter_types(descriptor);
    format!("({})", types.iter().map(|name| last_part(name)).collect::<Vec<_>>().join(","))
}

fn last_part(name: &str) -> &str {
    name.rsplit(['.', '$']).next().unwrap_or(name)
}

/// The edit distance, whatever the case, if a typing mistake could explain it.
fn typing_distance(typed: &str, name: &str) -> Option<usize> {
    let most = (typed.len() / 4).clamp(1, 3);
    let distance = || strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
    (typed.len().abs_diff(name.len()) <= most).then(distance).filter(|&distance| distance <= most)
}

/// The pattern that would have matched a class, if it is near one that did not.
pub fn of_class(pattern: &MethodName, class: &[u8]) -> Option<Suggestion> {
    let (typed, name) = (pattern.class.as_str(), dotted(class));
    if pattern.as_class().matches(class).is_some() {
        return Some(((0, 0), format!("{name}.*")));
    }
    let by_class = || {
        let distance = typing_distance(last_part(typed), last_part(&name))?;
        let whole = strsim::osa_distance(typed, &name);
        Some((
            (if typed.contains('.') { whole } else { distance }, whole),
            format!("{name}.{}", pattern.method),
        ))
    };
    let by_package = || {
        let package =
            typed.split_once('*').map_or(typed, |(start, _)| start.rsplit_once('.').unwrap_or_default().0);
        let (end, _) = name.match_indices('.').nth(package.matches('.').count())?;
        let distance = typing_distance(package, &name[..end]).filter(|_| package != &name[..end])?;
        Some(((distance, 0), format!("{}{}.{}", &name[..end], &typed[package.len()..], pattern.method)))
    };
    let may_be_package = pattern.class.has_wildcard() || pattern.method.ends_with('*');
    may_be_package.then(by_package).flatten().or_else(by_class)
}

/// The methods of a class that has none to match a pattern. Those that only its signature rules out are given with theirs.
pub fn of_methods(pattern: &MethodName, class: &[u8], methods: &[Member]) -> Vec<Suggestion> {
    let (class, typed) = (dotted(class), pattern.method.replace('*', "").to_lowercase());
    let suggest = |method: &Member| {
        let name = decode_text(method.name);
        match pattern.matches_method_name(method.name) {
            true => ((0, 0), format!("{class}.{name}{}", parameters(method.descriptor))),
            false => {
                let (lower, name) = (name.to_lowercase(), format!("{class}.{name}"));
                let distance = strsim::osa_distance(&typed, &lower);
                ((1 + if lower.contains(&typed) { distance.min(2) } else { distance }, distance), name)
            }
        }
    };
    let mut all: Vec<Suggestion> = methods.iter().filter(|method| !method.is_bridge()).map(suggest).collect();
    let nearest = all.iter().map(|((distance, _), _)| *distance).min().unwrap_or(0);
    all.retain(|((distance, _), _)| *distance <= nearest + nearest.min(1));
    all
}
