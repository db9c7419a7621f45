//! Holds every writer to the memory that `docs/formats.md` states, by counting what the process allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::borrow::Cow;
use std::cell::Cell;
use std::io;

use jprof_profile::model::{
    Event, EventKind, Frame, FrameId, FrameKind, Function, Nanos, Origin, Parts, Profile, Sample, Thread,
    ThreadId,
};
use jprof_profile::options::{Destination, Format, View};
use jprof_profile::output::Outputs;

/// What a writer may take beside the part that is loaded: so many times that part's size, and a fixed amount.
const PARTS_WORTH: f64 = 1.5;
const FIXED: usize = 2 << 20;

const FORMATS: [Format; 10] = {
    use Format::*;
    [Jfr, Flamegraph, Pprof, Otlp, Speedscope, Collapsed, Svg, Text, Flat, Traces]
};

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(change: isize) {
    let (held, most) = HELD.get();
    HELD.set((held + change, most.max(held + change)));
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The result of `work`, the bytes that it left allocated, and the most that it had.
fn measured<T>(work: impl FnOnce() -> T) -> (T, usize, usize) {
    HELD.set((0, 0));
    let result = work();
    let (held, most) = HELD.get();
    (result, held.max(0) as usize, most as usize)
}

/// Parts that are all in memory beforehand, so that only the writer's own memory is counted.
struct Window {
    parts: Vec<Profile>,
    part_size: usize,
    writer_limit: usize,
}

impl Parts for Window {
    fn origin(&self) -> &Origin {
        &self.parts[0].origin
    }

    fn events(&self) -> &[Event] {
        &self.parts[0].events
    }

    fn count(&self) -> usize {
        self.parts.len()
    }

    fn writer_limit(&self) -> usize {
        self.writer_limit
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        Ok(Cow::Borrowed(&self.parts[index]))
    }
}

impl Window {
    /// `fill` is given each part's number. A part's size is that of a copy, which has no spare capacity.
    fn of(count: usize, kind: EventKind, fill: impl Fn(&mut Profile, usize)) -> Window {
        let part = |index| {
            let mut profile = Profile::default();
            profile.events.push(Event { name: "event".into(), kind, interval: 1, ..Event::default() });
            profile.threads.push(Thread { name: "main".into(), os_id: 1, java_id: 1, is_virtual: false });
            fill(&mut profile, index);
            profile
        };
        let parts: Vec<Profile> = (0..count).map(part).collect();
        Window { part_size: measured(|| parts[0].clone()).1, parts, writer_limit: usize::MAX }
    }

    fn assert_bounded(mut self, formats: &[Format], view: &View) {
        let (directory, part_size) = (tempfile::tempdir().unwrap(), self.part_size);
        let bound = (PARTS_WORTH * part_size as f64) as usize + FIXED;
        let mut peaks = Vec::new();
        for &format in formats {
            let files = vec![directory.path().join("out").display().to_string()];
            let mut outputs =
                Outputs::open(&Destination { files, format: Some(format), ..Destination::default() }, 1)
                    .unwrap();
            if outputs.can_append() {
                peaks.push((
                    "growing JFR".to_owned(),
                    measured(|| outputs.append(&mut self, view).unwrap()).2,
                ));
            }
            peaks.push((format!("{format:?}"), measured(|| outputs.write_parts(&mut self, view).unwrap()).2));
        }
        let figures = format!("{} parts of {part_size} bytes: {peaks:?}", self.parts.len());
        println!("{figures}");
        assert!(peaks.iter().all(|&(_, peak)| peak <= bound), "over {bound}: {figures}");

        // The Firefox Profiler's format is built in memory, and must give up before it passes its limit.
        for limit in [1 << 20, 3 << 20] {
            self.writer_limit = limit * scale();
            let files = vec![directory.path().join("out.firefox.json.gz").display().to_string()];
            let outputs = Outputs::open(&Destination { files, ..Destination::default() }, 1).unwrap();
            let (written, _, peak) = measured(|| outputs.without_rescue().write_parts(&mut self, view));
            println!("Firefox within {}: {peak} bytes, written: {}", self.writer_limit, written.is_ok());
            assert!(written.map_or_else(|error| error.to_string().contains("built in memory"), |_| true));
            assert!(peak <= self.writer_limit + part_size / 2 + FIXED / 2, "{peak} bytes: {figures}");
        }
    }
}

/// How many times larger the parts are.
fn scale() -> usize {
    std::env::var("JPROF_MEMORY_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn method(profile: &mut Profile, number: usize) -> FrameId {
    let function = profile.functions.intern(Function {
        class: format!("com/example/shop/module{}/Service{}", number % 97, number / 8),
        name: format!("handleRequest{number}"),
        signature: "(Ljava/lang/String;I)V".into(),
        file: format!("Service{}.java", number / 8),
        modifiers: 1,
    });
    profile.frames.intern(Frame { function, kind: FrameKind::C2, line: 10, bci: 0 })
}

fn sample(profile: &mut Profile, frames: impl IntoIterator<Item = FrameId>, thread: usize) {
    let (stack, time) = (profile.stacks.intern(frames), Nanos(profile.samples.len() as u64));
    profile.samples.push(Sample {
        stack,
        time,
        thread: ThreadId(thread as u32),
        weight: 1,
        count: 1,
        ..Sample::default()
    });
}

/// Distinct tips of 16 frames, on one trunk.
fn tips(profile: &mut Profile, trunk: usize, numbers: std::ops::Range<usize>) {
    let [deep, left, right] = [0, 1, 2].map(|number| method(profile, number));
    for number in numbers {
        let tip = (0..16).map(|bit| if number >> bit & 1 == 0 { left } else { right });
        sample(profile, std::iter::repeat_n(deep, trunk).chain(tip), 0);
    }
}

#[test]
fn deep_stacks_are_not_spelled_out_in_memory() {
    let count = 250 * scale();
    let window =
        Window::of(3, EventKind::Cpu, |part, index| tips(part, 1500, index * count..(index + 1) * count));
    window.assert_bounded(&FORMATS, &View::default());
}

#[test]
fn distinct_methods_do_not_add_up_over_parts() {
    let count = 1500 * scale();
    let window = Window::of(8, EventKind::Alloc, |part, index| {
        for number in index * count..(index + 1) * count {
            let frames = [0, 1 + number % 50, 100 + number].map(|number| method(part, number));
            sample(part, frames, 0);
        }
    });
    window.assert_bounded(&FORMATS, &View::default());
}

#[test]
fn samples_do_not_add_up_over_parts_nor_does_a_selection_copy_them() {
    let window = Window::of(4, EventKind::Cpu, |part, _| {
        let frames = [0, 1, 2].map(|number| method(part, number));
        (0..20_000 * scale()).for_each(|number| sample(part, frames[..=number % 3].to_vec(), 0));
        part.samples[0].weight = 300_000;
    });
    let mut view = View::default();
    view.selection.exclude.push("*handleRequest2".into());
    window.assert_bounded(&FORMATS, &view);
}

#[test]
fn a_large_call_tree_is_not_copied() {
    let window = Window::of(1, EventKind::Cpu, |part, _| {
        let frames: Vec<_> = (0..251).map(|number| method(part, number)).collect();
        for number in 0..2000 * scale() {
            let path = (0..40).map(|depth| frames[(number >> (depth % 3 * 7) & 127) + depth]);
            sample(part, path, 0);
        }
    });
    window.assert_bounded(&FORMATS, &View::default());
}

#[test]
fn a_tree_is_not_multiplied_by_its_threads_or_by_reversing() {
    let window = Window::of(2, EventKind::Wall, |part, index| {
        let deep = method(part, 0);
        for number in 1..=200 * scale() {
            let (name, os_id) = (format!("worker-{index}-{number}"), number as u32);
            part.threads.push(Thread { name, os_id, ..Thread::default() });
            let tip = method(part, number);
            sample(part, std::iter::repeat_n(deep, 200).chain([tip]), number);
        }
    });
    let mut view = View { per_thread: true, ..View::default() };
    view.graph.reverse = true;
    window.assert_bounded(&FORMATS, &view);
}
