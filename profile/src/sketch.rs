//! Small profiles for unit tests, written as collapsed stacks.

use crate::model::{
    Event, EventId, EventKind, Frame, FrameId, FrameKind, Function, Profile, Sample, Thread, Unit,
};
use crate::options::View;

/// A second, in nanoseconds.
pub const SECOND: u64 = 1_000_000_000;
/// The interval of a sketch's event.
pub const INTERVAL: u64 = SECOND / 100;

/// A CPU profile of the thread `main`, with one sample of the given count per stack.
///
/// `a/B.c:7` is a Java frame, `[x]` a marker, `x_[k]` the kernel's, `new x` a class, and the rest native.
pub fn sketch(stacks: &[(&str, u32)]) -> Profile {
    let mut profile = Profile::default();
    let (kind, unit) = (EventKind::Cpu, Unit::Nanoseconds);
    profile.events.push(Event { name: "cpu".into(), kind, unit, interval: INTERVAL, ..Event::default() });
    profile.threads.push(Thread { name: "main".into(), os_id: 7, java_id: 1, is_virtual: false });
    for &(text, count) in stacks {
        let frames: Vec<FrameId> = text.split_terminator(';').map(|name| frame(&mut profile, name)).collect();
        let stack = profile.stacks.intern(frames);
        profile.samples.push(Sample {
            stack,
            weight: u64::from(count) * INTERVAL,
            count,
            ..Sample::default()
        });
    }
    profile
}

fn frame(profile: &mut Profile, text: &str) -> FrameId {
    if text.starts_with('[') {
        profile.named_frame(text, FrameKind::Marker)
    } else if let Some(name) = text.strip_suffix("_[k]") {
        profile.named_frame(name, FrameKind::Kernel)
    } else if let Some(name) = text.strip_prefix("new ") {
        profile.named_frame(name, FrameKind::Class)
    } else if let Some((class, method)) = text.rsplit_once('.') {
        let (name, line) = method.split_once(':').unwrap_or((method, "0"));
        let function = profile.functions.intern(Function { class: class.into(), ..Function::named(name) });
        profile.frames.intern(Frame { function, kind: FrameKind::C2, line: line.parse().unwrap(), bci: 0 })
    } else {
        profile.named_frame(text, FrameKind::Native)
    }
}

/// What a writer writes.
pub fn written(write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The first event as collapsed text.
pub fn collapsed(profile: &Profile) -> String {
    written(|out| crate::render::collapsed::write(profile, EventId(0), &View::default(), out))
}
