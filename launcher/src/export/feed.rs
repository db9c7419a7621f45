//! One JVM's samples on their way to the servers. A long window goes in slices, each while its time is recent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jprof_profile::model::{Id, Nanos, Profile, Sample};
use jprof_profile::options::{Moment, Options, View};
use jprof_profile::transform::Filter;

use super::backlog::Window;
use super::endpoint::Endpoint;
use super::labels::{self, Labels};
use super::limits;
use super::payload::{Packer, Slice};
use super::queue::Queue;
use crate::console;

/// A server files a profile under one moment, and Pyroscope takes none that is older than [`limits::AGE`].
const SLICE: Duration = Duration::from_secs(60);
const SLICE_NANOS: u64 = SLICE.as_nanos() as u64;

/// What every JVM's feed shares of a server.
pub struct Server {
    pub queue: Queue,
    packer: Mutex<Packer>,
}

impl Server {
    /// Starts its queue.
    pub fn start(endpoint: Endpoint) -> anyhow::Result<Server> {
        Ok(Server { packer: Mutex::new(Packer::new(endpoint.protocol)), queue: Queue::start(endpoint)? })
    }
}

/// Takes one JVM's windows as they grow.
pub struct Feed {
    servers: Arc<[Server]>,
    labels: Labels,
    slicer: Slicer,
    /// The current window in each server's queue.
    windows: Vec<Window>,
    has_told_of_cut_stack: bool,
}

impl Feed {
    pub(super) fn new(servers: Arc<[Server]>, labels: Labels, options: &Options) -> Feed {
        let windows = servers.iter().map(|_| Window::default()).collect();
        Feed { servers, labels, slicer: Slicer::new(options), windows, has_told_of_cut_stack: false }
    }

    /// Queues what the current window has gained, if that is a slice's worth.
    pub fn send_if_due(&mut self, so_far: &Profile) {
        if self.slicer.is_due(so_far) {
            self.send(so_far, false);
        }
    }

    /// Queues the rest of a window.
    pub fn end_window(&mut self, window: &Profile) {
        self.send(window, true);
        self.windows.fill_with(Window::default);
    }

    fn send(&mut self, profile: &Profile, is_complete: bool) {
        let mut has_cut_stack = false;
        for slice in self.slicer.take(profile, is_complete) {
            for (server, window) in self.servers.iter().zip(&self.windows) {
                let mut packer = server.packer.lock().unwrap_or_else(PoisonError::into_inner);
                let labels = labels::for_server(packer.protocol, &self.labels, &profile.origin);
                let requests = packer.pack(&slice, &self.slicer.view, &labels);
                packer.sample_labels.take_warnings().iter().for_each(console::warn);
                has_cut_stack |= requests.iter().any(|request| request.has_cut_stack);
                server.queue.push(window, requests);
            }
        }
        if has_cut_stack && !std::mem::replace(&mut self.has_told_of_cut_stack, true) {
            console::warn(format_args!(
                "Pyroscope takes {} frames, so deeper stacks are sent without their middle; -f keeps them whole",
                limits::STACK_DEPTH
            ));
        }
    }
}

/// Hands out each selected sample of a window once.
struct Slicer {
    view: View,
    /// Whether slices are taken before their window has ended.
    is_early: bool,
    /// Where the next slice begins in the window.
    from: u64,
    /// How many samples have been passed. A snapshot's do not count, since they are replaced.
    passed: usize,
}

impl Slicer {
    fn new(options: &Options) -> Slicer {
        let (sampling, selection) = (&options.sampling, &options.view.selection);
        let is_long = [sampling.window, sampling.timeout].into_iter().flatten().all(|length| length > SLICE);
        let needs_end = selection.goes_by_spans()
            || [selection.from, selection.to].iter().any(|at| matches!(at, Some(Moment::BeforeEnd(_))));
        Slicer { view: options.view.clone(), is_early: is_long && !needs_end, from: 0, passed: 0 }
    }

    fn is_due(&self, so_far: &Profile) -> bool {
        self.is_early && so_far.origin.duration.0.saturating_sub(self.from) >= SLICE_NANOS
    }

    /// The new samples, in slices of about [`SLICE`]. A snapshot describes the window's end, and is in its last.
    fn take<'a>(&mut self, profile: &'a Profile, is_complete: bool) -> Vec<Slice<'a>> {
        let (from, span) = (self.from, profile.origin.duration.0.saturating_sub(self.from));
        let count = (span.saturating_add(SLICE_NANOS / 2) / SLICE_NANOS).max(1);
        let (length, last) = (span / count, count - 1);
        let is_snapshot = |sample: &&Sample| profile.events[sample.event.index()].kind.spec().is_snapshot;
        let new = profile.samples.iter().filter(|sample| !is_snapshot(sample)).skip(self.passed);
        let snapshots = profile.samples.iter().filter(|sample| is_complete && is_snapshot(sample));
        (self.from, self.passed) =
            if is_complete { (0, 0) } else { (from + span, self.passed + new.clone().count()) };

        let mut filter = Filter::new(&self.view.selection);
        filter.update(profile, &profile.origin);
        let number = |sample: &Sample| (sample.time.0.saturating_sub(from) / length.max(1)).min(last);
        let numbered =
            new.map(|sample| (number(sample), sample)).chain(snapshots.map(|sample| (last, sample)));
        let mut slices: BTreeMap<u64, Vec<&Sample>> = BTreeMap::new();
        for (number, sample) in numbered.filter(|(_, sample)| filter.keeps(sample)) {
            slices.entry(number).or_default().push(sample);
        }
        let start = |number: u64| Nanos(profile.origin.start.0.saturating_add(from + number * length));
        let slice =
            |(number, samples)| Slice { profile, samples, start: start(number), duration: Nanos(length) };
        slices.into_iter().map(slice).collect()
    }
}

#[cfg(test)]
mod tests {
    use jprof_profile::model::{Event, EventId, EventKind};
    use jprof_profile::options::Setting;

    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const START: u64 = 1_800_000_000;

    /// A slice in seconds: when it was taken, its start and its length; and its samples of `cpu` and of `live`.
    type Taken = (u64, u64, u64, usize, usize);

    /// Two windows, each with a `cpu` sample every second, and one live object that is reported anew every second.
    fn record(settings: &[(&str, &str)], seconds: u64) -> Vec<Taken> {
        let settings: Vec<_> = settings.iter().map(|&(key, value)| Setting::new(key, value)).collect();
        let mut slicer = Slicer::new(&Options::from_settings(&settings).unwrap());
        let [first, second] = [(); 2].map(|()| {
            let events = [EventKind::Cpu, EventKind::Live].map(Event::of_kind).to_vec();
            let (mut window, mut taken) = (Profile { events, ..Profile::default() }, Vec::new());
            window.origin.start = Nanos(START * SECOND);
            for now in 1..=seconds {
                window.origin.duration = Nanos(now * SECOND);
                window.samples.retain(|sample| sample.event == EventId(0));
                window.samples.push(Sample { event: EventId(1), ..Sample::default() });
                window.samples.push(Sample { time: Nanos(now * SECOND - 1), ..Sample::default() });
                if now == seconds || slicer.is_due(&window) {
                    taken.extend(slicer.take(&window, now == seconds).iter().map(|slice| {
                        let count = |id| slice.samples.iter().filter(|sample| sample.event.0 == id).count();
                        (now, slice.start.0 / SECOND - START, slice.duration.0 / SECOND, count(0), count(1))
                    }));
                }
            }
            taken
        });
        assert_eq!(first, second);
        first
    }

    #[test]
    fn a_window_of_two_hours_is_sent_minute_by_minute_with_its_live_objects_last() {
        let expected =
            (1..=120).map(|minute| (minute * 60, minute * 60 - 60, 60, 60, usize::from(minute == 120)));
        assert_eq!(record(&[("loop", "2h")], 7200), Vec::from_iter(expected));
    }

    #[test]
    fn a_window_of_a_minute_stays_whole_though_it_ends_late() {
        assert_eq!(record(&[("loop", "1m")], 61), [(61, 0, 61, 61, 1)]);
        assert_eq!(record(&[], 61), [(60, 0, 60, 60, 0), (61, 60, 1, 1, 1)]);
    }

    #[test]
    fn a_selection_holds_for_every_slice_and_one_from_the_end_waits_for_it() {
        assert_eq!(record(&[("from", "90s")], 180), [(120, 60, 60, 30, 0), (180, 120, 60, 60, 0)]);
        assert_eq!(record(&[("from", "-90s")], 180), [(180, 60, 60, 30, 0), (180, 120, 60, 60, 0)]);
    }
}
