//! What was recompiled and what was not, as sentences for the summary.

use std::collections::BTreeMap;

use jprof_profile::model::Function;
use rustc_hash::FxHashMap;

use super::jit::plain_name;
use super::obstacle::Obstacle;

const MAX_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Recompiled,
    Refused(Obstacle),
    Unfinished,
}

/// The last status of each method, with its place in the order in which they came up.
#[derive(Default)]
pub struct Log(FxHashMap<Function, (usize, Status)>);

impl Log {
    /// Notes that a method was recompiled, or why not.
    pub fn record(&mut self, method: &Function, obstacle: Option<Obstacle>) {
        *self.status_of(method) = obstacle.map_or(Status::Recompiled, Status::Refused);
    }

    /// Notes that the recording ended during a method's job, unless an earlier job has said more.
    pub fn record_unfinished(&mut self, method: &Function) {
        self.status_of(method);
    }

    fn status_of(&mut self, method: &Function) -> &mut Status {
        let place = self.0.len();
        &mut self.0.entry(method.clone()).or_insert((place, Status::Unfinished)).1
    }

    /// A sentence on the methods that were recompiled, which `purpose` ends, and one for each obstacle.
    pub fn notes(&self, purpose: &str) -> Vec<String> {
        let mut groups: BTreeMap<Status, BTreeMap<usize, &Function>> = BTreeMap::new();
        for (method, &(place, status)) in &self.0 {
            groups.entry(status).or_default().insert(place, method);
        }
        let sentence = |(status, methods): (Status, BTreeMap<usize, &Function>)| {
            let names: Vec<String> =
                methods.values().take(MAX_NAMED).map(|method| short_name(method)).collect();
            let names = names.join(", ") + if methods.len() > MAX_NAMED { ", …" } else { "" };
            let subject = match methods.len() {
                1 => format!("1 hot method ({names}) was"),
                count => format!("{count} hot methods ({names}) were"),
            };
            match status {
                Status::Recompiled => format!("{subject} recompiled {purpose}."),
                Status::Refused(obstacle) => format!("{subject} not recompiled: {}.", obstacle.text()),
                Status::Unfinished => format!("{subject} being recompiled when the recording ended."),
            }
        };
        groups.into_iter().map(sentence).collect()
    }
}

fn short_name(method: &Function) -> String {
    format!("{}.{}", plain_name(&method.class).rsplit('/').next().unwrap_or_default(), method.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_stands_once_with_its_last_outcome() {
        let mut log = Log::default();
        let method = |name| Function { class: "shop/Cart".into(), ..Function::named(name) };
        let (throttled, costly) = (Some(Obstacle::Throttled), Some(Obstacle::TooCostly));
        for (name, obstacle) in
            [("a", throttled), ("e", costly), ("b", None), ("a", None), ("c", None), ("d", None)]
        {
            log.record(&method(name), obstacle);
        }
        log.record_unfinished(&method("e"));
        log.record_unfinished(&method("f"));
        assert_eq!(
            log.notes("first"),
            [
                "4 hot methods (Cart.a, Cart.b, Cart.c, …) were recompiled first.",
                "1 hot method (Cart.e) was not recompiled: the application would be slow for too long meanwhile.",
                "1 hot method (Cart.f) was being recompiled when the recording ended."
            ]
        );
    }
}
