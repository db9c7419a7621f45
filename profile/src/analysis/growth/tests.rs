//! Simulated programs whose leaks are known.

use super::*;
use crate::fixture::SECOND;

const END: u64 = 30 * SECOND;
const KB: u64 = 1 << 10;

/// Frames 100 and up are the calls of frames 0 and up, compiled.
struct Program {
    stacks: Stacks,
    turnover: Turnover,
    kept: Vec<Block>,
    /// For each survivor, the call that made it.
    parts: Vec<usize>,
    part: usize,
    random: u64,
    /// Whether deaths are found only at the end, as those in an old generation are.
    finds_late: bool,
}

impl Program {
    fn new(seed: u64, finds_late: bool) -> Program {
        let (stacks, turnover, kept, parts) = Default::default();
        Program { stacks, turnover, kept, parts, part: 0, random: seed, finds_late }
    }

    fn uniform(&mut self) -> f64 {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.random >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    /// Allocates at random moments between two times, and says how to ask for the verdicts on these blocks.
    fn allocate(
        &mut self,
        (seconds, count, weight): (Range<f64>, usize, u64),
        frames: impl Fn(usize, f64) -> Vec<u32>,
        lifetime: impl Fn(f64) -> f64,
    ) -> usize {
        self.part += 1;
        for number in 0..count {
            let second = seconds.start + self.uniform() * (seconds.end - seconds.start);
            let stack = self.stacks.intern(frames(number, second).into_iter().map(FrameId));
            let block = Block { stack, born: Nanos((second * 1e9) as u64), weight };
            match ((second + lifetime(self.uniform())) * 1e9) as u64 {
                freed @ ..END => self.turnover.add(block, Nanos(if self.finds_late { END } else { freed })),
                _ => {
                    self.kept.push(block);
                    self.parts.push(self.part);
                }
            }
        }
        self.part
    }

    /// The percentage of a part's survivors with this verdict.
    fn percent(&self, part: usize, growth: Growth) -> usize {
        let verdicts =
            self.turnover.judge(&self.kept, Nanos(0)..Nanos(END), &self.stacks, |it| (it.0 % 100).into());
        let own: Vec<Growth> =
            verdicts.into_iter().zip(&self.parts).filter(|it| *it.1 == part).map(|it| it.0).collect();
        100 * own.iter().filter(|&&it| it == growth).count() / own.len().max(1)
    }
}

fn at(caller: u32) -> impl Fn(usize, f64) -> Vec<u32> {
    move |_, _| vec![1, caller, 2, 3]
}

fn for_ever(_: f64) -> f64 {
    1e6
}

fn each_program(check: impl Fn(Program)) {
    (0..20).for_each(|seed| check(Program::new(seed, seed % 2 == 1)));
}

#[test]
fn a_leak_grows_beside_a_pool_a_cache_and_work_in_flight() {
    each_program(|mut program| {
        let leak = program.allocate((0.0..30.0, 60, KB), at(10), for_ever);
        let pool = program.allocate((4.0..9.0, 900, KB), at(11), for_ever);
        let cache = program.allocate((0.0..30.0, 3000, KB), at(12), |_| 20.0);
        let brief = program.allocate((0.0..30.0, 30_000, KB), at(13), |_| 0.1);
        assert_eq!(program.percent(leak, Growth::Growing), 100);
        assert_eq!(program.percent(pool, Growth::Plateau), 100);
        assert_eq!([cache, brief].map(|part| program.percent(part, Growth::Recent)), [100; 2]);
    });
}

#[test]
fn a_leak_is_told_from_a_cache_or_a_pool_at_its_own_site() {
    each_program(|mut program| {
        let leak = program.allocate((0.0..30.0, 200, KB), at(10), for_ever);
        let cache = program.allocate((0.0..30.0, 6000, KB), at(10), |_| 3.0);
        assert!(program.percent(leak, Growth::Growing) >= 75 && program.percent(cache, Growth::Growing) <= 1);
        let leak = program.allocate((0.0..30.0, 200, KB), at(11), for_ever);
        let pool = program.allocate((0.0..2.0, 2000, KB), at(11), for_ever);
        let chunks = program.allocate((5.0..25.0, 4, 4096 * KB), at(11), for_ever);
        assert!(program.percent(leak, Growth::Growing) >= 75 && program.percent(pool, Growth::Growing) <= 1);
        assert_eq!(program.percent(chunks, Growth::Growing), 0);
    });
}

#[test]
fn a_cache_that_evicts_at_random_hardly_grows() {
    each_program(|mut program| {
        let cache = program.allocate((0.0..30.0, 10_000, KB), at(10), |chance| -4.0 * chance.ln());
        assert!(program.percent(cache, Growth::Growing) <= 2);
    });
}

#[test]
fn a_leak_grows_if_it_is_scattered_recompiled_late_or_in_bursts() {
    each_program(|mut program| {
        let scattered = |number: usize, _| vec![number as u32 % 97, number as u32 % 89, 20, 3];
        let compiled = |_, second| vec![1, if second < 24.0 { 21 } else { 121 }, 3];
        let inflated = |_, second| vec![if second < 25.0 { 1 } else { 2 }, 22, 3];
        let mut leaks = vec![
            program.allocate((0.0..30.0, 300, KB), scattered, for_ever),
            program.allocate((0.0..30.0, 300, KB), compiled, for_ever),
            program.allocate((0.0..30.0, 300, KB), inflated, for_ever),
            program.allocate((18.0..30.0, 100, KB), at(23), for_ever),
        ];
        let bursts = [2.0, 9.0, 16.0, 23.0].map(|start| (start..start + 0.1, 50, KB));
        leaks.extend(bursts.map(|burst| program.allocate(burst, at(24), for_ever)));
        assert_eq!(Vec::from_iter(leaks.iter().map(|&it| program.percent(it, Growth::Growing))), [100; 8]);
    });
}

#[test]
fn a_buffer_that_keeps_doubling_grows_and_one_that_has_stopped_does_not() {
    for (first, expected) in [(0.8, Growth::Growing), (0.05, Growth::Plateau)] {
        let (mut program, mut last) = (Program::new(1, false), 0);
        for size in [1, 2, 4, 8, 16, 32] {
            let born = first * size as f64;
            last =
                program.allocate((born..born, 1, size * KB), at(10), |_| if size < 32 { born } else { 1e6 });
        }
        assert_eq!(program.percent(last, expected), 100);
    }
}

#[test]
fn any_number_of_frees_fits_the_stated_memory() {
    let mut program = Program::new(1, false);
    program.allocate((0.0..29.0, 50_000, KB), |number, _| vec![number as u32, 3], |_| 0.5);
    assert!(program.turnover.freed.capacity() * size_of::<Freed>() <= Turnover::MAX_BYTES);
}

proptest::proptest! {
    #[test]
    fn any_times_and_weights_get_a_verdict(blocks: Vec<(u8, u64, u64, Option<u64>)>, start: u64, end: u64) {
        let (mut stacks, mut turnover, mut kept) = (Stacks::default(), Turnover::default(), Vec::new());
        for (frames, born, weight, freed) in blocks {
            let stack = stacks.intern((0..frames % 3).map(|depth| FrameId((frames >> depth & 1).into())));
            let block = Block { stack, born: Nanos(born), weight };
            freed.map_or_else(|| kept.push(block), |freed| turnover.add(block, Nanos(freed)));
        }
        assert_eq!(turnover.judge(&kept, Nanos(start)..Nanos(end), &stacks, |it| it.0.into()).len(), kept.len());
    }
}
