//! A flame graph as an SVG picture, drawn by inferno.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Direction, Options};

use super::collapsed::{each_line, frame_text};
use crate::analysis::shown_samples;
use crate::model::{EventId, FrameKind, Id, Profile, Unit};
use crate::options::{NameStyle, View};
use crate::transform::{CallTree, printable};

/// Frames narrower than this percentage would be about a tenth of a pixel wide.
const LEAST_WIDTH: f64 = 0.01;
const NO_SAMPLES: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="600" height="60">
<text x="20" y="35" font-family="sans-serif">There are no samples to draw.</text>
</svg>
"#;

/// Draws one event, coloured by the kind of each frame.
pub fn write(profile: &Profile, id: EventId, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let event = profile.events.get(id.index()).cloned().unwrap_or_default();
    let samples = shown_samples(profile, id, view);
    let hidden = profile.samples_of(id).count() > samples.len();
    let tree = CallTree::new(profile, NameStyle { dots: true, ..view.names }, view.per_thread).with(samples);
    // inferno adds the counts up in 64 bits.
    let whole: u128 = tree.own.iter().map(|own| u128::from(own.weight)).sum();
    let interval = if view.total { 1 } else { event.interval }.max((whole >> 62) as u64);
    let mut lines = Vec::new();
    each_line(&tree, interval, |stack, count| {
        // inferno takes a last frame that ends in a number for a second count, and `# ` for a comment.
        let guard = |needed| if needed { "\u{200b}" } else { "" };
        let last_word = stack.trim_end().rsplit_once(' ').map(|(_, word)| word);
        let ends_in_number =
            last_word.is_some_and(|word| word.chars().all(|c| c.is_ascii_digit() || c == '.'));
        let is_blank = stack.trim().is_empty();
        lines.push(format!(
            "{}{stack}{} {count}",
            guard(stack.starts_with('#') || is_blank),
            guard(ends_in_number)
        ));
        Ok(())
    })?;
    if lines.is_empty() {
        return out.write_all(NO_SAMPLES.as_bytes());
    }

    let mut palette = PaletteMap::default();
    palette.insert("", colour(FrameKind::Marker, ""));
    for (name, text) in tree.names.iter() {
        palette.insert(frame_text(text), colour(tree.kinds[name.index()], text));
    }
    let mut options = Options::default();
    options.palette_map = Some(&mut palette);
    options.deterministic = true;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.title = printable(view.graph.title.as_ref().unwrap_or(&format!("{} profile", event.name))).into();
    let subtitle = super::text::describe_origin(&profile.origin).into_iter();
    let subtitle: Vec<String> = subtitle.chain(hidden.then(|| "idle threads hidden".into())).collect();
    options.subtitle = (!subtitle.is_empty()).then(|| printable(&subtitle.join(" · ")).into());
    options.count_name = match event.unit {
        Unit::Nanoseconds if view.total => "ns",
        Unit::Bytes if view.total => "bytes",
        _ => "samples",
    }
    .into();
    options.min_width = view.graph.min_width.max(LEAST_WIDTH);
    options.reverse_stack_order = view.graph.reverse;
    options.direction = if view.graph.reverse { Direction::Inverted } else { Direction::Straight };
    let mut out = io::BufWriter::new(out);
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut out)?;
    out.flush()
}

/// The kind's colour, in a shade that depends on the name so that neighbours differ.
fn colour(kind: FrameKind, name: &str) -> Color {
    let [r, g, b]: [u8; 3] = match kind {
        FrameKind::Java | FrameKind::Interpreted | FrameKind::C1 | FrameKind::C2 | FrameKind::Inlined => {
            [110, 200, 110]
        }
        FrameKind::Stub => [205, 200, 90],
        FrameKind::Native => [220, 120, 110],
        FrameKind::Kernel => [220, 150, 60],
        FrameKind::Class => [110, 170, 220],
        FrameKind::Marker => [180, 180, 180],
    };
    let shade = (rustc_hash::FxBuildHasher.hash_one(name) % 32) as u8;
    Color { r: r + shade, g: g + shade, b: b + shade }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sketch::{sketch, written};

    fn picture(stacks: &[(&str, u32)], view: &View) -> String {
        written(|out| write(&sketch(stacks), EventId(0), view, out))
    }

    #[test]
    fn frames_have_their_shares_and_names_stay_text() {
        for reverse in [false, true] {
            let mut view = View::default();
            view.graph.reverse = reverse;
            let svg = picture(&[("a/B.<init>", 2), ("stub 12", 1), ("# x", 1)], &view);
            assert!(svg.contains("<title>a.B.&lt;init&gt; (2 samples, 50.00%)</title>"), "{svg}");
            assert!(
                svg.contains("stub 12\u{200b} (1 samples, 25.00%)") && svg.contains("all (4 samples"),
                "{svg}"
            );
        }
    }

    #[test]
    fn no_samples_get_a_sentence() {
        assert!(picture(&[], &View::default()).contains("no samples"));
    }
}
