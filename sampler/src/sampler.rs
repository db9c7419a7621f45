//! What the agent lends to handlers during a recording, and how it takes that back.

use jprof_walk::{Address, Objects, Registers};

use crate::arch;
use crate::callback_detail::CallbackDetail;
use crate::capture::{Capture, Origin, Outline, Start};
use crate::context::Context;
use crate::fault::SafeMemory;
use crate::hooked_call::HookedCall;
use crate::in_flight::{self, InFlight, Published};
use crate::java_thread::JavaThreadLayout;
use crate::native_threads;
use crate::perf_ring::KernelStack;
use crate::ring::Rings;
use crate::sample_header::{EventIndex, SampleHeader};

static STATE: Published<SamplerState> = Published::none();
static OBJECTS: Published<Objects> = Published::none();

/// What the handlers of one recording share.
pub struct SamplerState<'a> {
    /// Where samples go. A record is a [`SampleHeader`], counted kernel frames, and what [`Capture`] writes.
    pub rings: Rings<'a>,
    /// How stacks are walked.
    pub capture: Capture,
}

/// Lets handlers use this state.
///
/// # Safety
/// It stays where it is, with all that it borrows, until [`withdraw`] has been followed by a true [`is_quiet`].
pub unsafe fn publish(state: &SamplerState) {
    // SAFETY: the caller's promise.
    unsafe { STATE.set(core::ptr::from_ref(state).cast()) };
}

/// Makes every later signal do nothing.
pub fn withdraw() {
    // SAFETY: null lends nothing.
    unsafe { STATE.set(core::ptr::null()) };
}

/// Has handlers use this table of the loaded ELF objects.
///
/// # Safety
/// It stays where it is, with all that it borrows, until another has been published and [`is_quiet`] has then been true.
pub unsafe fn publish_objects(objects: &Objects) {
    // SAFETY: the caller's promise.
    unsafe { OBJECTS.set(core::ptr::from_ref(objects).cast()) };
}

/// Whether no thread can still be using what was withdrawn or replaced before this call.
pub fn is_quiet() -> bool {
    in_flight::is_quiet()
}

/// Takes stacks into the rings. It exists only inside [`Sampler::with_active`].
pub struct Sampler<'a> {
    state: &'a SamplerState<'a>,
    objects: Objects<'a>,
    processor: usize,
}

impl Sampler<'_> {
    /// Runs `work` with the sampler, if a state has been published.
    pub fn with_active<T>(work: impl FnOnce(&Sampler) -> T) -> Option<T> {
        Sampler::with_active_on(arch::processor(), work)
    }

    pub(crate) fn with_active_on<T>(processor: usize, work: impl FnOnce(&Sampler) -> T) -> Option<T> {
        let in_flight = InFlight::enter(processor)?;
        let state = STATE.get(&in_flight)?;
        Some(work(&Sampler {
            state,
            objects: OBJECTS.get(&in_flight).copied().unwrap_or_default(),
            processor,
        }))
    }

    pub(crate) fn java_threads(&self) -> &JavaThreadLayout {
        &self.state.capture.java_threads
    }

    pub(crate) fn memory(&self) -> SafeMemory {
        self.java_threads().memory
    }

    /// As [`Sampler::record`], from the Java frame that has led to a callback.
    pub fn record_callback(&self, header: SampleHeader, detail: CallbackDetail) -> bool {
        let thread = self.java_threads().current();
        let java_thread = thread.unwrap_or_default();
        let context = self.java_threads().context_of(java_thread);
        let header = SampleHeader { has_detail: true, java_thread, context, ..header };
        self.state.rings.produce(self.processor, header.event, |writer, workspace| {
            header.write(writer);
            detail.write(writer);
            KernelStack::default().write(writer);
            self.state.capture.walk(Origin::LastJavaFrame, thread, self.objects, workspace, writer);
        })
    }

    /// Takes the calling thread's stack, and says whether it found room. A sample that did not is counted.
    pub fn record(&self, mut header: SampleHeader, origin: Origin, kernel: KernelStack) -> bool {
        header.processor = self.processor as u16;
        let can_read = !matches!(origin, Origin::Signal(context) if context.faults_are_blocked());
        let thread = if can_read { self.java_threads().current() } else { None };
        header.is_left_out = self.java_threads().is_left_out(header.tid, thread);
        if let Some(thread) = thread {
            header.java_thread = thread;
            header.context = self.java_threads().context_of(thread);
            header.entering_monitor = self.java_threads().is_entering_monitor(thread);
        } else if can_read {
            native_threads::remember(header.tid, self.java_threads().current_of_any_kind());
        }
        self.state.rings.produce(self.processor, header.event, |writer, workspace| {
            header.write(writer);
            kernel.write(writer);
            self.state.capture.walk(origin, thread, self.objects, workspace, writer);
        })
    }

    /// As [`Sampler::record`], from the caller of the hook that has made this context.
    pub(crate) fn record_hooked(
        &self,
        mut header: SampleHeader,
        call: &HookedCall,
        context: Context,
    ) -> bool {
        let thread = self.java_threads().current();
        if let Some(thread) = thread {
            (header.java_thread, header.context) = (thread, self.java_threads().context_of(thread));
        } else {
            native_threads::remember(header.tid, self.java_threads().current_of_any_kind());
            native_threads::remember_name(header.tid);
        }
        self.state.rings.produce(self.processor, header.event, |writer, workspace| {
            header.write(writer);
            call.write(writer);
            KernelStack::default().write(writer);
            self.state.capture.walk(Origin::Hook(context), thread, self.objects, workspace, writer);
        })
    }

    /// As [`Sampler::record_other`], for a thread that waits in a hook. `thread` is its HotSpot `Thread`, or null.
    pub(crate) fn record_other_hooked(
        &self,
        mut header: SampleHeader,
        call: &HookedCall,
        thread: Address,
        registers: &Registers,
        keep: &mut dyn FnMut(Outline) -> bool,
    ) {
        let java_thread = Some(thread).filter(|&thread| self.java_threads().is_java_thread(thread));
        match java_thread {
            Some(thread) => {
                (header.java_thread, header.context) = (thread, self.java_threads().context_of(thread))
            }
            None => native_threads::remember(header.tid, thread),
        }
        self.state.rings.produce(self.processor, header.event, |writer, workspace| {
            header.write(writer);
            call.write(writer);
            KernelStack::default().write(writer);
            let start = Start { registers: Some(registers), is_in_hook: true };
            self.state.capture.walk_other(start, java_thread, self.objects, workspace, writer, keep);
        });
    }

    pub(crate) fn count_dropped(&self, event: EventIndex) {
        self.state.rings.count_dropped(self.processor, event);
    }

    /// Takes the stack of the header's thread, which is off its processor, and says whether there was room.
    ///
    /// Without `registers`, the walk begins at the last Java frame. Nothing keeps the thread still, so the record is
    /// made only if `keep` says so after the walk.
    pub fn record_other(
        &self,
        header: SampleHeader,
        registers: Option<&Registers>,
        keep: &mut dyn FnMut(Outline) -> bool,
    ) -> bool {
        let thread = Some(header.java_thread).filter(|&thread| thread != Address::NULL);
        let header = SampleHeader {
            context: self.java_threads().context_of(header.java_thread),
            is_left_out: self.java_threads().is_left_out(header.tid, thread),
            ..header
        };
        self.state.rings.produce(self.processor, header.event, |writer, workspace| {
            header.write(writer);
            KernelStack::default().write(writer);
            let start = Start { registers, is_in_hook: false };
            self.state.capture.walk_other(start, thread, self.objects, workspace, writer, keep);
        })
    }
}
