//! The labels of pushed samples. Pyroscope makes a series of each combination of their values, but for the ids of
//! traces and spans, and refuses a whole profile for one label that it cannot take. So they are bounded here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use jprof_profile::formats::pprof::sample_key;
use jprof_profile::model::blame::is_blame_label;
use jprof_profile::model::span::ENDPOINT;
use jprof_profile::model::{LabelSet, LabelSetId, LabelSets, Sample, TraceLink, cut_text};

use super::labels::{Labels, attribute_name, stored_name};
use super::limits;
use super::protocol::Protocol;

/// Stands for the values of a label that has had too many.
const OTHER: &str = "[other]";
/// What a [`LabelSet`] takes.
const NAME_BYTES: usize = 64;
/// The most names, over all samples.
const NAMES: usize = 64;
/// Names to which Pyroscope gives a meaning. An id of the wrong form must not be taken for one, either.
const RESERVED: [&str; 6] = ["trace_id", "span_id", "profile_id", "service_name", "thread_state", "tid"];

/// What one server has been sent. Whatever has been admitted once stays admitted, so a series has no gaps.
#[derive(Default)]
pub struct SampleLabels {
    /// The values of each name.
    values: HashMap<String, HashSet<String>>,
    combinations: HashSet<Labels>,
    /// Each warning, and whether it has been taken.
    warnings: BTreeMap<String, bool>,
}

impl SampleLabels {
    /// The samples with labels that fit beside those of their series, and the table of those labels.
    pub fn fit(
        &mut self,
        protocol: Protocol,
        series: &Labels,
        sets: &LabelSets,
        samples: &[&Sample],
    ) -> (Vec<Sample>, LabelSets) {
        let mut counts: BTreeMap<LabelSetId, u64> = BTreeMap::new();
        for sample in samples {
            let count = counts.entry(sample.labels).or_default();
            *count = count.saturating_add(sample.count);
        }
        // What has the most samples has the first claim on the room.
        let mut used = Vec::from_iter(counts);
        used.sort_by_key(|&(_, count)| Reverse(count));
        let taken =
            series.iter().map(|(name, _)| stored_name(name)).chain(RESERVED.map(String::from)).collect();
        let (room, mut fitted) =
            (limits::LABELS_WITH_SAMPLES.saturating_sub(series.len()), LabelSets::default());
        let mut renumber = |id| fitted.intern(self.fit_set(protocol, &taken, room, &sets[id]));
        let ids: HashMap<_, _> = used.into_iter().map(|(id, _)| (id, renumber(id))).collect();
        (samples.iter().map(|&&sample| Sample { labels: ids[&sample.labels], ..sample }).collect(), fitted)
    }

    fn fit_set(
        &mut self,
        protocol: Protocol,
        taken: &HashSet<String>,
        room: usize,
        set: &LabelSet,
    ) -> LabelSet {
        let (ids, own): (Vec<_>, Vec<_>) = set
            .iter()
            .filter(|(key, _)| !is_blame_label(key))
            .partition(|(key, value)| TraceLink::parse_id(key, value).is_some());
        let spell = |(key, value): (&str, &str)| (name_for(protocol, taken, key), value.to_owned());
        let (mut labels, mut seen) = (Labels::from_iter(own.into_iter().map(spell)), HashSet::new());
        labels.sort_by_key(|(name, _)| name != ENDPOINT);
        labels.retain(|(name, _)| seen.insert(stored_name(name)));
        if labels.len() > room {
            labels.truncate(room);
            self.warn(format!(
                "Pyroscope has room for {room} labels of a sample beside those of --label and \
                 OTEL_RESOURCE_ATTRIBUTES, so the rest are not sent"
            ));
        }
        labels.retain_mut(|(name, value)| self.admit_value(name, value));
        if self.combinations.len() < limits::LABEL_SETS {
            self.combinations.insert(labels.clone());
        } else if !self.combinations.contains(&labels) && labels.iter().any(|(name, _)| name != ENDPOINT) {
            labels.retain(|(name, _)| name == ENDPOINT);
            self.warn(format!(
                "each combination of labels makes a series, so after {} of them a sample with a new one is sent \
                 with {ENDPOINT} alone; -f keeps them all",
                limits::LABEL_SETS
            ));
        }
        LabelSet::new(ids.into_iter().chain(labels.iter().map(|(name, value)| (&**name, &**value))))
    }

    /// Replaces a value that is one too many, and says whether the label is sent.
    fn admit_value(&mut self, name: &str, value: &mut String) -> bool {
        if name != ENDPOINT && !self.values.contains_key(name) && self.values.len() >= NAMES {
            self.warn(format!("samples have had labels of {NAMES} names, so further names are not sent"));
            return false;
        }
        let values = self.values.entry(name.to_owned()).or_default();
        if values.len() < limits::LABEL_VALUES {
            values.insert(value.clone());
        } else if !values.contains(value) {
            OTHER.clone_into(value);
            self.warn(format!(
                "each value of the label {name} makes a series, so after {} of them new ones are sent as {OTHER}; \
                 -f keeps them all",
                limits::LABEL_VALUES
            ));
        }
        true
    }

    fn warn(&mut self, warning: String) {
        self.warnings.entry(warning).or_default();
    }

    /// The warnings that are new.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let new = self
            .warnings
            .iter_mut()
            .filter_map(|(text, is_taken)| (!std::mem::replace(is_taken, true)).then(|| text.clone()));
        new.collect()
    }
}

/// A key as this kind of server takes it, and apart from the names that are `taken`.
fn name_for(protocol: Protocol, taken: &HashSet<String>, key: &str) -> String {
    let spell = if protocol == Protocol::Otlp { attribute_name } else { stored_name };
    let stored = stored_name(key);
    let is_taken = taken.contains(&stored) || sample_key(key) != key || sample_key(&stored) != stored;
    let name = if is_taken { spell(&format!("label.{key}")) } else { spell(key) };
    cut_text(&name, NAME_BYTES).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SPAN: (&str, &str) = ("span_id", "00000000000000a1");

    /// What each of these samples is sent with, beside the series' labels `service_name` and `zone`.
    fn fit(limiter: &mut SampleLabels, protocol: Protocol, samples: &[(LabelSet, u64)]) -> Vec<LabelSet> {
        let mut sets = LabelSets::default();
        let sample = |(set, count): &(LabelSet, u64)| Sample {
            labels: sets.intern(set.clone()),
            count: *count,
            ..Sample::default()
        };
        let samples = Vec::from_iter(samples.iter().map(sample));
        let series = ["service_name", "zone"].map(|name| (name.to_owned(), "x".to_owned())).to_vec();
        let (fitted, sets) = limiter.fit(protocol, &series, &sets, &Vec::from_iter(&samples));
        fitted.iter().map(|sample| sets[sample.labels].clone()).collect()
    }

    #[test]
    fn names_are_spelt_for_the_server_and_displace_none_of_its_own() {
        let keys =
            ["user-id", "a.b", "zone", "service.name", "state", "__name__", "trace_id", "jprof.waiter"];
        let set = LabelSet::new(keys.map(|key| (key, "<é>")).into_iter().chain([SPAN]));
        let names = |protocol| {
            let fitted = fit(&mut SampleLabels::default(), protocol, &[(set.clone(), 1)]).remove(0);
            assert!(fitted.iter().all(|label| label == SPAN || label.1 == "<é>"));
            Vec::from_iter(fitted.iter().map(|(name, _)| name)).join(" ")
        };
        assert_eq!(
            names(Protocol::Pyroscope),
            "a_b key___name__ label_service_name label_state label_trace_id label_zone span_id user_id"
        );
        assert_eq!(
            names(Protocol::Otlp),
            "a.b key___name__ label.service.name label.state label.trace_id label.zone span_id user_id"
        );
    }

    #[test]
    fn a_label_without_bound_keeps_its_heaviest_values_and_every_id_stays() {
        let sample = |number: u64| {
            let (user, span) = (number.to_string(), format!("{number:016x}"));
            (LabelSet::new([("user", &*user), ("span_id", &span), (ENDPOINT, "/cart")]), number)
        };
        let (mut limiter, samples) = (SampleLabels::default(), Vec::from_iter((1..=1000).map(sample)));
        for warnings in [1, 0] {
            let fitted = fit(&mut limiter, Protocol::Pyroscope, &samples);
            for ((set, count), fitted) in samples.iter().zip(fitted) {
                let user = if *count > 800 { set.get("user") } else { Some(OTHER) };
                assert_eq!((fitted.get("user"), fitted.get("span_id")), (user, set.get("span_id")));
            }
            assert_eq!(limiter.take_warnings().len(), warnings);
        }
    }

    #[test]
    fn combinations_are_bounded_and_the_endpoint_outlasts_the_rest() {
        let sample = |number: u64| {
            let [endpoint, tenant] = [number % 50, number / 50].map(|it| it.to_string());
            (LabelSet::new([(ENDPOINT, &*endpoint), ("tenant", &tenant)]), 1)
        };
        let samples = Vec::from_iter((0..5000).map(sample));
        let fitted = fit(&mut SampleLabels::default(), Protocol::Otlp, &samples);
        assert!(samples.iter().zip(&fitted).all(|((set, _), it)| set.get(ENDPOINT) == it.get(ENDPOINT)));
        assert_eq!(HashSet::<LabelSet>::from_iter(fitted).len(), limits::LABEL_SETS + 50);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_labels_become_valid_and_distinct(
            labels in prop::collection::vec(("[a1_.é/ -]{0,3}|1{64}|zone|thread.name", ".{0,2}"), 0..24),
        ) {
            let set = LabelSet::new(labels.iter().map(|(key, value)| (&**key, &**value)));
            for protocol in [Protocol::Pyroscope, Protocol::Otlp] {
                let fitted = fit(&mut SampleLabels::default(), protocol, &[(set.clone(), 1)]).remove(0);
                let names = Vec::from_iter(fitted.iter().map(|(name, _)| name.replace('.', "_")));
                prop_assert_eq!(HashSet::<&String>::from_iter(&names).len(), names.len());
                for name in names {
                    prop_assert!(name.starts_with(|first: char| first.is_ascii_alphabetic()));
                    prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
                    prop_assert!(name != "zone" && name != "thread_name");
                }
            }
        }
    }
}
