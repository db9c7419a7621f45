//! Gives other recorders' waits what jprof's own have: their states, `[pinned]`, and their holders.

mod activities;
mod charges;
mod handovers;
mod nesting;
mod service_loop;
mod states;

use rustc_hash::FxHashMap;

use self::activities::Activities;
pub use self::charges::holder_event;
use crate::analysis::application::Application;
use crate::formats::input::{Builder, Problem};
use crate::model::{FrameId, Function, Nanos, Profile, StackId, ThreadId};

/// Only so many frames from the leaf are looked at, which bounds the time that a sample takes.
const MAX_FRAMES: usize = 512;

/// What a wait's event says beside its sample.
#[derive(Clone, Copy, Default)]
pub struct Awaited {
    /// The address of the monitor, or of the object that the thread parked on.
    pub address: u64,
    /// The monitor's last owner, or the thread that notified.
    pub releaser: Option<ThreadId>,
}

/// What is known of the waits in the builder's current part.
#[derive(Default)]
pub struct Waits {
    /// By the wait's thread and start.
    awaited: FxHashMap<(ThreadId, Nanos), Awaited>,
    has_exact_states: bool,
}

impl Waits {
    /// Takes note of what a thread began to wait for at this time.
    pub fn add(&mut self, thread: ThreadId, start: Nanos, awaited: Awaited) {
        self.awaited.insert((thread, start), awaited);
    }

    /// Says that the part has a chunk whose recorder tells the states apart itself, as jprof does.
    pub fn leave_alone(&mut self) {
        self.has_exact_states = true;
    }

    /// Completes the part's waits. It moves samples.
    pub fn apply(self, builder: &mut Builder) -> Result<(), Problem> {
        if self.has_exact_states {
            return Ok(());
        }
        let application = Application::of(&builder.profile.origin);
        states::refine(builder, &application)?;
        nesting::flatten(builder)?;
        let Some(activities) = Activities::of(&builder.profile, &application, &self.awaited) else {
            return Ok(());
        };
        let holds = handovers::holds(&builder.profile, &activities);
        charges::add(builder, &application, &activities, &holds)
    }
}

/// A stack's Java frames, leaf first.
fn java_frames(profile: &Profile, stack: StackId) -> impl Iterator<Item = FrameId> {
    let is_java = |&frame: &FrameId| {
        profile.frames[frame].kind.is_java() && !profile.function_of(frame).class.is_empty()
    };
    profile.stacks.leaf_first(stack).take(MAX_FRAMES).filter(is_java)
}

/// Their methods.
fn java_methods(profile: &Profile, stack: StackId) -> Vec<&Function> {
    java_frames(profile, stack).map(|frame| profile.function_of(frame)).collect()
}
