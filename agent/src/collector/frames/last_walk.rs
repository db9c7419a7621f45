//! The collector's copy of a ring's last stack, so that only the frames that differ from it are decoded.

use jprof_profile::model::FrameId;

/// One walk's words and the frames that they stand for, both root first.
#[derive(Default)]
pub struct LastWalk {
    words: Vec<u64>,
    /// For each word that has been decoded, the number of frames up to and including its own.
    ends: Vec<usize>,
    frames: Vec<FrameId>,
}

impl LastWalk {
    /// The frames' ids have become void.
    pub fn forget_ids(&mut self) {
        self.ends.clear();
    }

    /// Keeps `shared` words at the root and puts `fresh` on them. Like `fresh`, what `decode` appends is leaf first.
    pub fn advance(&mut self, shared: usize, fresh: &[u64], mut decode: impl FnMut(u64, &mut Vec<FrameId>)) {
        self.words.truncate(shared);
        self.ends.truncate(shared);
        self.frames.truncate(self.ends.last().copied().unwrap_or(0));
        self.words.extend(fresh.iter().rev());
        for &word in &self.words[self.ends.len()..] {
            let start = self.frames.len();
            decode(word, &mut self.frames);
            self.frames[start..].reverse();
            self.ends.push(self.frames.len());
        }
    }

    /// The words, leaf first.
    pub fn words(&self) -> impl ExactSizeIterator<Item = u64> + Clone {
        self.words.iter().rev().copied()
    }

    /// The frames, leaf first.
    pub fn frames(&self) -> impl Iterator<Item = FrameId> {
        self.frames.iter().rev().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word stands for that many frames, numbered from `base` plus ten times the word.
    fn advance(walk: &mut LastWalk, shared: usize, fresh: &[u64], base: u32) -> Vec<u32> {
        let frames = |word: u64| (0..word as u32).map(move |index| FrameId(base + 10 * word as u32 + index));
        walk.advance(shared, fresh, |word, out| out.extend(frames(word)));
        walk.frames().map(|frame| frame.0).collect()
    }

    #[test]
    fn a_shared_root_is_decoded_again_only_when_its_ids_are_void() {
        let mut walk = LastWalk::default();
        assert_eq!(advance(&mut walk, 0, &[3, 1, 2], 0), [30, 31, 32, 10, 20, 21]);
        assert_eq!(advance(&mut walk, 2, &[2], 100), [120, 121, 10, 20, 21]);
        walk.forget_ids();
        assert_eq!(advance(&mut walk, 1, &[1], 200), [210, 220, 221]);
        assert_eq!(walk.words().collect::<Vec<_>>(), [1, 2]);
    }
}
