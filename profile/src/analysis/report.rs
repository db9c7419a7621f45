//! Everything that the tables say about one event.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io;

use serde::Serialize;

use super::by_label::{LabelGroup, groups};
use super::by_total::{MIN_TOTAL, claims};
use super::figure::{percent, share, time};
use super::holders::Holder;
use super::idle::hidden_state;
use super::lines::{Line, lines};
use super::methods::{Method, Share};
use super::rankings::{Rankings, SAME_SAMPLES, is_listed};
use super::sites::{Group, Site, tell_apart};
use super::{Consumer, GrowthSummary, Retained, Trust};
use crate::model::blame::UNKNOWN_HOLDER;
use crate::model::{EventId, EventKind, Nanos, Profile, Unit};
use crate::options::View;
use crate::transform::{Selected, selected_time};

/// The most candidates for the table by total that a shortened report holds: the heaviest.
const MAX_CALLERS: usize = 2048;
/// The most values of `--by` that get tables of their own.
const MAX_SPLIT: usize = 16;
/// Waits for known holders deserve `-e holder` from these percentages of the samples shown, and of the time recorded.
const MUCH_WAITING: [f64; 2] = [5.0, 1.0];
pub(super) const IN_MEMORY: &str = "a profile in memory needs no reading";

/// One event in tables, each with its fastest-growing and then its heaviest row first. Shares are of the samples shown.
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
    /// Of live objects or unfreed blocks, how much keeps growing.
    pub growth: Option<GrowthSummary>,
    /// How far the event can be believed.
    pub trust: Trust,
    /// Every method, by self.
    pub methods: Vec<Method>,
    /// The names of the methods that may be in the table by total, the best claim to a row first.
    pub by_total: Vec<String>,
    /// Every source line, by self; empty until [`Report::with_lines`].
    pub lines: Vec<Line>,
    /// Where the application waits or allocates; empty for events of running code.
    pub sites: Vec<Site>,
    /// Who kept others waiting; empty for any event but `holder`.
    pub holders: Vec<Holder>,
    /// With `--roots`, what holds the live objects. In JSON it stands beside the events.
    #[serde(skip)]
    pub retained: Vec<Retained>,
    /// The allocated or locked classes.
    pub classes: Vec<Group>,
    /// The thread states.
    pub states: Vec<Group>,
    /// Who used the running samples, as shares of those; empty for events that do not sample running code.
    pub split: Vec<Group>,
    /// The threads.
    pub threads: Vec<Group>,
    /// With `--by`, the values of the label.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<LabelGroup>,
}

impl Report {
    /// The report on one event of a profile to which the view's selection has been applied.
    pub fn of(profile: &Profile, id: EventId, view: &View) -> Report {
        let window = Selected::whole(profile);
        Rankings::of(&window, id, view)
            .and_then(|rankings| Report::shortened(&window, id, view, &rankings, usize::MAX))
            .expect(IN_MEMORY)
    }

    /// The report with all that tables of so many rows can show, however many rows there are.
    pub(crate) fn shortened(
        window: &Selected,
        id: EventId,
        view: &View,
        rankings: &Rankings,
        rows: usize,
    ) -> io::Result<Report> {
        let (event, methods) = (window.event(id), leading_methods(rankings, rows)?);
        let mut trust = Trust::of_window(window, id);
        trust.warnings.extend(unmatched_application(view, rankings));
        let duration_ns = selected_time(&window.origin, &event, &view.selection);
        trust.notes.extend(unknown_holders(rankings)?.or_else(|| holder_hint(window, rankings, duration_ns)));
        if event.kind == EventKind::NativeLock {
            trust.notes.extend(jvm_locks(rankings)?);
        }
        Ok(Report {
            split: rankings.split.iter().filter(|part| is_visible(part, &trust)).cloned().collect(),
            duration_ns,
            hidden_idle: hidden_state(&event, view).map(|_| rankings.hidden),
            event: event.name,
            kind: event.kind,
            unit: event.unit,
            interval: event.interval,
            samples: rankings.shown().samples,
            weight: rankings.shown().weight,
            pinned: rankings.pinned,
            growth: rankings.growth,
            trust,
            by_total: claims(&methods).into_iter().map(|method| method.name.clone()).collect(),
            methods,
            lines: Vec::new(),
            sites: leading_sites(rankings, rows)?,
            holders: rankings.holders().take(rows).collect::<io::Result<_>>()?,
            retained: Retained::of_event(window, id, view)?.unwrap_or_default(),
            classes: rankings.classes().take(rows).collect::<io::Result<_>>()?,
            states: rankings.states.clone(),
            threads: rankings.threads().take(rows).collect::<io::Result<_>>()?,
            by: by_label(window, id, view, rows)?,
        })
    }

    /// Keeps the first rows of each table.
    pub fn truncate(&mut self, rows: usize) {
        self.methods.truncate(rows);
        self.by_total.truncate(rows);
        self.lines.truncate(rows);
        self.sites.truncate(rows);
        self.holders.truncate(rows);
        self.classes.truncate(rows);
        self.threads.truncate(rows);
        self.by.truncate(rows);
        for LabelGroup { methods, sites, .. } in &mut self.by {
            methods.iter_mut().for_each(|methods| methods.truncate(rows));
            sites.iter_mut().for_each(|sites| sites.truncate(rows));
        }
    }

    /// The report with `lines`, which cost a second pass over the stacks.
    pub fn with_lines(profile: &Profile, id: EventId, view: &View) -> Report {
        Report::of_window(&Selected::whole(profile), id, view, usize::MAX).expect(IN_MEMORY)
    }

    /// The same for a window of any length, with all that tables of so many rows can show.
    pub fn of_window(window: &Selected, id: EventId, view: &View, rows: usize) -> io::Result<Report> {
        let report = Report::shortened(window, id, view, &Rankings::of(window, id, view)?, rows)?;
        Ok(Report { lines: lines(window, id, view, |_| true, rows)?, ..report })
    }
}

/// The groups of `--by`, the heaviest with their methods and sites.
fn by_label(window: &Selected, id: EventId, view: &View, rows: usize) -> io::Result<Vec<LabelGroup>> {
    let mut groups = groups(window, id, view, rows)?;
    let roots: Vec<&str> = groups.iter().take(MAX_SPLIT).map(|group| group.name.as_str()).collect();
    let each = if roots.is_empty() { Vec::new() } else { Rankings::of_roots(window, id, view, &roots)? };
    for (group, rankings) in groups.iter_mut().zip(each) {
        let is_root = |method: &io::Result<Method>| method.as_ref().is_ok_and(|it| it.name == group.name);
        let methods = rankings.methods().filter(|it| !is_root(it)).take(rows).collect::<io::Result<_>>()?;
        (group.methods, group.sites) = (Some(methods), Some(leading_sites(&rankings, rows)?));
    }
    Ok(groups)
}

/// A warning if `--app` names no method that has samples.
fn unmatched_application(view: &View, rankings: &Rankings) -> Option<String> {
    let given = &view.selection.application;
    let matches = || rankings.methods().any(|method| method.is_ok_and(|method| method.application));
    (!given.is_empty() && rankings.shown().samples > 0 && !matches()).then(|| {
        format!(
            "No sample is in {}; --app takes a package such as com.acme.shop, a class or a glob.",
            given.join(" or ")
        )
    })
}

/// What `[unknown holder]` means, if any sample has it.
fn unknown_holders(rankings: &Rankings) -> io::Result<Option<String>> {
    let mut weight = 0u64;
    for holder in rankings.holders() {
        let holder = holder?;
        weight = weight.saturating_add(if holder.method == UNKNOWN_HOLDER { holder.share.weight } else { 0 });
    }
    Ok((weight > 0).then(|| {
        format!(
            "{UNKNOWN_HOLDER} is the {} of the waiting for which no holder was found, as when a wait outlasts \
             the recording and what it waits for has no owner. The stacks under it are the waiters' own.",
            percent(share(weight, rankings.shown().weight))
        )
    }))
}

/// How much of the waiting for native locks was HotSpot's, if any.
fn jvm_locks(rankings: &Rankings) -> io::Result<Option<String>> {
    let mut weight = 0u64;
    for site in rankings.sites() {
        let site = site?;
        weight = weight.saturating_add(if site.jvm { site.share.weight } else { 0 });
    }
    Ok((weight > 0).then(|| {
        format!(
            "{} of the waiting, or {}, was for the JVM's own mutexes. Their sites are marked [JVM] and come last; \
             --where mutex=jvm selects them.",
            percent(share(weight, rankings.shown().weight)),
            time(Nanos(weight))
        )
    }))
}

/// The event to run next, if threads wait much for one another and the recording lacks it.
fn holder_hint(window: &Selected, rankings: &Rankings, duration: Nanos) -> Option<String> {
    let Share { percent, weight, .. } = rankings.blamed;
    let is_much =
        percent >= MUCH_WAITING[0] && (duration == Nanos(0) || share(weight, duration.0) >= MUCH_WAITING[1]);
    (is_much && window.events.iter().all(|event| event.kind != EventKind::Holder)).then(|| {
        format!(
            "Threads waited {} for other threads; -e holder shows what those did meanwhile.",
            time(Nanos(weight))
        )
    })
}

/// Whether a part of the split has samples, or would have if it had used any time.
fn is_visible(part: &Group, trust: &Trust) -> bool {
    let consumer = Consumer::ALL.into_iter().find(|consumer| consumer.name() == part.name);
    part.share.samples > 0 || consumer.is_some_and(|consumer| consumer.is_seen_by(trust))
}

/// The first methods by self, and those that may be in the table by total.
fn leading_methods(rankings: &Rankings, rows: usize) -> io::Result<Vec<Method>> {
    let (mut kept, mut callers) = (Vec::new(), BTreeMap::new());
    for (position, row) in rankings.names().filter(is_listed).enumerate() {
        let (method, callee) = row?;
        if position < rows {
            kept.push((position, (method, callee)));
        } else if method.total.percent >= MIN_TOTAL {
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

/// The first sites of each state, both with and without the application's frames. Those of HotSpot's own locks
/// come last.
fn leading_sites(rankings: &Rankings, rows: usize) -> io::Result<Vec<Site>> {
    let mut seen = BTreeMap::<_, usize>::new();
    let mut leads = |site: &Site| {
        let seen = seen.entry((site.state, site.nearest, site.jvm)).or_default();
        *seen += 1;
        *seen <= rows
    };
    let mut sites: Vec<Site> =
        rankings.sites().filter(|site| site.as_ref().map_or(true, &mut leads)).collect::<io::Result<_>>()?;
    sites.sort_by_key(|site| site.jvm);
    tell_apart(&mut sites);
    Ok(sites)
}
