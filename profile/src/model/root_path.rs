//! The path of fields from a GC root to a live object, which its sample carries in labels.

use super::labels::LONGEST_LABEL_VALUE;
use super::{LabelSet, cut_text};

/// A path goes on in the next label when a step does not fit in one.
const KEYS: [&str; 8] =
    ["held_by", "held_by.2", "held_by.3", "held_by.4", "held_by.5", "held_by.6", "held_by.7", "held_by.8"];
const SEPARATOR: &str = " > ";
/// The value for an object that the walk did not come to.
const NOT_FOUND: &str = "[no path found]";

/// A root, and then each field as `pkg.Class.field`. It has no steps if none was found.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootPath(Vec<String>);

impl RootPath {
    /// The step that stands for those that are left out.
    pub const GAP: &str = "…";

    /// The path of these steps, without its middle if labels cannot hold it all.
    pub fn new(steps: impl IntoIterator<Item = String>) -> RootPath {
        let fit = |step: String| cut_text(&step.replace('>', "›"), LONGEST_LABEL_VALUE).to_owned();
        let steps: Vec<String> = steps.into_iter().map(fit).collect();
        let ends = |kept| [&steps[..kept], &[Self::GAP.to_owned()], &steps[steps.len() - kept..]].concat();
        let shorter = (0..steps.len() / 2).rev().map(ends);
        let mut candidates = [steps.clone()].into_iter().chain(shorter).map(RootPath);
        candidates.find(|path| path.values().len() <= KEYS.len()).unwrap_or_default()
    }

    /// Its steps.
    pub fn steps(&self) -> &[String] {
        &self.0
    }

    /// Only its root, and a gap for the rest.
    pub fn shortened(&self) -> RootPath {
        let gap = (self.0.len() > 1).then(|| Self::GAP.to_owned());
        RootPath(self.0.iter().take(1).cloned().chain(gap).collect())
    }

    /// What a sample's labels say, if the heap was to be walked for it.
    pub fn of(labels: &LabelSet) -> Option<RootPath> {
        if labels.get(KEYS[0])? == NOT_FOUND {
            return Some(RootPath::default());
        }
        let values = KEYS.into_iter().map_while(|key| labels.get(key));
        Some(RootPath(values.flat_map(|value| value.split(SEPARATOR)).map(str::to_owned).collect()))
    }

    /// The labels with this path added.
    pub fn add_to(&self, labels: &LabelSet) -> LabelSet {
        let values = if self.0.is_empty() { vec![NOT_FOUND.to_owned()] } else { self.values() };
        let others = labels.iter().filter(|(key, _)| !KEYS.contains(key));
        LabelSet::new(KEYS.into_iter().zip(values.iter().map(String::as_str)).chain(others))
    }

    fn values(&self) -> Vec<String> {
        let mut values: Vec<String> = Vec::new();
        for step in &self.0 {
            match values
                .last_mut()
                .filter(|it| it.len() + SEPARATOR.len() + step.len() <= LONGEST_LABEL_VALUE)
            {
                Some(value) => value.extend([SEPARATOR, step]),
                None => values.push(step.clone()),
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(path: &RootPath) -> RootPath {
        let labels = path.add_to(&LabelSet::new([("endpoint", "GET /")]));
        assert!(!labels.has_overflowed() && labels.get("endpoint").is_some());
        RootPath::of(&labels).unwrap()
    }

    #[test]
    fn a_path_comes_back_from_labels_and_a_long_one_keeps_both_ends() {
        let step = |number| format!("com.example.{}.field{number}", "Long".repeat(15));
        for length in [0, 1, 20] {
            let path = stored(&RootPath::new((0..length).map(step)));
            assert_eq!(path.steps(), Vec::from_iter((0..length).map(step)));
        }
        let path = stored(&RootPath::new((0..64).map(step)));
        let gap = path.steps().iter().position(|it| it == RootPath::GAP).unwrap();
        let tail = path.steps().len() - gap - 1;
        assert_eq!(path.steps()[..gap], Vec::from_iter((0..gap).map(step)));
        assert_eq!(path.steps()[gap + 1..], Vec::from_iter((64 - tail..64).map(step)));
        assert!(gap >= 10 && tail >= 10, "{path:?}");
        assert_eq!(RootPath::of(&LabelSet::default()), None);
    }
}
