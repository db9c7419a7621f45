//! The recent windows of a recording, and what the user has chosen to see of them.

use std::collections::VecDeque;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use jprof_profile::analysis::{Deadlock, Focus, Report, Share, SpanRow, Spans, Stalls};
use jprof_profile::formats::text::{describe_holder, describe_holding, describe_site};
use jprof_profile::model::{EventId, Id, Profile};
use jprof_profile::options::View;
use jprof_profile::transform::{Merger, Selected, select};

/// How many of the latest windows can be shown together; the first is the default.
const SPANS: [usize; 3] = [10, 60, 1];
const PAGE_ROWS: isize = 20;

/// What the table lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Labels,
    Sites,
    BySelf,
    ByTotal,
    Lines,
    Threads,
}

/// What the loop does after a key.
#[derive(Debug, PartialEq)]
pub enum Step {
    Continue,
    Quit,
}

/// A row of the table.
pub struct Row {
    /// The share that ranks it.
    pub share: Share,
    /// A method's or line's self and total.
    pub own_and_total: Option<(Share, Share)>,
    pub text: String,
    /// The method that Enter opens.
    method: Option<String>,
}

/// Everything that the screen shows.
pub struct State {
    view: View,
    windows: VecDeque<Profile>,
    span: usize,
    event: usize,
    tab: usize,
    /// The windows in the span, merged; it stands still during a pause.
    pub profile: Profile,
    pub report: Option<Report>,
    pub stalls: Option<Stalls>,
    pub deadlocks: Vec<Deadlock>,
    /// The requests and traced calls, and what to say of a selection that finds nothing.
    pub spans: Vec<SpanRow>,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
    pub cursor: usize,
    /// The name of the opened method, and its figures unless it has left the span.
    pub opened: Option<(String, Option<Focus>)>,
    pub filter: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// What is shown until the first window ends.
    pub progress: String,
}

impl State {
    /// The view before the first window.
    pub fn new(view: View) -> State {
        State {
            view,
            windows: VecDeque::new(),
            span: 0,
            event: 0,
            tab: 0,
            profile: Profile::default(),
            report: None,
            stalls: None,
            deadlocks: Vec::new(),
            spans: Vec::new(),
            warnings: Vec::new(),
            rows: Vec::new(),
            cursor: 0,
            opened: None,
            filter: String::new(),
            is_typing: false,
            is_paused: false,
            progress: "Waiting for the first samples".to_owned(),
        }
    }

    /// Takes the windows that have ended since the last call.
    pub fn add(&mut self, windows: impl IntoIterator<Item = Profile>) {
        let before = self.windows.len();
        self.windows.extend(windows);
        let has_grown = self.windows.len() > before;
        self.windows.drain(..self.windows.len().saturating_sub(SPANS.into_iter().max().unwrap_or(1)));
        if has_grown && !self.is_paused {
            self.merge_span();
        }
    }

    /// The tabs that the event has, and the current one.
    pub fn tabs(&self) -> (Vec<Tab>, Tab) {
        let has_sites = self.report.as_ref().is_some_and(|report| report.kind.spec().has_sites());
        let first = [self.view.selection.by.as_ref().map(|_| Tab::Labels), has_sites.then_some(Tab::Sites)];
        let tabs: Vec<Tab> = first
            .into_iter()
            .flatten()
            .chain([Tab::BySelf, Tab::ByTotal, Tab::Lines, Tab::Threads])
            .collect();
        let current = tabs[self.tab % tabs.len()];
        (tabs, current)
    }

    /// Does what a key asks.
    pub fn press(&mut self, key: KeyEvent) -> Step {
        let tabs = self.tabs().0.len();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Step::Quit,
            KeyCode::Char(character) if self.is_typing => self.filter.push(character),
            KeyCode::Backspace if self.is_typing => drop(self.filter.pop()),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Char('q') => return Step::Quit,
            KeyCode::Esc | KeyCode::Enter if self.opened.is_some() => self.opened = None,
            KeyCode::Esc => (self.filter, self.is_typing) = (String::new(), false),
            KeyCode::Enter => self.open(self.rows.get(self.cursor).and_then(|row| row.method.clone())),
            KeyCode::Char('/') => (self.is_typing, self.opened, self.cursor) = (true, None, 0),
            KeyCode::Right | KeyCode::Tab | KeyCode::Char('l') => self.show_tab((self.tab + 1) % tabs),
            KeyCode::Left | KeyCode::BackTab | KeyCode::Char('h') => {
                self.show_tab((self.tab + tabs - 1) % tabs)
            }
            KeyCode::Down | KeyCode::Char('j') => self.move_cursor(1),
            KeyCode::Up | KeyCode::Char('k') => self.move_cursor(-1),
            KeyCode::PageDown => self.move_cursor(PAGE_ROWS),
            KeyCode::PageUp => self.move_cursor(-PAGE_ROWS),
            KeyCode::Home => self.move_cursor(isize::MIN),
            KeyCode::End => self.move_cursor(isize::MAX),
            KeyCode::Char(' ' | 'p') => self.is_paused = !self.is_paused,
            KeyCode::Char('e') => {
                self.event = (self.event + 1) % self.profile.events.len().max(1);
                self.show_tab(0);
                self.analyse();
            }
            KeyCode::Char('w') => {
                self.span = (self.span + 1) % SPANS.len();
                self.merge_span();
            }
            _ => {}
        }
        self.list();
        Step::Continue
    }

    fn show_tab(&mut self, tab: usize) {
        (self.tab, self.cursor, self.opened) = (tab, 0, None);
    }

    fn move_cursor(&mut self, rows: isize) {
        self.cursor = self.cursor.saturating_add_signed(rows);
    }

    fn open(&mut self, method: Option<String>) {
        let find = |name: &str| {
            Focus::find(&self.profile, EventId::from_index(self.event), &self.view, name, 1).0.pop()
        };
        self.opened = method.map(|name| (find(&name), name)).map(|(focus, name)| (name, focus));
    }

    fn merge_span(&mut self) {
        let mut merger = Merger::in_memory();
        for window in self.windows.iter().skip(self.windows.len().saturating_sub(SPANS[self.span])) {
            merger.add_profile(window.clone());
        }
        self.profile = merger.into_profile();
        self.stalls = Stalls::of(&self.profile, &self.view.selection);
        self.deadlocks = Deadlock::in_profile(&self.profile, &self.view);
        if let Ok(window) = Selected::new(&self.profile, &self.view.selection) {
            self.warnings = window.selection_warnings().unwrap_or_default();
            self.spans = Spans::of(&window, &self.view).ok().flatten().map_or(Vec::new(), |spans| spans.rows);
        }
        select(&mut self.profile, &self.view.selection);
        // The cursor follows its row as the ranking changes, unless it rests at the top.
        let followed = self.rows.get(self.cursor).filter(|_| self.cursor > 0).map(|row| row.text.clone());
        self.analyse();
        self.list();
        self.cursor =
            self.rows.iter().position(|row| Some(&row.text) == followed.as_ref()).unwrap_or(self.cursor);
    }

    fn analyse(&mut self) {
        let event = EventId::from_index(self.event);
        self.report =
            (!self.windows.is_empty()).then(|| Report::with_lines(&self.profile, event, &self.view));
        let opened = self.opened.take().map(|(name, _)| name);
        self.open(opened);
    }

    fn list(&mut self) {
        let Some(report) = &self.report else { return };
        let row = |share, own_and_total, text, method: Option<&String>| Row {
            share,
            own_and_total,
            text,
            method: method.cloned(),
        };
        let methods = report.methods.iter();
        self.rows = match self.tabs().1 {
            Tab::BySelf => methods
                .map(|it| row(it.own, Some((it.own, it.total)), it.name.clone(), Some(&it.name)))
                .collect(),
            Tab::ByTotal => methods
                .map(|it| row(it.total, Some((it.own, it.total)), it.name.clone(), Some(&it.name)))
                .collect(),
            Tab::Lines => (report.lines.iter())
                .map(|it| {
                    row(
                        it.own,
                        Some((it.own, it.total)),
                        format!("{}:{}", it.method, it.line),
                        Some(&it.method),
                    )
                })
                .collect(),
            Tab::Sites if !report.holders.is_empty() => (report.holders.iter())
                .map(|it| {
                    let text = format!("{}: {}", describe_holder(it), describe_holding(it).join("; "));
                    row(it.share, None, text, Some(&it.method))
                })
                .collect(),
            Tab::Sites => (report.sites.iter())
                .map(|it| {
                    let state =
                        if it.class.is_some() { String::new() } else { format!("{:10}", it.state.name()) };
                    row(it.share, None, state + &describe_site(it), Some(&it.method))
                })
                .collect(),
            Tab::Labels => {
                report.by.iter().map(|it| row(it.share, None, it.name.clone(), Some(&it.name))).collect()
            }
            Tab::Threads => {
                report.threads.iter().map(|it| row(it.share, None, it.name.clone(), None)).collect()
            }
        };
        let filter = self.filter.to_lowercase();
        self.rows.retain(|row| row.text.to_lowercase().contains(&filter));
        self.rows.sort_by_key(|row| std::cmp::Reverse(row.share.weight));
        self.cursor = self.cursor.min(self.rows.len().saturating_sub(1));
    }
}
