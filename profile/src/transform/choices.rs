//! Says what there is to select by, when a selection or `--by` has found nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::label_roots::{BY_SPAN, root_value};
use super::{Selected, SpanSchema, printable};
use crate::model::blame::is_blame_label;
use crate::model::{Id, Nanos, Profile, Span, SpanSum};
use crate::options::Selection;

/// How many names a sentence lists, and how many are kept to count the rest.
const MAX_LISTED: usize = 8;
const MAX_KEPT: usize = 1000;

/// The spans and labels of a window, before any selection.
#[derive(Default)]
struct Choices {
    /// Each name's longest span.
    spans: BTreeMap<String, Nanos>,
    labels: BTreeMap<String, BTreeSet<String>>,
    has_roots: bool,
}

impl Selected<'_> {
    /// A sentence for a selection that keeps none of the samples, and one for a `--by` that splits nothing.
    pub fn selection_warnings(&self) -> io::Result<Vec<String>> {
        let (selection, mut choices) = (self.selection(), Choices::default());
        let keeps_nothing = self.leaves_out_all();
        if keeps_nothing || selection.by.is_some() {
            self.each_stored_part(|part| {
                choices.add(part.profile, selection);
                Ok(())
            })?;
        }
        let nothing = keeps_nothing.then(|| {
            let spans = selection.goes_by_spans().then(|| choices.describe_spans());
            let keys = BTreeSet::from_iter(selection.labels.iter().map(|(key, _)| key));
            let hints = spans.into_iter().chain(keys.into_iter().map(|key| choices.describe_label(key)));
            hints.fold("no sample matches the selection".to_owned(), |text, hint| format!("{text}; {hint}"))
        });
        let splits = |key: &&String| {
            choices.has_roots
                || choices.labels.contains_key(*key)
                || (*key == BY_SPAN && !choices.spans.is_empty())
        };
        let unsplit = selection.by.as_ref().filter(|key| !splits(key)).map(|key| {
            let why = if key == BY_SPAN { choices.describe_spans() } else { choices.describe_label(key) };
            format!("--by {key} splits nothing; {why}")
        });
        Ok(nothing.into_iter().chain(unsplit).map(|text| printable(&text).into_owned()).collect())
    }
}

impl Choices {
    fn add(&mut self, profile: &Profile, selection: &Selection) {
        let schemas = SpanSchema::each(&profile.timeline);
        for marker in &profile.timeline.markers {
            let longest = match schemas[marker.schema.index()] {
                Some(SpanSchema::One) => Span::without_inner(marker).map(|_| marker.duration),
                Some(SpanSchema::Sum) => SpanSum::of(marker).map(|sum| sum.longest),
                None => None,
            };
            match (longest, self.spans.len() < MAX_KEPT, self.spans.get_mut(&marker.name)) {
                (Some(longest), _, Some(known)) => *known = longest.max(*known),
                (Some(longest), true, None) => _ = self.spans.insert(marker.name.clone(), longest),
                _ => {}
            }
        }
        let is_asked =
            |key: &str| selection.by.as_deref() == Some(key) || selection.labels.iter().any(|it| it.0 == key);
        for (key, value) in profile.label_sets.starting_at(1).flat_map(|set| set.iter()) {
            if is_asked(key) || (self.labels.len() < MAX_KEPT && !is_blame_label(key)) {
                let values = self.labels.entry(key.to_owned()).or_default();
                values.extend((is_asked(key) && values.len() < MAX_KEPT).then(|| value.to_owned()));
            }
        }
        let is_root = |name: &str| selection.by.as_ref().is_some_and(|key| root_value(key, name).is_some());
        self.has_roots |= profile.functions.iter().any(|(_, function)| is_root(&function.name));
    }

    fn describe_spans(&self) -> String {
        if self.spans.is_empty() {
            return "the recording has no spans, which --trace or --requests records".to_owned();
        }
        let mut spans = Vec::from_iter(&self.spans);
        spans.sort_by_key(|&(_, longest)| std::cmp::Reverse(longest));
        let describe =
            |(name, longest): (&String, &Nanos)| format!("{name} (up to {:.1?})", Duration::from(*longest));
        format!("the spans are {}", listed(spans.into_iter().map(describe)))
    }

    fn describe_label(&self, key: &str) -> String {
        match self.labels.get(key) {
            Some(values) => format!("the values of {key} are {}", listed(values.iter().cloned())),
            None if self.labels.is_empty() => "the recording has no labels".to_owned(),
            None => format!("there is no label {key}, only {}", listed(self.labels.keys().cloned())),
        }
    }
}

fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let all = names.len();
    let first = names.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    match all {
        ..=MAX_LISTED => first,
        MAX_KEPT.. => format!("{first} and many more"),
        _ => format!("{first} and {} more", all - MAX_LISTED),
    }
}
