//! Gives each stack a root frame that names its thread.

use rustc_hash::FxHashMap;

use crate::model::{FrameKind, Id, Profile, Stacks, Thread, ThreadId};

/// The thread's [label](Thread::label).
pub fn thread_root_name(profile: &Profile, thread: ThreadId) -> String {
    profile.threads.get(thread.index()).unwrap_or(&Thread::default()).label()
}

/// Puts the frame `[NAME tid=N]` under each sample's stack. Stack ids change.
pub fn add_thread_roots(profile: &mut Profile) {
    let old: Stacks = std::mem::take(&mut profile.stacks);
    let mut moved = FxHashMap::default();
    let mut path = Vec::new();
    for index in 0..profile.samples.len() {
        let (thread, mut stack) = (profile.samples[index].thread, profile.samples[index].stack);
        let mut new = loop {
            if let Some(&known) = moved.get(&(thread, stack)) {
                break known;
            }
            let Some((caller, frame)) = old.pop(stack) else {
                let root = profile.named_frame(&thread_root_name(profile, thread), FrameKind::Marker);
                break *moved.entry((thread, stack)).or_insert(profile.stacks.intern([root]));
            };
            path.push((stack, frame));
            stack = caller;
        };
        for (stack, frame) in path.drain(..).rev() {
            new = profile.stacks.push(new, frame);
            moved.insert((thread, stack), new);
        }
        profile.samples[index].stack = new;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{collapsed, profile_of};

    #[test]
    fn a_shared_stack_is_split_by_thread() {
        let mut profile = profile_of(&[("A.a;A.b", 1), ("A.a;A.b", 2), ("A.a", 3)]);
        profile.threads.push(Thread { java_id: 31, is_virtual: true, ..Thread::default() });
        profile.samples[1].thread = ThreadId(1);
        add_thread_roots(&mut profile);
        assert_eq!(collapsed(&profile), "[main tid=7];A.a 3\n[main tid=7];A.a;A.b 1\n[tid=31];A.a;A.b 2\n");
    }
}
