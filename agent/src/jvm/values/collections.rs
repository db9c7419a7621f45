//! Looks into the JDK's collections through their fields. Each walk is bounded, whatever another thread does meanwhile.

use std::iter::successors;

use super::{Value, field};

/// The most links that are followed, and the most elements that are looked at.
const MAX_STEPS: usize = 64;
/// The most buckets of a hash table that are looked at.
const MAX_BUCKETS: usize = 256;

/// `String.hashCode` of an ASCII text, spread as `ConcurrentHashMap` does.
fn spread_hash(key: &str) -> i32 {
    let hash = key.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    (hash ^ hash >> 16) as i32 & i32::MAX
}

impl<'call> Value<'call> {
    fn chain(self, next: impl Fn(Self) -> Self) -> impl Iterator<Item = Value<'call>> {
        let mut steps = 0;
        successors(self.some(), move |&node| {
            steps += 1;
            if steps == 2 {
                node.expect_many_references();
            }
            next(node).some()
        })
        .take(MAX_STEPS)
    }

    /// The first element of a `TreeSet`, a `LinkedHashSet` or a singleton, or of an unmodifiable view of one.
    pub fn first_of_set(self) -> Value<'call> {
        let first = |set: Self| {
            let leftmost = field!(set, m.root).chain(|node| field!(node, left)).last();
            field!(leftmost.unwrap_or_else(|| field!(set, map.head)), key).or(|| field!(set, element))
        };
        first(self).or(|| first(field!(self, c)))
    }

    /// The elements of an `ArrayList`, with their number.
    pub fn array_list(self) -> impl ExactSizeIterator<Item = Value<'call>> {
        let (size, (_, element)) =
            (field!(self, int size).unwrap_or(0), field!(self, elementData).elements());
        if size > 2 {
            self.expect_many_references();
        }
        (0..(size as usize).min(MAX_STEPS)).map(element)
    }

    /// The elements of a `LinkedList`, from the last.
    pub fn linked_list_reversed(self) -> impl Iterator<Item = Value<'call>> {
        field!(self, last).chain(|node| field!(node, prev)).map(|node| field!(node, item))
    }

    /// What a `ConcurrentHashMap` has under a key with the hash of this ASCII text.
    pub fn concurrent_map_value(self, key: &str) -> Value<'call> {
        let (hash, (length, bucket)) = (spread_hash(key), field!(self, table).elements());
        let mut nodes = bucket(hash as usize & length.wrapping_sub(1)).chain(|node| field!(node, next));
        field!(nodes.find(|node| field!(node, int hash) == Some(hash)).unwrap_or(self.null()), val)
    }

    /// The first keys of a `HashMap`, of `Map.of` or of a singleton, or of an unmodifiable view of one.
    pub fn map_keys(self) -> impl Iterator<Item = Value<'call>> {
        self.expect_many_references();
        let map = self.chain(|view| field!(view, m)).last().unwrap_or(self);
        let table = field!(map, table);
        // `Map.of` has keys and values in turn, where a `HashMap` has chains of nodes.
        let (is_flat, (length, element)) =
            (table.declared_type() == Some("[Ljava/lang/Object;"), table.elements());
        let buckets = (0..length).step_by(1 + usize::from(is_flat)).take(MAX_BUCKETS).map(element);
        let nodes = buckets.flat_map(move |first| {
            first.chain(move |node| if is_flat { node.null() } else { field!(node, next) })
        });
        let keys = nodes.map(move |node| if is_flat { node } else { field!(node, key) });
        field!(map, k0).or(|| field!(map, k)).some().into_iter().chain(keys).take(MAX_STEPS)
    }
}
