//! What was recompiled and what was not, as sentences for the summary.

use std::collections::BTreeMap;

use jprof_profile::model::Function;
use rustc_hash::FxHashMap;

use super::obstacle::Obstacle;

const MOST_NAMED: usize = 3;

/// The last word on each method, with its place in the order in which they came up.
#[derive(Default)]
pub struct Log(FxHashMap<Function, (usize, Option<Obstacle>)>);

impl Log {
    /// Notes that a method was recompiled, or why not.
    pub fn record(&mut self, method: &Function, obstacle: Option<Obstacle>) {
        let place = self.0.len();
        self.0.entry(method.clone()).or_insert((place, None)).1 = obstacle;
    }

    /// A sentence on the methods that were recompiled, which `purpose` ends, and one for each obstacle.
    pub fn notes(&self, purpose: &str) -> Vec<String> {
        let mut groups: BTreeMap<Option<Obstacle>, BTreeMap<usize, &Function>> = BTreeMap::new();
        for (method, &(place, obstacle)) in &self.0 {
            groups.entry(obstacle).or_default().insert(place, method);
        }
        let sentence = |(obstacle, methods): (Option<Obstacle>, BTreeMap<usize, &Function>)| {
            let names: Vec<String> =
                methods.values().take(MOST_NAMED).map(|method| short_name(method)).collect();
            let names = names.join(", ") + if methods.len() > MOST_NAMED { ", …" } else { "" };
            let subject = match methods.len() {
                1 => format!("1 hot method ({names}) was"),
                count => format!("{count} hot methods ({names}) were"),
            };
            match obstacle {
                None => format!("{subject} recompiled {purpose}."),
                Some(obstacle) => format!("{subject} not recompiled: {}.", obstacle.text()),
            }
        };
        groups.into_iter().map(sentence).collect()
    }
}

fn short_name(method: &Function) -> String {
    format!("{}.{}", method.class.rsplit('/').next().unwrap_or_default(), method.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_stands_once_with_its_last_outcome() {
        let mut log = Log::default();
        let (throttled, costly) = (Some(Obstacle::Throttled), Some(Obstacle::TooCostly));
        for (name, obstacle) in
            [("a", throttled), ("e", costly), ("b", None), ("a", None), ("c", None), ("d", None)]
        {
            log.record(&Function { class: "shop/Cart".into(), ..Function::named(name) }, obstacle);
        }
        assert_eq!(
            log.notes("first"),
            [
                "4 hot methods (Cart.a, Cart.b, Cart.c, …) were recompiled first.",
                "1 hot method (Cart.e) was not recompiled: the application would be slow for too long meanwhile."
            ]
        );
    }
}
