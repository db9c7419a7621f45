//! The main holder of a wait of `wall` or `lock`, by its samples' labels.

use super::figure::share;
use super::pools::pool_of;
use crate::bounded::Combine;
use crate::model::blame::{HOLDER, HOLDER_THREAD};
use crate::model::{LabelSet, Thread};

/// The method and the pool that a wait's labels blame.
pub(super) type Blamed = (String, Option<String>);

pub(super) fn blamed_by(labels: &LabelSet) -> Option<Blamed> {
    Some((labels.get(HOLDER)?.to_owned(), labels.get(HOLDER_THREAD).and_then(pool_of_label)))
}

/// The pool of the thread that has this [`Thread::label`].
fn pool_of_label(label: &str) -> Option<String> {
    let inner = label.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(label);
    let name = inner.rsplit_once("tid=").map_or(inner, |(name, _)| name.trim_end());
    Some(pool_of(&Thread { name: name.to_owned(), ..Thread::default() })).filter(|pool| !pool.is_empty())
}

/// Finds the heaviest method among those that a site's samples blame, and that method's heaviest pool.
#[derive(Default)]
pub(super) struct MainHolder {
    /// The weight of the samples that blame any.
    all: u64,
    heaviest: Candidate,
    current: Candidate,
}

#[derive(Clone, Default)]
struct Candidate {
    method: String,
    weight: u64,
    pool: (u64, Option<String>),
}

impl MainHolder {
    /// Takes the sums in the order of their keys.
    pub fn add(&mut self, (method, pool): Blamed, weight: u64) {
        if self.current.method != method {
            self.current = Candidate { method, ..Candidate::default() };
        }
        self.all.combine(weight);
        self.current.weight.combine(weight);
        if weight > self.current.pool.0 {
            self.current.pool = (weight, pool);
        }
        if self.current.weight > self.heaviest.weight {
            self.heaviest = self.current.clone();
        }
    }

    /// The method and its pool, with the method's percentage of the samples that blame any.
    pub fn finish(self) -> Option<(Blamed, f64)> {
        let Candidate { method, weight, pool: (_, pool) } = self.heaviest;
        (weight > 0).then(|| ((method, pool), share(weight, self.all)))
    }
}
