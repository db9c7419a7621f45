//! Random numbers without a lock or a thread-local.

use core::sync::atomic::{AtomicU32, Ordering};

/// SplitMix64.
#[derive(Clone, Copy)]
pub struct Random(u64);

impl Random {
    /// A generator that differs with the time and with `salt`.
    pub fn seeded(salt: u64) -> Random {
        Random(crate::clock::now() ^ salt.rotate_left(40))
    }

    /// A generator that repeats.
    pub fn fixed(seed: u64) -> Random {
        Random(seed)
    }

    /// A number from 0 up to, but not including, `limit`.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (u128::from(mixed ^ (mixed >> 31)).wrapping_mul(limit.into()) >> 64) as u64
    }
}

/// One step of systematic sampling: the weight that an item stands for if it passes, which is its own or else the
/// threshold. A lighter item adds its chance to `phase`, and passes when that overflows.
pub fn pass(phase: &AtomicU32, weight: u64, threshold: u64) -> Option<u64> {
    if weight >= threshold {
        return Some(weight).filter(|&weight| weight > 0);
    }
    // A wider division is a call, into code that a callback finds cold.
    let excess = u32::BITS.saturating_sub(weight.leading_zeros());
    let chance = (weight.wrapping_shr(excess) << u32::BITS).checked_div(threshold.wrapping_shr(excess))?;
    let chance = u32::try_from(chance).unwrap_or(u32::MAX);
    phase.fetch_add(chance, Ordering::Relaxed).overflowing_add(chance).1.then_some(threshold)
}
