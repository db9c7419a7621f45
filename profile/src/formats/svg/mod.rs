//! A flame graph as an SVG picture, which zooms and searches in a browser.

use std::cell::Cell;
use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::io::{self, Write};

use crate::analysis::figure::count;
use crate::analysis::hidden_state;
use crate::bounded::Run;
use crate::model::{EventId, FrameKind, Sample, Unit};
use crate::options::{NameStyle, View};
use crate::transform::{Node, NodeKey, Selected, Shape, printable};

/// Frames narrower than this percentage would be about a tenth of a pixel wide.
const MIN_WIDTH: f64 = 0.01;
/// Frames narrower than this percentage have no room for a name.
const MIN_NAMED: f64 = 2.0;
/// In pixels: a row of frames, and the room above and below the rows.
const ROW: usize = 16;
const TOP: usize = 56;
const BOTTOM: usize = 30;
const STYLE: &str = "text{font:12px monospace}#title{font-size:17px}#frames>svg,#reset,#search{cursor:pointer}\
                     .found rect{fill:#e600e6}";
const SCRIPT: &str = include_str!("script.js");
const NO_SAMPLES: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="600" height="60">
<text x="20" y="35" font-family="sans-serif">There are no samples to draw.</text>
</svg>
"#;

/// A node of the tree, with its place along the graph in the event's unit.
struct Frame {
    name: String,
    kind: FrameKind,
    start: u128,
    /// The weight of its callees so far, which stand at its left.
    callees: u128,
    own: u128,
}

/// What all of a picture's frames are drawn by.
struct Picture<'a> {
    view: &'a View,
    whole: u128,
    interval: u128,
    unit: &'static str,
}

/// Draws one event, coloured by the kind of each frame.
pub fn write(window: &Selected, id: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let (event, whole, has_hidden) = (window.event(id), Cell::new(0), Cell::new(false));
    let is_shown = |sample: &Sample| {
        let is_hidden = Some(sample.state) == hidden_state(&event, view);
        match (sample.event == id, is_hidden) {
            (true, true) => has_hidden.set(true),
            (true, false) => whole.set(whole.get() + u128::from(sample.weight)),
            (false, _) => {}
        }
        sample.event == id && !is_hidden
    };
    let unit = match event.unit {
        Unit::Nanoseconds if view.total => "ns",
        Unit::Bytes if view.total => "bytes",
        _ => "samples",
    };
    let interval = if view.total { 1 } else { event.interval.max(1).into() };
    let names = NameStyle { dots: true, ..view.names };
    let shape = Shape { names, per_thread: view.per_thread, reverse: view.graph.reverse, count: None };
    let mut out = io::BufWriter::new(out);
    window.call_tree(shape, is_shown, |tree| {
        if whole.get() == 0 {
            return out.write_all(NO_SAMPLES.as_bytes());
        }
        let title = view.graph.title.clone().unwrap_or_else(|| format!("{} profile", event.name));
        let origin = super::text::describe_origin(&window.origin).into_iter();
        let subtitle: Vec<String> =
            origin.chain(has_hidden.get().then(|| "idle threads hidden".into())).collect();
        Picture { view, whole: whole.get(), interval, unit }.draw(
            tree,
            &title,
            &subtitle.join(" · "),
            &mut out,
        )
    })?;
    out.flush()
}

impl Picture<'_> {
    fn draw(
        &self,
        tree: &dyn Run<NodeKey, Node>,
        title: &str,
        subtitle: &str,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut rows = 0;
        self.each_frame(tree, |_, depth| {
            rows = rows.max(depth + 1);
            Ok(())
        })?;
        let (height, title, subtitle) = (TOP + rows * ROW + BOTTOM, escaped(title), escaped(subtitle));
        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="{height}" style="min-width:100%">
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text id="title" x="50%" y="24" text-anchor="middle">{title}</text>
<text x="50%" y="44" text-anchor="middle">{subtitle}</text>
<text id="reset" x="1%" y="24"/>
<text id="search" x="99%" y="24" text-anchor="end">Search</text>
<text id="details" x="1%" y="{}"/>
<svg id="frames" x="1%" y="{TOP}" width="98%">"##,
            height - BOTTOM / 3
        )?;
        self.each_frame(tree, |frame, depth| {
            self.draw_frame(frame, if self.view.graph.is_icicle() { depth } else { rows - 1 - depth }, out)
        })?;
        writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
    }

    fn draw_frame(&self, frame: &Frame, row: usize, out: &mut impl Write) -> io::Result<()> {
        let (weight, name) = (frame.callees + frame.own, escaped(&frame.name));
        let (x, y, width) = (self.percent(frame.start), row * ROW, self.percent(weight));
        let intervals = u64::try_from((weight + self.interval / 2) / self.interval).unwrap_or(u64::MAX);
        let (count, [r, g, b]) = (count(intervals), colour(frame.kind, &name));
        write!(out, r#"<svg x="{x:.6}%" y="{y}" width="{width:.6}%" height="{ROW}">"#)?;
        write!(out, "<title>{name} ({count} {}, {width:.2}%)</title>", self.unit)?;
        write!(out, r#"<rect width="100%" height="{}" fill="rgb({r},{g},{b})"/>"#, ROW - 1)?;
        if width >= MIN_NAMED {
            write!(out, r#"<text x="3" y="11.5">{name}</text>"#)?;
        }
        writeln!(out, "</svg>")
    }

    fn percent(&self, weight: u128) -> f64 {
        weight as f64 / self.whole as f64 * 100.0
    }

    /// Calls `visit` with each frame that is wide enough to draw and its depth, callees first.
    fn each_frame(
        &self,
        tree: &dyn Run<NodeKey, Node>,
        mut visit: impl FnMut(&Frame, usize) -> io::Result<()>,
    ) -> io::Result<()> {
        let least = self.view.graph.min_width.max(MIN_WIDTH);
        let mut leave_to = |path: &mut Vec<Frame>, depth: usize| {
            while path.len() > depth
                && let Some(frame) = path.pop()
            {
                let weight = frame.callees + frame.own;
                path.last_mut().into_iter().for_each(|caller| caller.callees += weight);
                if self.percent(weight) >= least {
                    visit(&frame, path.len())?;
                }
            }
            io::Result::Ok(())
        };
        let mut path =
            vec![Frame { name: "all".into(), kind: FrameKind::Pseudo, start: 0, callees: 0, own: 0 }];
        for entry in tree.entries() {
            let ((Reverse(depth), name), Node { kind, own }) = entry?;
            leave_to(&mut path, depth + 1)?;
            let start = path[depth].start + path[depth].callees;
            path.push(Frame { name, kind, start, callees: 0, own: own.weight.into() });
        }
        leave_to(&mut path, 0)
    }
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The kind's colour, in a shade that depends on the name so that neighbours differ.
fn colour(kind: FrameKind, name: &str) -> [u8; 3] {
    let [r, g, b]: [u8; 3] = match kind {
        FrameKind::Java | FrameKind::Interpreted | FrameKind::C1 | FrameKind::C2 | FrameKind::Inlined => {
            [110, 200, 110]
        }
        FrameKind::Stub => [205, 200, 90],
        FrameKind::Native => [220, 120, 110],
        FrameKind::Kernel => [220, 150, 60],
        FrameKind::Class => [110, 170, 220],
        FrameKind::Pseudo => [180, 180, 180],
    };
    let shade = (rustc_hash::FxBuildHasher.hash_one(name) % 32) as u8;
    [r + shade, g + shade, b + shade]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{profile_of, written};

    fn picture(stacks: &[(&str, u32)], view: &View) -> String {
        written(|out| write(&Selected::whole(&profile_of(stacks)), EventId(0), view, out))
    }

    #[test]
    fn frames_have_their_shares_and_names_stay_text() {
        for reverse in [false, true] {
            let mut view = View::default();
            view.graph.reverse = reverse;
            let svg = picture(&[("a/B.<init>", 2), ("stub 12", 1), ("# x", 1)], &view);
            assert!(svg.contains("<title>a.B.&lt;init&gt; (2 samples, 50.00%)</title>"), "{svg}");
            assert!(svg.contains("stub 12 (1 samples, 25.00%)") && svg.contains("all (4 samples"), "{svg}");
        }
    }

    #[test]
    fn a_frame_stands_on_its_caller_and_a_narrow_one_is_left_out() {
        let mut view = View::default();
        view.graph.min_width = 2.0;
        let stacks = [("A.a", 10), ("A.a;A.b", 30), ("A.c;A.b", 59), ("A.c;A.d;A.narrow", 1)];
        let has = |view: &View, x: u32, row: usize, width: u32, name: &str| {
            let place = format!(r#"x="{x}.000000%" y="{}" width="{width}.000000%" height="16""#, row * ROW);
            picture(&stacks, view).contains(&format!("{place}><title>{name} ("))
        };
        assert!(has(&view, 0, 2, 100, "all") && has(&view, 0, 1, 40, "A.a") && has(&view, 40, 0, 59, "A.b"));
        assert!(!picture(&stacks, &view).contains("A.narrow"));
        view.graph.reverse = true;
        assert!(has(&view, 0, 0, 100, "all") && has(&view, 10, 1, 89, "A.b") && has(&view, 40, 2, 59, "A.c"));
    }

    #[test]
    fn no_samples_get_a_sentence() {
        assert!(picture(&[], &View::default()).contains("no samples"));
    }
}
