//! Samples by source line.

use serde::Serialize;

use super::methods::{Methods, Share};
use super::sites::sum_by;
use crate::model::{Function, Id, Profile, Sample};
use crate::options::NameStyle;
use crate::transform::{NameId, frame_name};

/// One line's part of the samples.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// The method that it is in.
    pub method: String,
    /// The source file under its package's folders, as `java/lang/String.java`.
    pub file: String,
    /// Its number.
    pub line: u32,
    /// The stacks in which it is the innermost line: native code counts for the line that called it.
    #[serde(rename = "self")]
    pub own: Share,
    /// The stacks that hold it, each counted once.
    pub total: Share,
    /// Its text, if the source was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// Every line that has samples, by self and then by total.
pub(super) fn lines(profile: &Profile, samples: &[&Sample], style: NameStyle) -> Vec<Line> {
    let methods = Methods::readable(
        profile,
        samples.iter().copied(),
        NameStyle { lines: true, annotate: false, ..style },
    );
    let frame_of =
        |name: NameId| methods.tree.frames[name.index()].filter(|&frame| profile.frames[frame].line != 0);
    // What ran as `[inlined code]` has lines of its own, so it does not count for the line that called it.
    let is_unknown =
        |name: NameId| methods.tree.frames[name.index()].is_some_and(|frame| profile.is_inlined_code(frame));
    let innermost = methods.innermost(|name| frame_of(name).is_some() || is_unknown(name));
    let keyed = (methods.samples.iter())
        .filter_map(|&(node, sample)| Some((methods.name_of(innermost[node.index()])?, sample)));
    let mut own = vec![super::methods::Mass::default().share_of(methods.whole); methods.tree.names.len()];
    for (name, share) in sum_by(keyed, methods.whole) {
        own[name.index()] = share;
    }
    let line = |(name, _)| {
        let frame = frame_of(name)?;
        Some(Line {
            method: frame_name(
                profile,
                frame,
                NameStyle { lines: false, annotate: false, dots: true, ..style },
            ),
            file: source_path(profile.function_of(frame)),
            line: profile.frames[frame].line,
            own: own[name.index()],
            total: methods.masses[name.index()].total.share_of(methods.whole),
            source: None,
        })
    };
    let mut lines: Vec<Line> = methods.tree.names.iter().filter_map(line).collect();
    lines.sort_by(|a, b| {
        (b.own.weight, b.total.weight, &a.method, a.line).cmp(&(
            a.own.weight,
            a.total.weight,
            &b.method,
            b.line,
        ))
    });
    lines
}

/// JFR does not keep a method's file, so there the outermost class names it.
fn source_path(function: &Function) -> String {
    let package = function.class.rfind('/').map_or(0, |slash| slash + 1);
    let (package, class) = function.class.split_at(package);
    match function.file.as_str() {
        "" => format!("{package}{}.java", class.split('$').next().unwrap_or(class)),
        path if path.contains('/') => path.to_owned(),
        file => format!("{package}{file}"),
    }
}
