//! Everything that the tables say about one event.

use serde::Serialize;

use super::Trust;
use super::lines::{Line, lines};
use super::methods::{Mass, Method, Methods, Share};
use super::sites::{Group, Site, sum_by};
use super::threads::threads;
use crate::model::{EventId, EventKind, FrameKind, Id, Nanos, Profile, Sample, ThreadState, Unit};
use crate::options::View;
use crate::transform::selected_time;

/// Whether views for people leave out the event's idle samples: they do unless states were chosen.
pub fn hides_idle(profile: &Profile, event: EventId, view: &View) -> bool {
    let is_wall = profile.events.get(event.index()).is_some_and(|event| event.kind == EventKind::Wall);
    is_wall && view.selection.states.is_empty()
}

/// The samples of an event that views for people show.
pub fn shown_samples<'a>(profile: &'a Profile, event: EventId, view: &View) -> Vec<&'a Sample> {
    let hidden = hides_idle(profile, event, view).then_some(ThreadState::Idle);
    profile.samples_of(event).filter(|sample| Some(sample.state) != hidden).collect()
}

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
        let event = profile.events.get(id.index()).cloned().unwrap_or_default();
        let methods = Methods::readable(profile, shown_samples(profile, id, view), view.names);
        let (whole, end) =
            (methods.whole, (event.kind == EventKind::Live).then_some(profile.origin.duration));
        let samples = || methods.samples.iter().map(|&(_, sample)| sample);
        let group = |name, (share, age_ns)| Group { name, share, age_ns };
        let states = sum_by(samples().map(|sample| (sample.state, sample)), whole, None).into_iter();
        let pinned = methods.tree.names.iter().find(|&(name, _)| methods.is_pinned(name));
        let mut rows = methods.rows();
        rows.retain(|row| row.kind != FrameKind::Class || row.own.samples > 0);
        Report {
            duration_ns: selected_time(&profile.origin, &event, &view.selection),
            event: event.name,
            kind: event.kind,
            unit: event.unit,
            interval: event.interval,
            samples: whole.amount.samples,
            weight: whole.amount.weight,
            hidden_idle: hides_idle(profile, id, view).then(|| idle_share(profile, id)),
            pinned: pinned.map(|(name, _)| methods.row(name).total),
            trust: Trust::of(profile, id),
            methods: rows,
            lines: Vec::new(),
            sites: if Report::has_sites(event.kind) { methods.sites(end) } else { Vec::new() },
            classes: methods.classes(end),
            states: states.map(|(state, share, age)| group(state.name().to_owned(), (share, age))).collect(),
            threads: threads(profile, samples(), whole),
        }
    }

    /// Whether an event is about waiting or allocating, and so has `sites`.
    pub fn has_sites(kind: EventKind) -> bool {
        matches!(kind, EventKind::Wall | EventKind::Alloc | EventKind::Live | EventKind::Lock)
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

fn idle_share(profile: &Profile, event: EventId) -> Share {
    let (mut idle, mut all) = (Mass::default(), Mass::default());
    for sample in profile.samples_of(event) {
        all += sample.into();
        if sample.state == ThreadState::Idle {
            idle += sample.into();
        }
    }
    idle.share_of(all)
}
