//! Puts the page's template, style, modules and profile together in one file.

use std::io::{self, Write};

use super::stored::OPENING;

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        [$(include_str!(concat!("../../../page/", $name))),*]
    };
}

const TEMPLATE: &str = include_str!("../../../page/page.html");
const STYLES: [&str; 7] =
    sources!["page.css", "findings.css", "views.css", "tables.css", "call_tree.css", "time.css", "spans.css"];

/// The modules, each after those that it imports.
pub(super) const MODULES: &[&str] = &sources![
    "dom.js",
    "facts.js",
    "format.js",
    "tree.js",
    "placeholders.js",
    "names.js",
    "colours.js",
    "context.js",
    "span_store.js",
    "join.js",
    "order.js",
    "recording.js",
    "tally.js",
    "durations.js",
    "span_groups.js",
    "narrowing.js",
    "boxes.js",
    "typical.js",
    "rankings.js",
    "strip.js",
    "extents.js",
    "holders.js",
    "sites.js",
    "split.js",
    "calls.js",
    "state.js",
    "scene.js",
    "paint.js",
    "graph.js",
    "appearance.js",
    "table.js",
    "columns.js",
    "site_table.js",
    "holder_table.js",
    "tables.js",
    "span_table.js",
    "changes.js",
    "summary.js",
    "highlights.js",
    "views.js",
    "call_tree.js",
    "method.js",
    "timeline.js",
    "time_axis.js",
    "time_window.js",
    "tooltip.js",
    "latency.js",
    "span_view.js",
    "tracks.js",
    "span_lanes.js",
    "lane_rows.js",
    "pick.js",
    "lane_paint.js",
    "lane_text.js",
    "inspector.js",
    "lanes.js",
    "heat_map.js",
    "time_view.js",
    "header.js",
    "proofs.js",
    "findings.js",
    "label_picker.js",
    "controls.js",
    "keys.js",
    "main.js",
];

/// Writes the template, with what each `<!--NAME-->` in it stands for. `profile` writes the base64.
pub(super) fn write(
    title: &str,
    version: u32,
    out: &mut dyn Write,
    mut profile: impl FnMut(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    for line in TEMPLATE.lines() {
        match line.trim() {
            "<!--title-->" => {
                writeln!(out, "<title>{}</title>", title.replace('&', "&amp;").replace('<', "&lt;"))?
            }
            "<!--style-->" => writeln!(out, "<style>\n{}</style>", STYLES.concat())?,
            "<!--profile-->" => {
                write!(out, "{OPENING}{version}\">")?;
                profile(out)?;
                writeln!(out, "</script>")?;
            }
            "<!--script-->" => writeln!(out, "<script type=\"module\">\n{}</script>", script())?,
            _ => writeln!(out, "{line}")?,
        }
    }
    Ok(())
}

/// The modules as one. They share a scope in it, so their imports go, each of which is one line.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    lines.filter(|line| !line.starts_with("import ")).collect()
}
