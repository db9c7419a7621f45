//! Names generated code from the perf map, whose line may be written after the code was sampled.

use std::collections::BTreeMap;

use super::Window;
use crate::model::{FrameId, FrameKind, Profile, Sample};
use crate::symbols::{PerfMapFollower, TargetFiles};

const UNKNOWN: &str = "[unknown code]";

/// A stack that has generated code in it, by the agent's numbers.
struct Stack {
    caller: u32,
    frame: u32,
    /// Whether the map names all of that code.
    is_named: bool,
}

/// The part of a window that a new line in the map can change.
#[derive(Default)]
pub(super) struct GeneratedCode {
    follower: PerfMapFollower,
    /// The address of each frame of generated code, by the agent's number.
    frames: BTreeMap<u32, u64>,
    stacks: BTreeMap<u32, Stack>,
    /// The position and the stack number of each sample that waits for a name. The others keep the
    /// names that they had when taken, even if the address is later given to other code.
    waiting: Vec<(usize, u32)>,
}

impl GeneratedCode {
    /// The frame for the window's next frame number.
    pub(super) fn add_frame(&mut self, address: u64, window: &mut Window) -> FrameId {
        self.frames.insert(window.frames.len() as u32, address);
        self.frame_at(address, &mut window.profile)
    }

    pub(super) fn add_stack(&mut self, number: u32, caller: u32, frame: u32) {
        let (below, address) = (self.stacks.get(&caller), self.frames.get(&frame));
        if below.is_some() || address.is_some() {
            let is_named = below.is_none_or(|below| below.is_named)
                && address.is_none_or(|&address| self.follower.map.name_at(address).is_some());
            self.stacks.insert(number, Stack { caller, frame, is_named });
        }
    }

    /// Takes note of the window's latest sample.
    pub(super) fn add_sample(&mut self, stack: u32, window: &Window) {
        if self.stacks.get(&stack).is_some_and(|stack| !stack.is_named) {
            self.waiting.push((window.profile.samples.len() - 1, stack));
        }
    }

    /// Reads the map's new lines, and renames what they cover.
    pub(super) fn catch_up(&mut self, window: &mut Window, files: &TargetFiles) {
        let pid = window.profile.origin.pid;
        if self.frames.is_empty() || !files.open_perf_map(pid).is_ok_and(|file| self.follower.catch_up(file))
        {
            return;
        }
        let mut changed = false;
        for (&number, &address) in &self.frames {
            let frame = self.frame_at(address, &mut window.profile);
            changed |= std::mem::replace(&mut window.frames[number as usize], frame) != frame;
        }
        if !changed {
            return;
        }
        // A caller's number is less than its callee's, so it is rebuilt first.
        for (number, Stack { caller, frame, .. }) in std::mem::take(&mut self.stacks) {
            window.stacks[number as usize] =
                window.profile.stacks.push(window.stacks[caller as usize], window.frames[frame as usize]);
            self.add_stack(number, caller, frame);
        }
        self.waiting.retain(|&(sample, stack)| {
            window.profile.samples[sample].stack = window.stacks[stack as usize];
            self.stacks.get(&stack).is_some_and(|stack| !stack.is_named)
        });
    }

    /// Gives the waiting samples the positions that they will have once only the kept ones are left.
    pub(super) fn before_removing(&mut self, samples: &[Sample], is_kept: impl Fn(&Sample) -> bool) {
        let (mut counted, mut kept) = (0, 0);
        self.waiting.retain_mut(|(position, _)| {
            kept += samples[counted..*position].iter().filter(|sample| is_kept(sample)).count();
            counted = std::mem::replace(position, kept);
            is_kept(&samples[counted])
        });
    }

    /// Exchanges all that is about one window. The map stays.
    pub(super) fn swap_window(&mut self, mut other: GeneratedCode) -> GeneratedCode {
        std::mem::swap(&mut self.follower, &mut other.follower);
        std::mem::replace(self, other)
    }

    fn frame_at(&self, address: u64, profile: &mut Profile) -> FrameId {
        profile.named_frame(self.follower.map.name_at(address).unwrap_or(UNKNOWN), FrameKind::Stub)
    }
}
