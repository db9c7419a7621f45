//! The parts of a report as tables, shared by the summary and by `jprof report`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::io;

use super::sheet::{Cell, Column, Emphasis, Sheet, bar, figures, words};
use crate::analysis::application::Owner;
use crate::analysis::figure::{amount, count, counted, percent, time};
use crate::analysis::{Group, LabelGroup, Line, MIN_TOTAL, Method, Report, Share, Site, Trust};
use crate::model::{EventKind, Nanos, Rate, ReportTable, ThreadState, Unit};

/// From this percentage on, a part goes for the whole.
const NEARLY_ALL: f64 = 90.0;
/// How many times heavier a site with no application frame must be to take the row of one that has.
const APPLICATION_PREFERENCE: u64 = 10;

/// What an event's samples stand for, in one line.
pub fn describe_event(report: &Report) -> String {
    let spec = report.kind.spec();
    let name = spec.title.unwrap_or(&report.event);
    let mut text = format!("{name}: {}", counted(report.samples, "sample"));
    if report.duration_ns != Nanos(0) {
        text += &format!(" in {}", time(report.duration_ns));
    }
    if report.interval > 1 && report.kind == EventKind::Trace {
        text += &format!(", each of {} or more", amount(report.interval, report.unit));
    } else if report.interval > 1 {
        // Large objects, and an interval that was raised under load, make for heavier samples.
        let is_sparser =
            report.unit == Unit::Bytes && report.weight / report.samples.max(1) / 2 >= report.interval;
        let more = if is_sparser { " or more" } else { "" };
        text += &format!(", one per {}{more}", amount(report.interval, report.unit));
    }
    if report.weight == report.samples {
        return text;
    }
    // Another recorder may count an event in another unit.
    let spec = if report.unit == spec.unit { spec } else { EventKind::Unknown.spec() };
    let (weight, meaning) = (amount(report.weight, report.unit), spec.total);
    let per_second = report.weight as f64 / report.duration_ns.0 as f64 * 1e9;
    let rate = spec.rate.filter(|_| per_second.is_finite()).map(|rate| match rate {
        Rate::Cores => format!(" ({:.2} cores)", per_second / 1e9),
        Rate::Threads => format!(" ({:.1} threads)", per_second / 1e9),
        Rate::PerSecond => format!(" ({}/s)", amount(per_second as u64, report.unit)),
    });
    format!("{text} · {weight} {meaning}{}", rate.unwrap_or_default())
}

/// A line each on the states, who used the running time, growth, the time pinned, and the idle samples that are hidden.
pub fn describe_states(report: &Report) -> Vec<String> {
    let listed = |groups: &[Group]| {
        let parts = groups.iter().map(|group| format!("{} {}", group.name, percent(group.share.percent)));
        parts.collect::<Vec<_>>().join(" · ")
    };
    let has_states = report.kind.spec().has_states;
    let lines = [
        (has_states && report.samples > 0).then(|| format!("states: {}", listed(&report.states))),
        (!report.split.is_empty())
            .then(|| format!("{}: {}", if has_states { "running" } else { "split" }, listed(&report.split))),
        report.growth.map(|growth| format!("growth: {}", growth.facts().join(" · "))),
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

pub(super) fn on_pool(pool: &Option<String>) -> String {
    pool.as_ref().map(|pool| format!(" on {pool}")).unwrap_or_default()
}

/// ` (62%)`, or nothing for nearly all.
pub(super) fn part(percent: f64) -> String {
    if percent < NEARLY_ALL { format!(" ({percent:.0}%)") } else { String::new() }
}

/// `java.net.Socket.connect` as `Socket.connect`, for where a name is only context.
pub(super) fn without_package(name: &str) -> &str {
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

/// A site as a chain of calls from the application's method, then that method's callers, the threads' pool and
/// the main holder.
pub fn describe_site(site: &Site) -> String {
    let mut callers = site.callers[..site.telling_callers].iter();
    let own = if site.application { None } else { callers.next() };
    let mut text =
        own.map_or(site.method.clone(), |own| format!("{own} → {}", without_package(&site.method)));
    match (&site.class, &site.waits_in) {
        (Some(class), _) => text += &format!(" → {}", without_package(class)),
        (None, Some(call)) => text += &format!(" → {}", without_package(call)),
        (None, None) if site.state == ThreadState::Lock && site.nearest > Owner::Jdk => {
            text += " → synchronized"
        }
        (None, None) => {}
    }
    let callers: Vec<&str> = callers.map(|caller| without_package(caller)).collect();
    if !callers.is_empty() {
        text += &format!(" (from {})", callers.join(" ← "));
    }
    if site.pinned {
        text += " [pinned]";
    }
    if site.jvm {
        text += " [JVM]";
    }
    text += &on_pool(&site.pool);
    if let Some((holder, percent)) = site.holder.as_ref().zip(site.holder_percent) {
        text += &format!(" · holder {holder}{}{}", on_pool(&site.holder_pool), part(percent));
    }
    text
}

/// The figures of a trust summary, then its notes and warnings.
pub(super) fn trust(sheet: &mut Sheet, label: &str, trust: &Trust) -> io::Result<()> {
    sheet.wrapped(label, trust.facts(), " · ", Emphasis::Faint)?;
    trust.notes.iter().try_for_each(|note| sheet.sentence("note: ", note, Emphasis::Plain))?;
    trust.warnings.iter().try_for_each(|warning| sheet.sentence("warning: ", warning, Emphasis::Warm))
}

/// How the figures of one report are shown.
#[derive(Clone, Copy)]
pub(super) struct Figures {
    pub unit: Unit,
    /// Whether amounts are weights, not sample counts.
    pub weights: bool,
    /// Whether each share has its sampling error beside it.
    pub errors: bool,
}

impl Figures {
    fn amount_column(self) -> Column<'static> {
        figures(match self.unit {
            _ if !self.weights => "SAMPLES",
            Unit::Nanoseconds => "TIME",
            Unit::Bytes => "BYTES",
            Unit::Count => "EVENTS",
        })
    }

    fn amount(self, share: Share) -> Cell {
        if self.weights { amount(share.weight, self.unit) } else { count(share.samples) }.into()
    }

    fn growing(self, share: Share) -> Cell {
        Cell(if share.growing > 0 { amount(share.growing, self.unit) } else { String::new() }, Emphasis::Warm)
    }

    fn error(self, share: Share) -> Cell {
        let is_shown = self.errors && share.samples > 0;
        Cell(if is_shown { format!("±{:.1}", share.error) } else { String::new() }, Emphasis::Faint)
    }

    fn ranking_columns(self, heading: &str) -> [Column<'_>; 9] {
        let (own, total, amount) = (figures("SELF"), figures("TOTAL"), self.amount_column());
        [own, words(""), total, words(""), amount, figures("GROWING"), words(""), words(heading), words("")]
    }

    /// The cells under SELF, ±, TOTAL and ±, the amount and bar of `ranked`, a name and a remark.
    fn ranking_row(
        self,
        [own, total, ranked]: [Share; 3],
        name: String,
        remark: Option<String>,
    ) -> Vec<Cell> {
        vec![
            percent(own.percent).into(),
            self.error(own),
            percent(total.percent).into(),
            self.error(total),
            self.amount(ranked),
            self.growing(ranked),
            bar(ranked.percent),
            name.into(),
            Cell(remark.unwrap_or_default(), Emphasis::Faint),
        ]
    }

    fn method_row(self, method: &Method) -> Vec<Cell> {
        self.ranking_row([method.own, method.total, method.own], method.name.clone(), None)
    }

    pub fn share_columns(self, heading: &str) -> [Column<'_>; 8] {
        [
            figures("SHARE"),
            words(""),
            self.amount_column(),
            figures("GROWING"),
            figures("AGE"),
            words(""),
            words("STATE"),
            words(heading),
        ]
    }

    pub fn share_row(self, share: Share, age: Option<Nanos>, state: &str, name: String) -> Vec<Cell> {
        let (first, age) = (percent(share.percent).into(), age.map(time).unwrap_or_default().into());
        vec![
            first,
            self.error(share),
            self.amount(share),
            self.growing(share),
            age,
            bar(share.percent),
            state.into(),
            name.into(),
        ]
    }

    fn group_row(self, group: &Group) -> Vec<Cell> {
        self.share_row(group.share, group.age_ns, "", group.name.clone())
    }
}

/// Writes the tables of one report.
pub(super) struct Tables<'a, 'b> {
    pub sheet: &'a mut Sheet<'b>,
    pub report: &'a Report,
    pub figures: Figures,
}

impl Tables<'_, '_> {
    pub fn methods<'m>(
        &mut self,
        heading: &str,
        methods: impl Iterator<Item = &'m Method>,
    ) -> io::Result<()> {
        let figures = self.figures;
        self.sheet.table(&figures.ranking_columns(heading), methods.map(|method| figures.method_row(method)))
    }

    /// The same for a table of any length.
    pub fn all_methods<Rows>(&mut self, heading: &str, methods: impl Fn() -> Rows) -> io::Result<()>
    where
        Rows: Iterator<Item = io::Result<Method>>,
    {
        let figures = self.figures;
        let rows = || methods().map(|method| Ok(figures.method_row(&method?)));
        self.sheet.long_table(&figures.ranking_columns(heading), rows)
    }

    /// The methods with the best claim to a row by total, but for the first `listed` by self.
    pub fn callers(&mut self, listed: usize, limit: usize) -> io::Result<()> {
        let unlisted: HashMap<&str, &Method> =
            self.report.methods.iter().skip(listed).map(|method| (method.name.as_str(), method)).collect();
        let mut methods: Vec<&Method> = (self.report.by_total.iter())
            .filter_map(|name| unlisted.get(name.as_str()).copied())
            .filter(|method| method.total.percent >= MIN_TOTAL || limit == usize::MAX)
            .take(limit)
            .collect();
        methods.sort_by_key(|method| {
            (Reverse((method.total.growing, method.total.weight)), !method.application, !method.forwards)
        });
        let figures = self.figures;
        let row = |it: &Method| figures.ranking_row([it.own, it.total, it.total], it.name.clone(), None);
        self.sheet.table(&figures.ranking_columns("METHOD, BY TOTAL"), methods.into_iter().map(row))
    }

    pub fn lines<'l>(&mut self, heading: &str, lines: impl Iterator<Item = &'l Line>) -> io::Result<()> {
        let figures = self.figures;
        let row = |line: &Line| {
            let source = line.source.as_deref().map(|text| text.trim().replace('\t', " "));
            figures.ranking_row(
                [line.own, line.total, line.own],
                format!("{}:{}", line.method, line.line),
                source,
            )
        };
        self.sheet.table(&figures.ranking_columns(heading), lines.map(row))
    }

    pub fn groups(&mut self, heading: &str, groups: &[Group], limit: usize) -> io::Result<()> {
        let figures = self.figures;
        self.sheet
            .table(&figures.share_columns(heading), groups.iter().take(limit).map(|it| figures.group_row(it)))
    }

    /// The same for a table of any length.
    pub fn all_groups<Rows>(&mut self, heading: &str, groups: impl Fn() -> Rows) -> io::Result<()>
    where
        Rows: Iterator<Item = io::Result<Group>>,
    {
        let figures = self.figures;
        self.sheet
            .long_table(&figures.share_columns(heading), || groups().map(|it| Ok(figures.group_row(&it?))))
    }

    /// The heaviest sites. Among those of `wall`, the waits come first, and among those, the application's.
    pub fn sites(&mut self, heading: &str, limit: usize) -> io::Result<()> {
        let has_states = self.report.kind.spec().has_states;
        let mut sites: Vec<&Site> = self.report.sites.iter().collect();
        if has_states {
            // The slow call under a lock has one thread, and those queued for the lock have hundreds,
            // so each state is sure of a row.
            let mut seen = BTreeSet::new();
            let mut leads = |site: &Site| seen.insert(site.state);
            let has_application = |site: &Site| site.nearest == Owner::Application;
            let mut ranked: Vec<_> =
                sites.iter().map(|&site| (!(has_application(site) && leads(site)), site)).collect();
            ranked.sort_by_key(|&(follows, site)| {
                let handicap = if has_application(site) { 1 } else { APPLICATION_PREFERENCE };
                (follows, Reverse(site.share.weight / handicap))
            });
            sites = ranked.into_iter().take(limit).map(|(_, site)| site).collect();
            sites.sort_by_key(|site| {
                let leads = has_application(site) && site.share.percent >= MIN_TOTAL;
                (site.state.broader() == ThreadState::Running, !leads, Reverse(site.share.weight))
            });
        }
        let state = |site: &Site| if has_states { site.state.name() } else { "" };
        let figures = self.figures;
        let row = |site: &Site| figures.share_row(site.share, site.age_ns, state(site), describe_site(site));
        self.sheet.table(&figures.share_columns(heading), sites.into_iter().take(limit).map(row))
    }

    /// The values of `--by`, each with a line on the heaviest of its sites or methods.
    pub fn by_label(&mut self, limit: usize, details: usize) -> io::Result<()> {
        let (figures, spec) = (self.figures, self.report.kind.spec());
        let mut rows = Vec::new();
        for LabelGroup { name, share, methods, sites, .. } in self.report.by.iter().take(limit) {
            let mut row = figures.share_row(*share, None, "", name.clone());
            row.last_mut().into_iter().for_each(|cell| cell.1 = Emphasis::Strong);
            rows.push(row);
            let sites = sites.iter().flatten().map(|site| {
                (site.share, if spec.has_states { site.state.name() } else { "" }, describe_site(site))
            });
            let methods = methods.iter().flatten().map(|method| (method.own, "", method.name.clone()));
            let parts =
                sites.chain(methods.filter(|_| !spec.has_sites())).filter(|(part, ..)| part.samples > 0);
            for (part, state, name) in parts.take(details) {
                let mut row =
                    figures.share_row(part, None, state, format!("  {:>6}  {name}", percent(part.percent)));
                // The share is of the group, so it stands with the name and not in the event's columns.
                [0, 1, 5].into_iter().for_each(|column| row[column] = "".into());
                rows.push(row);
            }
        }
        let heading =
            if spec.has_sites() { "LABEL, AND ITS SITES" } else { "LABEL, AND ITS METHODS BY SELF" };
        self.sheet.table(&figures.share_columns(heading), rows)
    }

    /// The event's line, and what is hidden or pinned.
    pub fn header(&mut self) -> io::Result<()> {
        self.sheet.line(&describe_event(self.report), Emphasis::Strong)?;
        describe_states(self.report).iter().try_for_each(|line| self.sheet.line(line, Emphasis::Plain))
    }

    /// The tables that answer the event's question, with at most so many rows in the first, second and third.
    pub fn body(&mut self, rows: [usize; 3]) -> io::Result<()> {
        let (report, mut listed) = (self.report, 0);
        self.sheet.retained(&report.retained, rows[1])?;
        for (&table, limit) in report.kind.spec().tables.iter().zip(rows) {
            match table {
                ReportTable::Methods(heading) => {
                    let by_self = report.methods.iter().take(limit).filter(|method| method.own.samples > 0);
                    listed = by_self.clone().count();
                    self.methods(heading, by_self)?
                }
                ReportTable::Callers => self.callers(listed, limit)?,
                ReportTable::Sites(_) if report.kind == EventKind::Holder => self.holders(limit)?,
                ReportTable::Sites(heading) => self.sites(heading, limit)?,
                ReportTable::Classes(heading) => self.groups(heading, &report.classes, limit)?,
            }
        }
        Ok(())
    }
}
