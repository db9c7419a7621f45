//! Draws the live view.

use jprof_profile::analysis::figure::{amount, percent};
use jprof_profile::analysis::{Focus, Group, Report, Share};
use jprof_profile::formats::text::{
    bar_text, describe_event, describe_origin, describe_span, describe_states,
};
use jprof_profile::transform::printable;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table, TableState, Tabs, Wrap};

use super::state::{State, Tab};

/// The columns before the name: two shares, the amount and the bar.
const FIGURES: [u16; 4] = [6, 6, 9, 10];
const DEADLOCK_LINES: usize = 2;
const SPAN_LINES: usize = 4;
const TRUST_LINES: u16 = 5;

/// Draws the whole screen. Colour is left to crossterm, which honours `NO_COLOR`.
pub fn draw(frame: &mut Frame, state: &State, scroll: &mut TableState) {
    let Some(report) = &state.report else {
        return frame.render_widget(text(&format!("{}… (q quits)", state.progress)), frame.area());
    };
    let mut header = vec![text(&describe_origin(&state.profile.origin).unwrap_or_default())];
    let deadlocks = state.deadlocks.iter().take(DEADLOCK_LINES);
    header.extend(deadlocks.map(|it| text(&format!("DEADLOCK: {}", it.describe())).red().bold()));
    header.extend(state.stalls.iter().map(|stalls| text(&format!("jvm: {}", stalls.facts().join(" · ")))));
    header.extend(state.spans.iter().take(SPAN_LINES).map(|row| text(&describe_span(row))));
    header.push(text(&describe_event(report)).bold());
    header.extend(describe_states(report).iter().map(|line| text(line)));
    let mut trust = vec![text(&report.trust.facts().join(" · ")).dim()];
    let stalls = state.stalls.iter().flat_map(|stalls| &stalls.warnings);
    let sentences =
        state.warnings.iter().chain(stalls).chain(&report.trust.warnings).chain(&report.trust.notes);
    trust.extend(sentences.map(|sentence| text(sentence).yellow()));
    let width = usize::from(frame.area().width.max(1));
    let trust_height =
        trust.iter().map(|line| line.width().div_ceil(width)).sum::<usize>().min(TRUST_LINES.into());

    let [top, tabs, body, bottom, keys] = Layout::vertical([
        Constraint::Length(header.len() as u16 + 1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(trust_height as u16 + 1),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    frame.render_widget(Paragraph::new(header), top);
    let rule = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    frame.render_widget(Paragraph::new(trust).wrap(Wrap { trim: true }).block(rule), bottom);
    frame.render_widget(key_line(state), keys);
    match &state.opened {
        Some((name, focus)) => {
            frame.render_widget(text(name).bold(), tabs);
            match focus {
                Some(focus) => draw_focus(frame, body, report, focus),
                None => frame.render_widget(Line::from("It has no samples in this span."), body),
            }
        }
        None => {
            let (all, current) = state.tabs();
            let titles = Tabs::new(all.iter().map(|&tab| title(tab)))
                .select(all.iter().position(|&tab| tab == current));
            frame.render_widget(titles, tabs);
            let rows =
                state.rows.iter().map(|row| figures(report, row.share, row.own_and_total, &row.text, body));
            let has_two = matches!(current, Tab::BySelf | Tab::ByTotal | Tab::Lines);
            scroll.select(Some(state.cursor));
            frame.render_stateful_widget(
                table(rows, has_two, "").row_highlight_style(Style::new().reversed()),
                body,
                scroll,
            );
        }
    }
}

fn title(tab: Tab) -> &'static str {
    match tab {
        Tab::Labels => "Labels",
        Tab::Sites => "Sites",
        Tab::BySelf => "Self",
        Tab::ByTotal => "Total",
        Tab::Lines => "Lines",
        Tab::Threads => "Threads",
    }
}

fn text(untrusted: &str) -> Line<'static> {
    Line::from(printable(untrusted).into_owned())
}

fn key_line(state: &State) -> Line<'static> {
    if state.is_typing {
        return text(&format!("filter: {}█  Enter keeps it · Esc clears it", state.filter));
    }
    let mut keys = vec![
        "q quit".to_owned(),
        if state.is_paused { "space resume (PAUSED)" } else { "space pause" }.into(),
    ];
    keys.push(if state.opened.is_some() { "Esc back" } else { "Enter callers" }.into());
    keys.push(if state.filter.is_empty() {
        "/ filter".into()
    } else {
        format!("/ filter: {}", state.filter)
    });
    keys.extend(["←→ table".to_owned(), "w span".to_owned()]);
    keys.extend((state.profile.events.len() > 1).then(|| "e event".to_owned()));
    text(&keys.join(" · ")).reversed()
}

fn draw_focus(frame: &mut Frame, area: Rect, report: &Report, focus: &Focus) {
    let groups = |groups: &[Group]| -> Vec<Row> {
        groups.iter().map(|group| figures(report, group.share, None, &group.name, area)).collect()
    };
    let lines = focus.lines.iter().map(|at| {
        figures(report, at.total, Some((at.own, at.total)), &format!("{}:{}", at.file, at.line), area)
    });
    let (own, total) = (focus.method.own, focus.method.total);
    let height =
        |rows: usize| Constraint::Max(if rows == 0 { 0 } else { rows.min(area.height.into()) as u16 + 2 });
    let heights = [focus.callers.len(), focus.callees.len(), focus.lines.len()].map(height);
    let [summary, callers, callees, by_line] =
        Layout::vertical([Constraint::Length(2)].into_iter().chain(heights)).areas(area);
    let shares = format!(
        "self {} ±{:.1} · total {} ±{:.1}",
        percent(own.percent),
        own.error,
        percent(total.percent),
        total.error
    );
    frame.render_widget(Line::from(shares), summary);
    frame.render_widget(table(groups(&focus.callers), false, "CALLER"), callers);
    frame.render_widget(table(groups(&focus.callees), false, "CALLEE"), callees);
    frame.render_widget(table(lines, true, "LINE"), by_line);
}

fn flush_right(text: impl Into<String>) -> Cell<'static> {
    Line::from(text.into()).right_aligned().into()
}

fn table<'a>(
    rows: impl IntoIterator<Item = Row<'a>>,
    has_two_shares: bool,
    heading: &'static str,
) -> Table<'a> {
    let shares = if has_two_shares { ["SELF", "TOTAL"] } else { ["", "SHARE"] };
    let header = shares.into_iter().chain(["AMOUNT", ""]).map(flush_right).chain([heading.into()]);
    let widths = FIGURES.map(Constraint::Length).into_iter().chain([Constraint::Fill(1)]);
    Table::new(rows, widths).header(Row::new(header).bold())
}

fn figures(
    report: &Report,
    share: Share,
    own_and_total: Option<(Share, Share)>,
    name: &str,
    area: Rect,
) -> Row<'static> {
    let (first, second) =
        own_and_total.map_or((String::new(), share), |(own, total)| (percent(own.percent), total));
    let room = area.width.saturating_sub(FIGURES.iter().map(|width| width + 1).sum());
    Row::new([
        flush_right(first),
        flush_right(percent(second.percent)),
        flush_right(amount(share.weight, report.unit)),
        Cell::from(bar_text(share.percent)).yellow(),
        fit(&printable(name), room.into()).into(),
    ])
}

/// Shortens packages to their initials, and then cuts the start: the method matters more than its package.
fn fit(name: &str, room: usize) -> String {
    if name.chars().count() <= room {
        return name.to_owned();
    }
    let shorten = |word: &str| {
        let parts: Vec<&str> = word.split('.').collect();
        let package = parts
            .iter()
            .take(parts.len() - 1)
            .take_while(|part| part.starts_with(char::is_lowercase))
            .count();
        let initials = parts[..package].iter().flat_map(|part| part.chars().take(1).chain(['.']));
        initials.collect::<String>() + &parts[package..].join(".")
    };
    let short = name.split(' ').map(shorten).collect::<Vec<_>>().join(" ");
    match short.chars().count().checked_sub(room) {
        // What follows a space or a bracket is only detail, and is clipped at the right edge.
        Some(excess @ 1..) if !short.contains([' ', '(', '<']) => {
            ['…'].into_iter().chain(short.chars().skip(excess + 1)).collect()
        }
        _ => short,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_its_method() {
        let name = "org.eclipse.jetty.server.Server.handle";
        assert_eq!([40, 30, 10].map(|room| fit(name, room)), [name, "o.e.j.s.Server.handle", "…er.handle"]);
    }
}
