//! The parts of a report as tables, shared by the summary and by `jprof report`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::sheet::{Cell, Sheet, Tone, bar, figures, words};
use crate::analysis::figure::{amount, count, counted, percent, time};
use crate::analysis::{Group, Line, Method, Report, Share, Site, Trust};
use crate::model::{EventKind, FrameKind, Nanos, Origin, ThreadState, Unit};

/// A method below this percentage is not worth a row among the callers.
const LEAST_CALLER: f64 = 0.5;
/// From this percentage native code is among them too, so that a busy collector or compiler shows.
const HEAVY_NATIVE: f64 = 10.0;
/// How many of the callers' rows each library gets before any gets more.
const ROWS_PER_LIBRARY: usize = 2;
/// How many times heavier a site with no application frame must be to take the row of one that has.
const APPLICATION_PREFERENCE: u64 = 10;

/// What was profiled, in one line; `None` if the input does not say.
pub fn describe_origin(origin: &Origin) -> Option<String> {
    let pid = (origin.pid != 0).then(|| format!("pid {}", origin.pid));
    let jvm = format!("{} {}", origin.jvm_name, origin.jvm_version);
    let program = format!("{} {}", origin.main_name().unwrap_or_default(), origin.arguments());
    let parts = [Some(program.trim()), pid.as_deref(), Some(jvm.trim())];
    let parts: Vec<&str> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(" · "))
}

/// What an event's samples stand for, in one line.
pub fn describe_event(report: &Report) -> String {
    let name = if report.kind == EventKind::Live { "live objects" } else { &report.event };
    let mut text = format!("{name}: {}", counted(report.samples, "sample"));
    if report.duration_ns != Nanos(0) {
        text += &format!(" in {}", time(report.duration_ns));
    }
    if report.interval > 1 {
        text += &format!(", one per {}", amount(report.interval, report.unit));
    }
    let weight = amount(report.weight, report.unit);
    let per_second = report.weight as f64 / report.duration_ns.0 as f64 * 1e9;
    let (meaning, rate) = match (report.kind, report.unit) {
        _ if report.weight == report.samples => return text,
        (EventKind::Cpu, Unit::Nanoseconds) => ("of CPU", Some(format!("{:.2} cores", per_second / 1e9))),
        (EventKind::Wall | EventKind::Safepoint, Unit::Nanoseconds) => {
            ("of thread time", Some(format!("{:.1} threads", per_second / 1e9)))
        }
        (EventKind::Alloc, _) => ("allocated", Some(format!("{}/s", amount(per_second as u64, report.unit)))),
        (EventKind::Live, _) => ("still reachable", None),
        (EventKind::Lock, _) => ("waited", None),
        _ => ("in all", None),
    };
    let rate = rate.filter(|_| per_second.is_finite()).map(|rate| format!(" ({rate})"));
    format!("{text} · {weight} {meaning}{}", rate.unwrap_or_default())
}

/// A line each on the split by state, the time pinned, and the idle samples that are hidden.
pub fn describe_states(report: &Report) -> Vec<String> {
    let states = report.states.iter().map(|state| format!("{} {}", state.name, percent(state.share.percent)));
    let lines = [
        (report.kind == EventKind::Wall && report.samples > 0)
            .then(|| format!("states: {}", states.collect::<Vec<_>>().join(" · "))),
        report.pinned.map(|pinned| {
            let (time, part) = (amount(pinned.weight, report.unit), percent(pinned.percent));
            format!("pinned: virtual threads held their carriers for {time} ({part})")
        }),
        report.hidden_idle.filter(|idle| idle.samples > 0).map(|idle| {
            let (samples, part) = (counted(idle.samples, "idle sample"), percent(idle.percent));
            format!("hidden: {samples} ({part} of all); --state all shows them")
        }),
    ];
    lines.into_iter().flatten().collect()
}

/// `java.net.Socket.connect` as `Socket.connect`, for where a name is only context.
fn without_package(name: &str) -> &str {
    let mut rest = name;
    while let Some((part, after)) = rest.split_once('.')
        && part.starts_with(char::is_lowercase)
        && !part.contains(['(', '$'])
    {
        rest = after;
    }
    // An obfuscated class looks like a package.
    if rest.starts_with(char::is_uppercase) { rest } else { name }
}

/// A site's method with what it waits in or allocates, and who called it.
pub fn describe_site(site: &Site) -> String {
    let mut text = site.method.clone();
    match (&site.class, &site.waits_in) {
        (Some(class), _) => text += &format!(" → {}", without_package(class)),
        (None, Some(call)) => text += &format!(" → {}", without_package(call)),
        (None, None) if site.state == ThreadState::Lock && site.application => text += " → synchronized",
        (None, None) => {}
    }
    if let Some(caller) = &site.caller {
        text += &format!(" (from {})", without_package(caller));
    }
    text + if site.pinned { " [pinned]" } else { "" }
}

/// The figures of a trust summary, then its notes and warnings.
pub(super) fn trust(sheet: &mut Sheet, label: &str, trust: &Trust) -> io::Result<()> {
    sheet.wrapped(label, trust.facts(), " · ", Tone::Faint)?;
    trust.notes.iter().try_for_each(|note| sheet.sentence("note: ", note, Tone::Plain))?;
    trust.warnings.iter().try_for_each(|warning| sheet.sentence("warning: ", warning, Tone::Warm))
}

/// Writes the tables of one report.
pub(super) struct Tables<'a, 'b> {
    pub sheet: &'a mut Sheet<'b>,
    pub report: &'a Report,
    /// Whether amounts are weights, not sample counts.
    pub weights: bool,
    /// Whether each share has its sampling error beside it.
    pub errors: bool,
}

impl Tables<'_, '_> {
    fn amount_heading(&self) -> &'static str {
        match self.report.unit {
            _ if !self.weights => "SAMPLES",
            Unit::Nanoseconds => "TIME",
            Unit::Bytes => "BYTES",
            Unit::Count => "EVENTS",
        }
    }

    fn amount(&self, share: Share) -> Cell {
        if self.weights { amount(share.weight, self.report.unit) } else { count(share.samples) }.into()
    }

    fn error(&self, share: Share) -> Cell {
        let is_shown = self.errors && share.samples > 0;
        Cell(if is_shown { format!("±{:.1}", share.error) } else { String::new() }, Tone::Faint)
    }

    /// The cells under SELF, ±, TOTAL and ±, then the amount and bar of `ranked`.
    fn own_and_total(&self, own: Share, total: Share, ranked: Share) -> Vec<Cell> {
        let (own_cell, total_cell) = (percent(own.percent).into(), percent(total.percent).into());
        vec![
            own_cell,
            self.error(own),
            total_cell,
            self.error(total),
            self.amount(ranked),
            bar(ranked.percent),
        ]
    }

    fn ranking(&mut self, heading: &str, rows: Vec<(Vec<Cell>, String, Option<String>)>) -> io::Result<()> {
        let amount = figures(self.amount_heading());
        let columns = [
            figures("SELF"),
            words(""),
            figures("TOTAL"),
            words(""),
            amount,
            words(""),
            words(heading),
            words(""),
        ];
        let row = |(mut cells, name, remark): (Vec<Cell>, String, Option<String>)| {
            cells.extend([name.into(), Cell(remark.unwrap_or_default(), Tone::Faint)]);
            cells
        };
        self.sheet.table(&columns, rows.into_iter().map(row))
    }

    pub fn methods<'m>(
        &mut self,
        heading: &str,
        methods: impl Iterator<Item = &'m Method>,
    ) -> io::Result<()> {
        let row = |method: &Method| {
            (self.own_and_total(method.own, method.total, method.own), method.name.clone(), None)
        };
        self.ranking(heading, methods.map(row).collect())
    }

    /// The heaviest methods by total, but for the first `listed` by self.
    ///
    /// A server's stacks begin with dozens of frames that all have the same total. So a method that only
    /// forwards, or whose library has its rows already, gets one only if there is room.
    pub fn callers(&mut self, listed: usize, limit: usize) -> io::Result<()> {
        let has_application = self.report.methods.iter().any(|method| method.application);
        let is_heavy_native = |method: &Method| {
            method.kind == FrameKind::Native && !method.forwards && method.total.percent >= HEAVY_NATIVE
        };
        let mut methods: Vec<&Method> = (self.report.methods.iter().skip(listed))
            .filter(|method| method.total.percent >= LEAST_CALLER || limit == usize::MAX)
            .filter(|method| method.total.weight > method.own.weight || listed == 0)
            .filter(|method| {
                method.application || !has_application || (listed > 0 && is_heavy_native(method))
            })
            .collect();
        methods.sort_by_key(|method| (method.forwards, Reverse(method.total.weight)));
        let mut rows_of_library = BTreeMap::new();
        let mut round = |library| {
            let rows: &mut usize = rows_of_library.entry(library).or_default();
            *rows += 1;
            (*rows - 1) / ROWS_PER_LIBRARY
        };
        let mut ranked: Vec<_> = methods
            .into_iter()
            .map(|method| (method.forwards, method.library.as_ref().map_or(0, &mut round), method))
            .collect();
        ranked.sort_by_key(|&(forwards, round, _)| (forwards && round > 0, forwards || round > 0, round));
        let mut methods: Vec<&Method> = ranked.into_iter().take(limit).map(|(.., method)| method).collect();
        methods.sort_by_key(|method| (Reverse(method.total.weight), !method.forwards));
        let row = |method: &Method| {
            (self.own_and_total(method.own, method.total, method.total), method.name.clone(), None)
        };
        self.ranking("METHOD, BY TOTAL", methods.into_iter().map(row).collect())
    }

    pub fn lines<'l>(&mut self, heading: &str, lines: impl Iterator<Item = &'l Line>) -> io::Result<()> {
        let row = |line: &Line| {
            let source = line.source.as_deref().map(|text| text.trim().replace('\t', " "));
            (
                self.own_and_total(line.own, line.total, line.own),
                format!("{}:{}", line.method, line.line),
                source,
            )
        };
        self.ranking(heading, lines.map(row).collect())
    }

    fn shares(&mut self, heading: &str, rows: Vec<(Share, Option<Nanos>, &str, String)>) -> io::Result<()> {
        let row = |(share, age, state, name): (Share, Option<Nanos>, &str, String)| {
            let (first, age) = (percent(share.percent).into(), age.map(time).unwrap_or_default().into());
            vec![
                first,
                self.error(share),
                self.amount(share),
                age,
                bar(share.percent),
                state.into(),
                name.into(),
            ]
        };
        let rows: Vec<_> = rows.into_iter().map(row).collect();
        let amount = figures(self.amount_heading());
        let columns =
            [figures("SHARE"), words(""), amount, figures("AGE"), words(""), words("STATE"), words(heading)];
        self.sheet.table(&columns, rows)
    }

    pub fn groups(&mut self, heading: &str, groups: &[Group], limit: usize) -> io::Result<()> {
        let rows = groups.iter().take(limit).map(|group| (group.share, group.age_ns, "", group.name.clone()));
        self.shares(heading, rows.collect())
    }

    /// The heaviest sites. The application's come first, and among those of `wall`, the ones that wait.
    pub fn sites(&mut self, heading: &str, limit: usize) -> io::Result<()> {
        let is_wall = self.report.kind == EventKind::Wall;
        let mut sites: Vec<&Site> = self.report.sites.iter().collect();
        if is_wall {
            // The slow call under a lock has one thread, and those queued for the lock have hundreds,
            // so each state is sure of a row.
            let mut seen = BTreeSet::new();
            let mut leads = |site: &Site| seen.insert(site.state);
            let mut ranked: Vec<_> =
                sites.iter().map(|&site| (!(site.application && leads(site)), site)).collect();
            ranked.sort_by_key(|&(follows, site)| {
                (
                    follows,
                    Reverse(site.share.weight / if site.application { 1 } else { APPLICATION_PREFERENCE }),
                )
            });
            sites = ranked.into_iter().take(limit).map(|(_, site)| site).collect();
            sites.sort_by_key(|site| {
                (!site.application, site.state == ThreadState::Running, Reverse(site.share.weight))
            });
        }
        let state = |site: &Site| if is_wall { site.state.name() } else { "" };
        let rows = sites
            .into_iter()
            .take(limit)
            .map(|site| (site.share, site.age_ns, state(site), describe_site(site)));
        self.shares(heading, rows.collect())
    }

    /// The event's line, and what is hidden or pinned.
    pub fn header(&mut self) -> io::Result<()> {
        self.sheet.line(&describe_event(self.report), Tone::Strong)?;
        describe_states(self.report).iter().try_for_each(|line| self.sheet.line(line, Tone::Plain))
    }

    /// The tables that answer the event's question, with at most so many rows in the first, second and third.
    pub fn body(&mut self, [first, second, third]: [usize; 3]) -> io::Result<()> {
        let report = self.report;
        let by_self = |limit| report.methods.iter().take(limit).filter(|method| method.own.samples > 0);
        match report.kind {
            EventKind::Wall => {
                self.sites("METHOD → WHAT IT WAITS IN", first)?;
                self.callers(0, second)
            }
            EventKind::Lock => {
                self.sites("WAITING METHOD → LOCK", first)?;
                self.groups("LOCK CLASS", &report.classes, second)?;
                self.callers(0, third)
            }
            EventKind::Alloc | EventKind::Live => {
                self.sites("APPLICATION METHOD → CLASS", first)?;
                self.groups("CLASS", &report.classes, second)?;
                self.methods("ALLOCATING METHOD", by_self(third))
            }
            _ => {
                self.methods("METHOD, BY SELF", by_self(first))?;
                self.callers(by_self(first).count(), second)
            }
        }
    }
}
