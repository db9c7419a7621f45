//! Everything that the tables say about one event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io;

use serde::Serialize;

use super::Trust;
use super::idle::{hidden_state, shown_samples};
use super::lines::{Line, lines};
use super::methods::{Method, Share};
use super::rankings::{Rankings, SAME_SAMPLES, is_listed};
use super::sites::{Group, Site};
use crate::model::{EventId, EventKind, Nanos, Profile, Unit};
use crate::options::View;
use crate::transform::{Selected, selected_time};

/// A method below this percentage is not worth a row among the callers.
pub(crate) const MIN_CALLER: f64 = 0.5;
/// The most methods above that percentage that a shortened report holds: the heaviest.
const MAX_CALLERS: usize = 2048;

/// One event in tables, each with its heaviest row first. Shares are of the samples shown.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The event's name.
    pub event: String,
    /// The question that it answers.
    pub kind: EventKind,
    /// The unit of its weights.
    pub unit: Unit,
    /// The mean weight between two samples; 1 if unknown.
    pub interval: u64,
    /// The time recorded and selected; 0 if unknown.
    pub duration_ns: Nanos,
    /// The samples shown.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
    /// The idle samples that are left out, as a share of all.
    pub hidden_idle: Option<Share>,
    /// The samples in which a virtual thread held on to its carrier.
    pub pinned: Option<Share>,
    /// How far the event can be believed.
    pub trust: Trust,
    /// Every method, by self.
    pub methods: Vec<Method>,
    /// Every source line, by self; empty until [`Report::with_lines`].
    pub lines: Vec<Line>,
    /// Where the application waits or allocates; empty for events of running code.
    pub sites: Vec<Site>,
    /// The allocated or locked classes.
    pub classes: Vec<Group>,
    /// The thread states.
    pub states: Vec<Group>,
    /// The threads.
    pub threads: Vec<Group>,
}

impl Report {
    /// The report on one event of a profile to which the view's selection has been applied.
    pub fn of(profile: &Profile, id: EventId, view: &View) -> Report {
        let window = Selected::whole(profile);
        Rankings::of(&window, id, view)
            .and_then(|rankings| Report::shortened(&window, id, view, &rankings, usize::MAX))
            .expect("a profile in memory needs no reading")
    }

    /// The report with all that tables of so many rows can show, however many rows there are.
    pub(crate) fn shortened(
        window: &Selected,
        id: EventId,
        view: &View,
        rankings: &Rankings,
        rows: usize,
    ) -> io::Result<Report> {
        let event = window.event(id);
        Ok(Report {
            duration_ns: selected_time(&window.origin, &event, &view.selection),
            hidden_idle: hidden_state(&event, view).map(|_| rankings.hidden),
            event: event.name,
            kind: event.kind,
            unit: event.unit,
            interval: event.interval,
            samples: rankings.shown().samples,
            weight: rankings.shown().weight,
            pinned: rankings.pinned,
            trust: Trust::of_window(window, id),
            methods: leading_methods(rankings, rows)?,
            lines: Vec::new(),
            sites: leading_sites(rankings, rows)?,
            classes: rankings.classes().take(rows).collect::<io::Result<_>>()?,
            states: rankings.states.clone(),
            threads: rankings.threads().take(rows).collect::<io::Result<_>>()?,
        })
    }

    /// Keeps the first rows of each table.
    pub fn truncate(&mut self, rows: usize) {
        self.methods.truncate(rows);
        self.lines.truncate(rows);
        self.sites.truncate(rows);
        self.classes.truncate(rows);
        self.threads.truncate(rows);
    }

    /// The report with `lines`, which cost a second pass over the stacks.
    pub fn with_lines(profile: &Profile, id: EventId, view: &View) -> Report {
        Report {
            lines: lines(profile, &shown_samples(profile, id, view), view.names),
            ..Report::of(profile, id, view)
        }
    }
}

/// The first methods by self, the first of the application's, and those that may be among the callers.
fn leading_methods(rankings: &Rankings, rows: usize) -> io::Result<Vec<Method>> {
    let (mut kept, mut callers, mut has_application) = (Vec::new(), BTreeMap::new(), false);
    for (position, row) in rankings.names().filter(is_listed).enumerate() {
        let (method, callee) = row?;
        let is_first_of_application = method.application && !std::mem::replace(&mut has_application, true);
        if position < rows || is_first_of_application {
            kept.push((position, (method, callee)));
        } else if method.total.percent >= MIN_CALLER {
            callers.insert((Reverse(method.total.weight), position), (method, callee));
            if callers.len() > MAX_CALLERS {
                callers.pop_last();
            }
        }
    }
    kept.extend(callers.into_iter().map(|((_, position), row)| (position, row)));
    kept.sort_by_key(|&(position, _)| position);
    let totals: HashMap<&str, u64> =
        kept.iter().map(|(_, (method, _))| (method.name.as_str(), method.total.weight)).collect();
    // A callee that was not kept is lighter than any caller that can be shown.
    let has_no_other_callers = |(callee, weight): &(String, u64)| {
        totals.get(callee.as_str()).is_none_or(|&total| *weight as f64 >= SAME_SAMPLES * total as f64)
    };
    let forwards: Vec<bool> =
        kept.iter().map(|(_, (_, callee))| callee.as_ref().is_some_and(has_no_other_callers)).collect();
    Ok(kept
        .into_iter()
        .zip(forwards)
        .map(|((_, (method, _)), forwards)| Method { forwards, ..method })
        .collect())
}

/// The first sites of each state, both in and outside the application.
fn leading_sites(rankings: &Rankings, rows: usize) -> io::Result<Vec<Site>> {
    let mut seen = BTreeMap::<_, usize>::new();
    let mut leads = |site: &Site| {
        let seen = seen.entry((site.state, site.application)).or_default();
        *seen += 1;
        *seen <= rows
    };
    rankings.sites().filter(|site| site.as_ref().map_or(true, &mut leads)).collect()
}
