//! What the tables need to know of each frame and thread, so that the page holds no rule about names.

use serde::Serialize;

use crate::analysis::application::Application;
use crate::analysis::{Consumer, is_allocator, is_jvm_code, is_telling, pool_of};
use crate::model::{FrameId, Id, Profile, ThreadId};
use crate::transform::printable;

/// What `page/facts.js` takes apart. From the lowest bit: the owner (2 bits), whether the frame is glue,
/// dispatches, and is the JVM's own code, its consumer (3 bits), and whether its name is telling, or an allocator's.
pub(super) fn frame_facts(application: &Application, profile: &Profile, frame: FrameId) -> u16 {
    let role = application.role(profile, frame);
    let byte = role.owner as u8
        | u8::from(role.is_glue) << 2
        | u8::from(role.is_dispatch) << 3
        | u8::from(is_jvm_code(profile, frame)) << 4
        | number(Consumer::of_frame(role.owner, profile, frame)) << 5;
    let name = &profile.function_of(frame).name;
    u16::from(byte) | u16::from(is_telling(name)) << 8 | u16::from(is_allocator(name)) << 9
}

/// A thread's pool, which is empty if it has none, and its consumer.
#[derive(Default, Serialize)]
pub(super) struct ThreadFacts(String, u8);

impl ThreadFacts {
    pub fn of(profile: &Profile, thread: ThreadId) -> ThreadFacts {
        let Some(thread) = profile.threads.get(thread.index()) else { return ThreadFacts::default() };
        ThreadFacts(printable(&pool_of(thread)).into_owned(), number(Consumer::of_thread(thread)))
    }
}

/// 0 for none, and otherwise one more than its position in [`Consumer::ALL`].
fn number(consumer: Option<Consumer>) -> u8 {
    consumer.map_or(0, |consumer| consumer as u8 + 1)
}
