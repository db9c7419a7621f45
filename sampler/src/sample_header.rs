//! The part of a sample that is not its stack.

use jprof_walk::Address;

use crate::clock::Tid;
use crate::record::{Reader, Writer};
use crate::system_call::SystemCall;

/// An event's position among those of the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventIndex(pub u8);

/// What the JVM has stopped a thread for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pause {
    /// Nothing.
    #[default]
    None = 0,
    /// The collector.
    Gc = 1,
    /// Any other safepoint.
    Safepoint = 2,
}

impl Pause {
    const ALL: [Pause; 3] = [Self::None, Self::Gc, Self::Safepoint];
}

/// Names one state of one thread's spans and labels, until the recording ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl ContextId {
    /// The thread has no span and no label.
    pub const NONE: ContextId = ContextId(0);
    /// Every other id has this bit.
    pub const MARK: u64 = 1 << 63;

    /// Whether the thread's innermost span was no task, so that it cannot have been idle.
    pub fn is_in_call(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Who was sampled, when, and for how much.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleHeader {
    /// The event.
    pub event: EventIndex,
    /// The thread.
    pub tid: Tid,
    /// `clock::now()` on entry to the handler or callback.
    pub time: u64,
    /// What the sample stands for, in the event's unit.
    pub weight: u64,
    /// The part of the weight in which the thread was ready to run, and had no processor.
    pub runnable: u64,
    /// A value that the engine passes to itself.
    pub tag: u64,
    /// The system call that a wall sample found the thread in.
    pub system_call: SystemCall,
    /// What the JVM had stopped the thread for.
    pub pause: Pause,
    /// Whether it is only known that the thread was asleep in the JVM during that pause.
    pub pause_is_guess: bool,
    /// Whether the thread was waiting to enter a monitor. The sampler fills this in.
    pub entering_monitor: bool,
    /// Whether a [`CallbackDetail`](crate::callback_detail::CallbackDetail) follows. The sampler fills this in.
    pub has_detail: bool,
    /// Whether a `HookedCall` follows. The sampler fills this in.
    pub is_hooked: bool,
    /// Whether a thread filter left the thread out at that moment. The sampler fills this in for signals and walks.
    pub is_left_out: bool,
    /// The processor on which the thread took a signal. The sampler fills this in.
    pub processor: u16,
    /// The thread's `JavaThread`, or 0. The sampler fills this in.
    pub java_thread: Address,
    /// The spans and labels of the Java thread that it was running. The sampler fills this in.
    pub context: ContextId,
}

impl SampleHeader {
    /// Appends the header to a record.
    pub(crate) fn write(&self, writer: &mut Writer) {
        let [a, b, c, d] = self.tid.0.to_le_bytes();
        writer.push(u64::from_le_bytes([
            a,
            b,
            c,
            d,
            self.event.0,
            self.system_call as u8,
            self.pause as u8,
            u8::from(self.entering_monitor)
                | u8::from(self.has_detail) << 1
                | u8::from(self.pause_is_guess) << 2
                | u8::from(self.is_hooked) << 3
                | u8::from(self.is_left_out) << 7,
        ]));
        for word in [self.time, self.weight, self.runnable, self.tag, self.java_thread.0, self.context.0] {
            writer.push(word);
        }
        writer.push(self.processor.into());
    }

    /// Takes the header from a record.
    pub fn read(reader: &mut Reader) -> Option<SampleHeader> {
        let [a, b, c, d, event, system_call, pause, flags] = reader.word()?.to_le_bytes();
        Some(SampleHeader {
            event: EventIndex(event),
            tid: Tid(u32::from_le_bytes([a, b, c, d])),
            system_call: *SystemCall::ALL.get(usize::from(system_call))?,
            pause: *Pause::ALL.get(usize::from(pause))?,
            entering_monitor: flags & 1 != 0,
            has_detail: flags & 2 != 0,
            pause_is_guess: flags & 4 != 0,
            is_hooked: flags & 8 != 0,
            is_left_out: flags & 128 != 0,
            time: reader.word()?,
            weight: reader.word()?,
            runnable: reader.word()?,
            tag: reader.word()?,
            java_thread: Address(reader.word()?),
            context: ContextId(reader.word()?),
            processor: reader.word()? as u16,
        })
    }
}
