//! Bounds the garbage that weak references keep alive under generational ZGC.
//!
//! Its young collections take weak references for strong ones, so each object that is followed stays until a major
//! collection. A site's objects are therefore followed with a chance that falls as the site allocates, and rises again
//! if they turn out to survive. So the bytes held grow only with the logarithm of the garbage.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;

use crate::engine::systematic_sampler::SystematicSampler;
use crate::jvm::{Jvm, ThreadObject};

/// Sites are told apart by a hash of their innermost frames.
const SITES: usize = 256;
const SITE_FRAMES: usize = 6;
/// Smaller objects, of which few bytes are ever sampled, count as one site. That spares a look at the stack.
const LEAST_SIZE_WITH_SITE: u64 = 2 << 10;
/// All of a site's objects are followed until they come to one part in this many of the heap.
const HEAP_PARTS: u64 = 256;
/// A major collection is due once the unexamined objects come to this many such parts.
const SHARES_HELD: u64 = 6;

struct Site {
    /// The bytes of its sampled objects, without those that survived. Each major collection halves them.
    offered: AtomicU64,
    sampler: SystematicSampler,
}

/// What an object that is followed stands for in its site's account.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    site: u8,
    bytes: u64,
}

/// The accounts of the sites.
pub struct Retention {
    share: u64,
    sites: Vec<Site>,
}

impl Retention {
    /// Empty accounts, for a heap that may grow to this size.
    pub fn new(heap: u64) -> Retention {
        let site = |_| Site { offered: AtomicU64::new(0), sampler: SystematicSampler::new() };
        Retention { share: (heap / HEAP_PARTS).max(1), sites: (0..SITES).map(site).collect() }
    }

    /// Begins a recording.
    pub fn reset(&self) {
        for site in &self.sites {
            site.offered.store(0, Relaxed);
            site.sampler.shuffle();
        }
    }

    /// The site at which the calling thread has allocated an object.
    pub fn site_of(jvm: &Jvm, thread: &ThreadObject, size: u64) -> u8 {
        let frames = (size >= LEAST_SIZE_WITH_SITE).then(|| jvm.jvmti.stack_trace(thread, SITE_FRAMES));
        FxBuildHasher.hash_one(frames) as u8
    }

    /// The weight with which a sampled object is followed, if it is.
    pub fn pass(&self, site: u8, size: u64, weight: u64) -> Option<(u64, Charge)> {
        let Site { offered, sampler } = &self.sites[usize::from(site)];
        let before = offered.fetch_add(size, Relaxed).max(self.share);
        let scale = |bytes: u64| (bytes as f64 * (before as f64 / self.share as f64)) as u64;
        sampler.pass(weight, scale(weight)).map(|weight| (weight, Charge { site, bytes: scale(size) }))
    }

    /// An object has survived a major collection, so following it has cost nothing.
    pub fn refund(&self, Charge { site, bytes }: Charge) {
        let offered = &self.sites[usize::from(site)].offered;
        let _ = offered.fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_sub(bytes)));
    }

    /// A major collection has freed the garbage.
    pub fn collected(&self) {
        self.sites.iter().for_each(|site| _ = site.offered.fetch_update(Relaxed, Relaxed, |it| Some(it / 2)));
    }

    /// Whether so many bytes may be garbage that a major collection is due.
    pub fn is_too_much(&self, unexamined: u64) -> bool {
        unexamined > SHARES_HELD * self.share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    #[test]
    fn little_of_much_garbage_is_followed_and_it_keeps_its_weight() {
        let retention = Retention::new(1024 * MB);
        retention.reset();
        let weights = Vec::from_iter((0..10_000).filter_map(|_| Some(retention.pass(1, MB, MB)?.0)));
        // 4 * (1 + ln 2,500) is 35, and the last of them stands for at most a quarter of all.
        assert!((34..=37).contains(&weights.len()), "{weights:?}");
        assert!(weights.iter().sum::<u64>().abs_diff(10_000 * MB) <= 2_500 * MB, "{weights:?}");
        assert_eq!(retention.pass(2, MB, MB).map(|(weight, _)| weight), Some(MB));
    }

    #[test]
    fn a_site_whose_objects_survive_is_followed_in_full() {
        let retention = Retention::new(1024 * MB);
        for _ in 0..1000 {
            let (weight, charge) = retention.pass(1, MB, MB).unwrap();
            assert_eq!(weight, MB);
            retention.refund(charge);
        }
    }
}
