//! Labels: pairs of a key and a value that say what a sample or a marker was part of, such as a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Id, LabelSetId, Table};

/// The most labels in a set, beside [`LabelSet::OVERFLOW_KEY`].
const MAX_LABELS: usize = 16;
/// The most bytes in a key. A label with a longer one is left out, since two cut keys could be equal.
const LONGEST_LABEL_KEY: usize = 64;
/// The most bytes in a value. A longer one is cut.
pub(super) const LONGEST_LABEL_VALUE: usize = 256;

/// Labels with distinct keys, sorted by key, and always within the bounds. In JSON it is an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct LabelSet(Vec<(String, String)>);

impl LabelSet {
    /// The key of the label that a set gains when it loses anything to a bound. Its value is `true`.
    pub const OVERFLOW_KEY: &str = "jprof.overflow";

    /// The label of a sample of `nativelock` in which HotSpot waited for a mutex of its own.
    pub const JVM_MUTEX: (&str, &str) = ("mutex", "jvm");

    /// The set of these labels. A key's last value counts. As in pprof, an empty key or value is no label.
    pub fn new<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> LabelSet {
        let (mut kept, mut has_overflowed) = (BTreeMap::new(), false);
        for (key, value) in labels.into_iter().filter(|(key, value)| !key.is_empty() && !value.is_empty()) {
            let has_room = kept.len() < MAX_LABELS || kept.contains_key(key);
            if has_room && key.len() <= LONGEST_LABEL_KEY && key != Self::OVERFLOW_KEY {
                kept.insert(key, cut_text(value, LONGEST_LABEL_VALUE));
                has_overflowed |= value.len() > LONGEST_LABEL_VALUE;
            } else {
                has_overflowed = true;
            }
        }
        kept.extend(has_overflowed.then_some((Self::OVERFLOW_KEY, "true")));
        LabelSet(kept.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// The set that stands for any other that there was no room for.
    pub fn overflow() -> LabelSet {
        LabelSet::new([(Self::OVERFLOW_KEY, "true")])
    }

    /// Whether it has lost anything to a bound.
    pub fn has_overflowed(&self) -> bool {
        self.get(Self::OVERFLOW_KEY).is_some()
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(known, _)| known == key).map(|(_, value)| value)
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// About how many bytes it takes in a table.
    pub fn bytes(&self) -> usize {
        const PER_ENTRY: usize = 64;
        const PER_LABEL: usize = size_of::<(String, String)>() + 32;
        PER_ENTRY + self.iter().map(|(key, value)| PER_LABEL + key.len() + value.len()).sum::<usize>()
    }
}

impl From<BTreeMap<String, String>> for LabelSet {
    fn from(labels: BTreeMap<String, String>) -> LabelSet {
        LabelSet::new(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }
}

impl Serialize for LabelSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl LabelSetId {
    /// The set with no labels, which every table has.
    pub const EMPTY: LabelSetId = LabelSetId(0);
}

/// Distinct label sets. Samples share them, so labels cost a sample only an id.
#[derive(Clone, Debug, Default)]
pub struct LabelSets {
    /// Set `n` is at position `n - 1`, because the empty set has no entry.
    sets: Table<LabelSetId, LabelSet>,
}

impl LabelSets {
    /// The id of this set, which is added if it is new.
    pub fn intern(&mut self, set: LabelSet) -> LabelSetId {
        if set.0.is_empty() { LabelSetId::EMPTY } else { LabelSetId(self.sets.intern(set).0 + 1) }
    }

    /// The id of this set, if it is present.
    pub fn find(&self, set: &LabelSet) -> Option<LabelSetId> {
        if set.0.is_empty() {
            Some(LabelSetId::EMPTY)
        } else {
            self.sets.find(set).map(|id| LabelSetId(id.0 + 1))
        }
    }

    /// One more than the greatest id: the length of an array with an element per set.
    pub fn id_limit(&self) -> usize {
        self.sets.len() + 1
    }

    /// The sets from the id `first` on, in the order of their ids.
    pub fn starting_at(&self, first: usize) -> impl Iterator<Item = &LabelSet> {
        (first..self.id_limit()).map(|index| &self[LabelSetId::from_index(index)])
    }
}

impl std::ops::Index<LabelSetId> for LabelSets {
    type Output = LabelSet;

    fn index(&self, id: LabelSetId) -> &LabelSet {
        static EMPTY: LabelSet = LabelSet(Vec::new());
        id.0.checked_sub(1).map_or(&EMPTY, |position| &self.sets[LabelSetId(position)])
    }
}

/// The longest start of a text that has at most this many bytes.
pub fn cut_text(text: &str, max_bytes: usize) -> &str {
    let end = (0..=max_bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn equal_labels_in_any_order_are_one_set() {
        let mut sets = LabelSets::default();
        let first = sets.intern(LabelSet::new([("b", "2"), ("a", "old"), ("a", "1")]));
        assert_eq!(sets.intern(LabelSet::new([("a", "1"), ("b", "2"), ("c", "")])), first);
        assert_eq!(serde_json::to_string(&sets[first]).unwrap(), r#"{"a":"1","b":"2"}"#);
        assert_eq!((sets.intern(LabelSet::new([])), sets.id_limit()), (LabelSetId::EMPTY, 2));
    }

    #[test]
    fn a_set_says_so_when_it_passes_any_bound_and_not_at_the_bound() {
        let keys: Vec<String> = (0..=MAX_LABELS).map(|number| format!("k{number}")).collect();
        let many = |count| LabelSet::new(keys[..count].iter().map(|key| (key.as_str(), "v")));
        let long = |key, value| LabelSet::new([(&*"k".repeat(key), &*"é".repeat(value))]);
        assert!(!many(MAX_LABELS).has_overflowed() && !long(64, 128).has_overflowed());
        assert_eq!(long(65, 1), LabelSet::overflow());
        assert!(many(MAX_LABELS + 1).has_overflowed() && long(1, 129).has_overflowed());
        assert_eq!(many(MAX_LABELS + 1).iter().count(), MAX_LABELS + 1);
        let odd = LabelSet::new([("k", &*format!("a{}", "é".repeat(200)))]);
        assert_eq!(odd.get("k").unwrap().len(), LONGEST_LABEL_VALUE - 1);
    }

    proptest! {
        #![proptest_config(crate::formats::tests::seeded())]

        #[test]
        fn any_labels_end_within_the_bounds_and_come_back_from_json(
            labels in prop::collection::vec(("[a-z]{0,2}|\\PC{0,40}", "\\PC{0,120}"), 0..30),
        ) {
            let set = LabelSet::new(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())));
            prop_assert!(set.iter().count() <= MAX_LABELS + usize::from(set.has_overflowed()));
            prop_assert!(set.iter().all(|(key, value)| key.len() <= 64 && value.len() <= 256));
            prop_assert_eq!(serde_json::from_str::<LabelSet>(&serde_json::to_string(&set)?)?, set);
        }
    }
}
