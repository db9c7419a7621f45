//! Small profiles for unit tests, written as collapsed stacks.

use crate::model::{
    Event, EventId, EventKind, Frame, FrameId, FrameKind, Function, Profile, Sample, Thread, ThreadId, Unit,
};
use crate::options::View;
use crate::transform::Selected;

/// A second, in nanoseconds.
pub const SECOND: u64 = 1_000_000_000;
/// The interval of a fixture's event.
pub const INTERVAL: u64 = SECOND / 100;

/// A CPU profile of the thread `main`, with one sample of the given count per stack.
///
/// `a/B.c:7` is a Java frame, `[x]` a marker, `x_[k]` the kernel's, `new x` a class, and the rest native.
pub fn profile_of(stacks: &[(&str, u32)]) -> Profile {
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

/// The profile in parts that begin at these samples. Each has only the entries that it uses, under new ids.
pub fn split(whole: &Profile, cuts: &[usize]) -> Vec<Profile> {
    let edges = [&[0], cuts, &[whole.samples.len()]].concat();
    let part = |edges: &[usize]| {
        let mut part =
            Profile { threads: whole.threads.iter().rev().cloned().collect(), ..Profile::default() };
        for sample in &whole.samples[edges[0]..edges[1]] {
            let copy = |frame| {
                let function = part.functions.intern(whole.function_of(frame).clone());
                part.frames.intern(Frame { function, ..whole.frames[frame] })
            };
            let frames: Vec<FrameId> = whole.stacks.leaf_first(sample.stack).map(copy).collect();
            let thread = ThreadId(whole.threads.len() as u32 - 1 - sample.thread.0);
            part.samples.push(Sample {
                stack: part.stacks.intern(frames.into_iter().rev()),
                thread,
                ..*sample
            });
        }
        part
    };
    let mut parts: Vec<Profile> = edges.windows(2).map(part).collect();
    (parts[cuts.len()].origin, parts[cuts.len()].events) = (whole.origin.clone(), whole.events.clone());
    parts
}

/// What a writer writes.
pub fn written(write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The first event as collapsed text.
pub fn collapsed(profile: &Profile) -> String {
    written(|out| {
        crate::formats::collapsed::write(&Selected::whole(profile), EventId(0), &View::default(), out)
    })
}
