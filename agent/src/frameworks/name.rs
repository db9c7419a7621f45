//! A request's name: a verb from a fixed list, and a route that the application has declared.

use crate::jvm::values::Value;
use crate::spans::{self, TextId};

/// The words that a name can begin with. A client chooses its method freely, so all others are `OTHER`.
const VERBS: [&str; 14] = [
    "GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "TRACE", "CONNECT", "QUERY", "OTHER", "HTTP",
    "gRPC", "Kafka",
];
/// A little more than a label's value may have, so that a longer name is seen to be cut.
const MAX_BYTES: usize = 264;

/// A position in [`VERBS`]. It has four bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Verb(pub u8);

impl Verb {
    const OTHER: Verb = Verb(10);
    /// For a method that could not be read.
    pub const HTTP: Verb = Verb(11);
    /// For a call of a gRPC server.
    pub const GRPC: Verb = Verb(12);
    /// For the records of one poll.
    pub const KAFKA: Verb = Verb(13);

    fn of(method: &[u8]) -> Verb {
        let position = VERBS[..Verb::OTHER.0.into()].iter().position(|verb| verb.as_bytes() == method);
        position.map_or(Verb::OTHER, |position| Verb(position as u8))
    }

    /// The HTTP method in a `String`.
    pub fn in_string(string: Value) -> Verb {
        string.text(Verb::of).unwrap_or(Verb::HTTP)
    }

    /// The HTTP method in so many bytes of an array, or in all from `start` on.
    pub fn in_bytes(array: Value, start: i32, count: Option<i32>) -> Verb {
        let unread = if array.some().is_some() { Verb::OTHER } else { Verb::HTTP };
        array.bytes(start, count, &mut [0; 8]).map_or(unread, Verb::of)
    }

    /// Whether routes of HTTP are for it.
    pub fn is_http(self) -> bool {
        self.0 <= Verb::HTTP.0
    }
}

/// A name that is being put together.
pub struct Name {
    bytes: [u8; MAX_BYTES],
    length: usize,
    /// Where the route begins.
    route: usize,
}

impl Name {
    /// The verb and a space.
    pub fn new(verb: Verb) -> Name {
        let mut name = Name { bytes: [0; MAX_BYTES], length: 0, route: 0 };
        name.add(VERBS.get(usize::from(verb.0)).unwrap_or(&"").as_bytes());
        name.add(b" ");
        name.route = name.length;
        name
    }

    /// What has been added.
    pub fn route(&self) -> &[u8] {
        &self.bytes[self.route..self.length]
    }

    /// Adds as much of a text as fits.
    pub fn add(&mut self, text: &[u8]) {
        let count = text.len().min(MAX_BYTES - self.length);
        self.bytes[self.length..][..count].copy_from_slice(&text[..count]);
        self.length += count;
    }

    /// Adds part of a path, with one slash before it and none after it. The root alone is a slash.
    pub fn add_path(&mut self, part: &[u8]) {
        let part = part.strip_prefix(b"/").unwrap_or(part);
        let part = part.strip_suffix(b"/").unwrap_or(part);
        if self.route().is_empty() || !part.is_empty() && self.route() != b"/" {
            self.add(b"/");
        }
        self.add(part);
    }

    /// Adds a route's pattern, where an empty one is the root.
    pub fn add_pattern(&mut self, pattern: &[u8]) {
        self.add(if pattern.is_empty() { b"/" } else { pattern });
    }

    /// Adds a servlet's mapping. That of the default servlet is `/`, which would pass for the root.
    pub fn add_mapping(&mut self, mapping: &[u8]) {
        self.add_pattern(if mapping == b"/" { b"/*" } else { mapping });
    }

    /// Adds a class's name without its package, and without what the JVM appends to a lambda's.
    pub fn add_class(&mut self, class: &[u8]) {
        let end = class.windows(2).position(|pair| pair == b"$$").unwrap_or(class.len());
        self.add(class[..end].rsplit(|byte| b"./".contains(byte)).next().unwrap_or_default());
    }

    /// Its id.
    pub fn id(&self) -> Option<TextId> {
        spans::text(&self.bytes[..self.length])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(add: fn(&mut Name, &[u8]), parts: &[&str]) -> String {
        let mut name = Name::new(Verb::HTTP);
        parts.iter().for_each(|part| add(&mut name, part.as_bytes()));
        String::from_utf8_lossy(name.route()).into_owned()
    }

    #[test]
    fn only_standard_methods_are_verbs() {
        let verb = |method: &str| VERBS[usize::from(Verb::of(method.as_bytes()).0)];
        assert_eq!(
            ["PATCH", "get", "", "gRPC", "PROPFIND"].map(verb),
            ["PATCH", "OTHER", "OTHER", "OTHER", "OTHER"]
        );
        assert_eq!(
            [Verb::HTTP, Verb::GRPC, Verb::KAFKA].map(|verb| VERBS[usize::from(verb.0)]),
            ["HTTP", "gRPC", "Kafka"]
        );
    }

    #[test]
    fn parts_of_a_path_are_joined_by_one_slash() {
        assert_eq!(route(Name::add_path, &["/", "shop/", "", "/{id}"]), "/shop/{id}");
        assert_eq!(route(Name::add_path, &["", "/"]), "/");
    }

    #[test]
    fn a_class_has_the_same_name_in_every_run() {
        assert_eq!(route(Name::add_class, &["shop/Routes$$Lambda$17/1831932724"]), "Routes");
        assert_eq!(route(Name::add_class, &["shop.Routes$Orders"]), "Routes$Orders");
    }

    #[test]
    fn a_long_route_is_cut() {
        assert_eq!(route(Name::add_path, &["segment"; 100]).len(), MAX_BYTES - "HTTP ".len());
    }
}
