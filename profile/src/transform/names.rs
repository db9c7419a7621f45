//! The text of a frame, in each style that the naming flags ask for.

use std::borrow::Cow;

use super::stable_names::{stable_class_name, stable_file_name, stable_member_name, stable_symbol_name};
use crate::model::{Frame, FrameId, FrameKind, Id, Profile, Thread, ThreadId};
use crate::options::NameStyle;

/// A frame's name, as async-profiler writes it under the same flags: `java/lang/String.charAt(I)C:693_[j]`.
///
/// The name may hold any character that the target gave it; see [`printable`].
pub fn frame_name(profile: &Profile, frame: FrameId, style: NameStyle) -> String {
    let (function, frame) = (profile.function_of(frame), profile.frames[frame]);
    if frame.kind == FrameKind::Class {
        // async-profiler always gives a class dots, and marks it where they do not set it apart from a method.
        let mark = if style.classic && !style.dots { "_[i]" } else { "" };
        return class_name(&function.name, NameStyle { dots: style.dots || style.classic, ..style }) + mark;
    }
    let is_stable = style.normalize && !style.classic;
    let stable = |text, stable: fn(&str) -> Cow<str>| if is_stable { stable(text) } else { Cow::from(text) };
    let mut name = String::new();
    if !function.class.is_empty() {
        name = class_name(&function.class, style) + "." + &stable(&function.name, stable_member_name);
    } else {
        if style.libraries && frame.kind == FrameKind::Native && !function.file.is_empty() {
            name = format!("{}`", stable(&function.file, |file| stable_file_name(file).into()));
        }
        name += &stable(&function.name, stable_symbol_name);
    }
    if style.signatures {
        let signature = stable(&function.signature, stable_member_name);
        name += &if style.dots && !style.classic { signature.replace('/', ".").into() } else { signature };
    }
    if style.lines && frame.line != 0 {
        name += &format!(":{}", frame.line);
    }
    name + match frame.kind {
        FrameKind::Kernel => "_[k]",
        FrameKind::Interpreted if style.annotate => "_[0]",
        FrameKind::C1 if style.annotate => "_[1]",
        FrameKind::C2 | FrameKind::Java if style.annotate => "_[j]",
        FrameKind::Inlined if style.annotate => "_[i]",
        _ => "",
    }
}

/// A frame's name in a graph, where its colour tells a class.
pub(crate) fn drawn_name(profile: &Profile, frame: FrameId, style: NameStyle) -> String {
    let is_class = profile.frames[frame].kind == FrameKind::Class;
    frame_name(profile, frame, NameStyle { dots: style.dots || (style.classic && is_class), ..style })
}

/// The frame without what its name leaves out in this style. Frames that are then equal have the same name and role.
pub(crate) fn name_key(profile: &Profile, frame: FrameId, style: NameStyle) -> Frame {
    let frame = profile.frames[frame];
    let kind = if frame.kind.is_java() && !style.annotate { FrameKind::Java } else { frame.kind };
    Frame { kind, line: if style.lines { frame.line } else { 0 }, bci: 0, ..frame }
}

/// The name of the root frame that stands for a thread: its [label](Thread::label).
pub fn thread_root_name(profile: &Profile, thread: ThreadId) -> String {
    profile.threads.get(thread.index()).unwrap_or(&Thread::default()).label()
}

fn class_name(class: &str, style: NameStyle) -> String {
    let class = match (style.normalize, style.classic) {
        (true, true) => Cow::Borrowed(split_identity(class).0),
        (true, false) => stable_class_name(class),
        (false, _) => Cow::Borrowed(class),
    };
    let (name, identity) = split_identity(&class);
    let name = if style.simple { name.rsplit(['/', '.']).next().unwrap_or(name) } else { name };
    (if style.dots { name.replace('/', ".") } else { name.to_owned() }) + identity
}

/// Splits off the address or hash that HotSpot appends to a hidden class. Its separator depends on the
/// JDK and on who was asked, but no real part of a class name starts with a digit.
fn split_identity(class: &str) -> (&str, &str) {
    let is_start = |pair: &[u8]| matches!(pair, [b'/' | b'.' | b'+', b'0'..=b'9']);
    class.split_at(class.as_bytes().windows(2).position(is_start).unwrap_or(class.len()))
}

/// The text with each character that could move a cursor, break a line or reorder it written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut visible = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unsafe(character) {
            visible.extend(character.escape_default());
        } else {
            visible.push(character);
        }
    }
    Cow::Owned(visible)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Frame, Function};

    fn name(class: &str, kind: FrameKind, set: impl Fn(&mut NameStyle)) -> String {
        let mut profile = Profile::default();
        let function = profile.functions.intern(Function {
            class: class.into(),
            name: "run".into(),
            signature: "(La/B;)V".into(),
            file: "libx.so".into(),
            modifiers: 0,
        });
        let frame = profile.frames.intern(Frame { function, kind, line: 7, bci: 0 });
        let mut style = NameStyle::default();
        set(&mut style);
        frame_name(&profile, frame, style)
    }

    #[test]
    fn each_flag_changes_its_own_part() {
        use FrameKind::*;
        assert_eq!(name("a/b/C", C2, |_| ()), "a/b/C.run");
        assert_eq!(name("a/b/C", C2, |style| style.dots = true), "a.b.C.run");
        assert_eq!(name("a/b/C", C2, |style| style.simple = true), "C.run");
        assert_eq!(name("a/b/C", C2, |style| style.signatures = true), "a/b/C.run(La/B;)V");
        assert_eq!(
            name("a/b/C", C2, |style| (style.lines, style.annotate) = (true, true)),
            "a/b/C.run:7_[j]"
        );
        assert_eq!(name("C", Interpreted, |style| style.annotate = true), "C.run_[0]");
        assert_eq!(name("C", C1, |style| style.annotate = true), "C.run_[1]");
        assert_eq!(name("C", Inlined, |style| style.annotate = true), "C.run_[i]");
        assert_eq!(name("C", C2, |style| style.libraries = true), "C.run");
        assert_eq!(name("", Native, |style| style.libraries = true), "libx.so`run");
        assert_eq!(name("", Kernel, |_| ()), "run_[k]");
    }

    #[test]
    fn a_hidden_class_s_address_is_no_package() {
        let lambda = "a/B$$Lambda/0x01";
        assert_eq!(name(lambda, FrameKind::C2, |style| style.simple = true), "B$$Lambda/0x01.run");
        assert_eq!(name(lambda, FrameKind::C2, |style| style.dots = true), "a.B$$Lambda/0x01.run");
        assert_eq!(name(lambda, FrameKind::C2, |style| style.normalize = true), "a/B$$Lambda.run");
    }

    #[test]
    fn classic_names_keep_a_signature_s_slashes_and_a_lambda_s_number() {
        let set = |style: &mut NameStyle| {
            *style = NameStyle { classic: true, dots: true, signatures: true, normalize: true, ..*style }
        };
        assert_eq!(name("a/B$$Lambda$7.0x01", FrameKind::C2, set), "a.B$$Lambda$7.run(La/B;)V");
    }

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(printable("a\n\u{1b}[2J\u{9b}\u{202e}é"), r"a\n\u{1b}[2J\u{9b}\u{202e}é");
    }
}
