//! Tagged spans, which come with both of their times once they have ended. Writers join them to samples by those times.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jprof_profile::model::{SpanKind, span};
use jprof_sampler::clock;
use jprof_sampler::java_thread::JavaThreadLayout;
use jprof_sampler::spans::tagged::{self, Running};
use jprof_sampler::spans::{Key, Priority};

use super::counters::Source;
use super::record::{Joining, SpanRecord};
use super::{Caller, runtime};
use crate::jvm::Jni;
use crate::threads;

/// Known from the first recording on.
static LAYOUT: OnceLock<JavaThreadLayout> = OnceLock::new();

/// The application has a class that can make such spans.
pub fn expect() {
    tagged::enable();
    runtime::memory();
}

/// A recording begins. Says whether it must be ready for such spans.
pub fn prepare(layout: JavaThreadLayout) -> bool {
    LAYOUT.get_or_init(|| layout);
    tagged::is_enabled()
}

/// Whether spans are recorded now.
#[inline]
pub fn are_recorded() -> bool {
    runtime::memory().is_some()
}

fn running(jni: Jni) -> Running {
    let platform = Key::of_platform_thread(jni.address());
    LAYOUT.get().map_or(Running { platform, java_id: 0 }, |layout| layout.running(layout.of_key(platform)))
}

/// Where the time of the calling platform thread's last sample is kept; `None` if too many threads have asked.
pub fn last_sample_time(jni: Jni) -> Option<&'static AtomicU64> {
    running(jni).take_seat(threads::current_tid()).map(|seat| &seat.sampled)
}

/// Records a span of the calling thread. Its times are those of `System.nanoTime()`, and its tag is in modified UTF-8.
pub fn emit(jni: Jni, [start, end]: [i64; 2], tag: &[u8], is_virtual: impl FnOnce() -> bool) {
    let Some(memory) = runtime::memory().filter(|_| start <= end) else { return };
    let (now, counters) = (clock::now(), &memory.counters);
    let start = u64::try_from(start).ok().filter(|&start| start <= now);
    let Some((start, end)) = start.map(|start| (start, now.min(end as u64))) else {
        counters.mistimed.fetch_add(1, Relaxed);
        return;
    };
    if end < runtime::opened() {
        return;
    }
    let Some(name) = super::text(if tag.is_empty() { span::NO_TAG.as_bytes() } else { tag }) else {
        counters.lost.fetch_add(1, Relaxed);
        return;
    };
    let (thread, kind) = (running(jni), SpanKind::Custom);
    let (seat, is_sampled) = (thread.seat(), thread.claims_sample_since(start));
    seat.inspect(|seat| seat.count_span());
    let source = Source::of(kind, name);
    if !is_sampled && counters.gauge(source).is_hot.load(Relaxed) {
        return counters.count(thread.platform, kind, name);
    }
    let is_virtual = seat.is_none() && thread.java_id != 0 && is_virtual();
    let (caller, tid) =
        (Caller::new(jni, if is_virtual { thread.java_id } else { 0 }), threads::current_tid());
    // Spans that begin together end apart, or have other tags.
    let entry = caller.span(kind, name, start ^ (end ^ name.0).rotate_left(32) ^ now.rotate_left(16), 0);
    let Some(span) = SpanRecord::of(entry, None, caller.key, tid, end) else { return };
    let joining = if is_sampled { Joining::TimeWithSample } else { Joining::Time };
    let (span, log) = (SpanRecord { start, joining, ..span }, &memory.store.log);
    let is_logged = span.log(log, Priority::Low, None)
        || (counters.note_overflow(source) || is_sampled) && span.log(log, Priority::High, None);
    if !is_logged {
        counters.count(caller.key, kind, name);
    }
}
