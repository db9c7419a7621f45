//! The objects that are being followed, and what is known of each.

use std::rc::Rc;

use jprof_profile::analysis::growth::{Block, Turnover};
use jprof_profile::model::{Growth, Nanos, RootPath, Sample, StackId, Thread};
use jprof_sampler::clock;

use super::handle::{Handle, Watched, Watcher};
use super::retention::{Charge, Retention};
use crate::collector::Tables;
use crate::engine::systematic_sampler::SystematicSampler;
use crate::exiting;
use crate::jvm::statistics::{GarbageCollector, Heap, Statistics};
use crate::jvm::{Jni, Jvm, Weak};

/// The most objects. Every weak reference lengthens each pause a little.
const MAX_TRACKED: usize = 32_768;
/// Then each of these groups is thinned to the number beside it, if it is over half as large again.
const GROUPS: [(&[State], usize); 3] =
    [(&[State::New], 8192), (&[State::Survived, State::Reached], 8192), (&[State::Missed], 2048)];

/// The last that was learnt of an object that has not been freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing.
    New,
    /// It has survived a collection, which may have been of the young generation only.
    Survived,
    /// It was reachable when it was last examined.
    Reached,
    /// It was not. It is still followed, because marking can miss an object.
    Missed,
}

/// One object.
pub struct Tracked {
    /// Later objects have greater ones.
    pub id: u64,
    pub handle: Handle,
    /// Only while it is new.
    sentinel: Option<Weak>,
    charge: Charge,
    pub thread: Thread,
    /// By `clock::now()`.
    pub born: u64,
    pub sample: Sample,
    pub state: State,
    /// With `--roots`, what held it at the last walk that found it.
    pub path: Option<Rc<RootPath>>,
    /// Whether it is in the last snapshot, and whether it was in that of an earlier window.
    pub is_published: bool,
    pub is_reported: bool,
}

impl Tracked {
    fn is_alive(&self) -> bool {
        matches!(self.state, State::Survived | State::Reached)
    }

    fn block(&self) -> Block {
        Block { stack: self.sample.stack, born: Nanos(self.born), weight: self.sample.weight }
    }

    fn settle(&mut self, state: State, retention: Option<&Retention>) {
        (self.state, self.sentinel) = (state, None);
        retention.inspect(|retention| retention.refund(std::mem::take(&mut self.charge)));
    }

    /// The bytes that its handle may be keeping from a young collection of ZGC.
    fn held(&self) -> u64 {
        if self.state == State::New && matches!(self.handle, Handle::Weak(_)) { self.sample.size } else { 0 }
    }
}

/// The objects. It belongs to the control thread.
pub struct Population {
    jni: Jni,
    /// In the order of their ids.
    pub tracked: Vec<Tracked>,
    next_id: u64,
    /// None before this position is new.
    first_new: usize,
    /// The sum of [`Tracked::held`].
    held: u64,
    retention: Option<&'static Retention>,
    turnover: Turnover,
    sampler: SystematicSampler,
    /// Only for a collector that counts its full collections.
    heap: Option<&'static Heap>,
    /// Their number at the last sweep, and the last time at which that was still so.
    full_collections: (u32, u64),
    /// Whether a sentinel is freed only by a collection of the whole heap.
    has_whole_cycles: bool,
    /// When the last examination of all objects began, by jprof or by the collector; 0 if there has been none.
    pub examined: u64,
    /// Whether anything has been learnt since this was last cleared.
    pub has_news: bool,
    pub was_thinned: bool,
}

fn count_full(heap: Option<&Heap>) -> u32 {
    heap.map_or(0, |heap| heap.collections().full)
}

impl Population {
    /// No objects yet.
    pub fn new(jvm: &Jvm, jni: Jni, watcher: &'static Watcher, has_whole_cycles: bool) -> Population {
        use GarbageCollector::{G1, Parallel, Serial};
        let heap = Statistics::of(jvm).ok().and_then(|statistics| statistics.heap.as_ref());
        let heap = heap.filter(|heap| matches!(heap.collector, G1 | Parallel | Serial));
        Population {
            jni,
            tracked: Vec::new(),
            next_id: 0,
            first_new: 0,
            held: 0,
            retention: watcher.retention.as_ref().inspect(|retention| retention.reset()),
            turnover: Turnover::default(),
            sampler: SystematicSampler::shuffled(),
            heap,
            full_collections: (count_full(heap), clock::now()),
            has_whole_cycles,
            examined: 0,
            has_news: false,
            was_thinned: false,
        }
    }

    /// Follows one more.
    pub fn add(
        &mut self,
        sample: Sample,
        thread: Thread,
        born: u64,
        Watched { handle, sentinel, charge, weight }: Watched,
    ) {
        if self.tracked.len() >= MAX_TRACKED {
            self.make_room();
        }
        self.next_id += 1;
        let tracked = Tracked {
            id: self.next_id,
            handle,
            sentinel: Some(sentinel),
            charge,
            thread,
            born,
            sample: Sample { weight, ..sample },
            state: State::New,
            path: None,
            is_published: false,
            is_reported: false,
        };
        self.held += tracked.held();
        self.tracked.push(tracked);
    }

    fn make_room(&mut self) {
        self.sweep();
        for (states, most) in GROUPS {
            if self.count(states) > most / 2 * 3 {
                self.thin(states, most);
            }
        }
    }

    /// Lets go of half of the new objects, so that they need no collection. The others stand for them.
    pub fn shed(&mut self) {
        if let half @ 1.. = self.count(&[State::New]) / 2 {
            self.thin(&[State::New], half);
        }
    }

    fn count(&self, states: &[State]) -> usize {
        self.tracked.iter().filter(|it| states.contains(&it.state)).count()
    }

    fn thin(&mut self, states: &[State], most: usize) {
        let mut group = self.tracked.extract_if(.., |it| states.contains(&it.state)).collect();
        self.sampler.thin(&mut group, most, 0, |tracked| &mut tracked.sample.weight);
        self.tracked.append(&mut group);
        self.was_thinned |= states != [State::Missed];
        self.tracked.sort_unstable_by_key(|tracked| tracked.id);
        self.recount();
    }

    fn recount(&mut self) {
        self.first_new = self.tracked.iter().take_while(|it| it.state != State::New).count();
        self.held = self.tracked[self.first_new..].iter().map(Tracked::held).sum();
    }

    /// Whether the handles may be keeping so much garbage that it should be collected.
    pub fn holds_too_much(&self) -> bool {
        self.retention.is_some_and(|retention| retention.is_too_much(self.held))
    }

    /// Learns from a collection, if there has been one.
    pub fn look_for_collection(&mut self) {
        let now = clock::now();
        if count_full(self.heap) != self.full_collections.0 {
            return self.sweep();
        }
        self.full_collections.1 = now;
        // A collection can catch a sentinel as it is being made, and keep it. So a second one is asked too.
        let asked = [self.first_new, self.first_new.midpoint(self.tracked.len())];
        let mut sentinels = asked.into_iter().filter_map(|index| self.tracked.get(index)?.sentinel.as_ref());
        if sentinels.any(|sentinel| sentinel.is_cleared(self.jni)) {
            self.sweep_from(self.first_new);
        }
    }

    /// Forgets the objects that have been freed, and notes which have survived.
    pub fn sweep(&mut self) {
        self.sweep_from(0);
    }

    fn sweep_from(&mut self, first: usize) {
        let (now, full, (known_full, before_full)) =
            (clock::now(), count_full(self.heap), self.full_collections);
        let (jni, heap, first) = (self.jni, self.heap, if full == known_full { first } else { 0 });
        // Whatever was born before this time, and has not been freed, has survived a collection of the whole heap.
        let mut examined = if full == known_full { 0 } else { before_full };
        let is_freed = |tracked: &mut Tracked| {
            // The sentinel is asked first, lest a collection come between the two questions.
            if tracked.sentinel.take_if(|sentinel| sentinel.is_cleared(jni)).is_some() {
                (tracked.state, self.has_news) = (State::Survived, true);
                examined = examined.max(if self.has_whole_cycles { tracked.born } else { 0 });
            }
            tracked.handle.is_freed(jni, || count_full(heap) != known_full)
        };
        for freed in self.tracked.extract_if(first.., is_freed).filter(|it| it.state != State::Missed) {
            self.turnover.add(freed.block(), Nanos(now));
        }
        if examined > 0 {
            // A cycle of ZGC does not examine all new objects, but only those whose sentinels it frees.
            let is_known =
                |it: &&mut Tracked| it.born <= examined && !(self.has_whole_cycles && it.state == State::New);
            self.tracked.iter_mut().filter(is_known).for_each(|it| it.settle(State::Reached, self.retention));
            self.retention.inspect(|retention| retention.collected());
            (self.examined, self.has_news) = (self.examined.max(examined), true);
        }
        self.full_collections = (full, now);
        self.recount();
    }

    /// Takes an examination's verdicts: by id, whether each object was reachable.
    pub fn apply(&mut self, began: u64, verdicts: impl Iterator<Item = (u64, bool)>) {
        self.sweep();
        let now = Nanos(clock::now());
        for (id, is_reachable) in verdicts {
            let Ok(position) = self.tracked.binary_search_by_key(&id, |it| it.id) else { continue };
            let tracked = &mut self.tracked[position];
            match tracked.state {
                _ if is_reachable => tracked.settle(State::Reached, self.retention),
                // The end of `main` lets go of what its frames held, and that may be the leak that ended it.
                State::Reached if exiting::is_under_way() => {}
                State::Missed => {}
                _ => {
                    tracked.settle(State::Missed, None);
                    self.turnover.add(tracked.block(), now);
                }
            }
        }
        (self.examined, self.has_news) = (self.examined.max(began), true);
        self.recount();
    }

    /// The objects that are alive, each with the verdict on its site's growth since `start`.
    pub fn judge(
        &mut self,
        start: u64,
        tables: &Tables,
    ) -> impl Iterator<Item = (&mut Tracked, Growth)> + use<'_> {
        self.tracked.iter_mut().for_each(|tracked| tracked.is_published = false);
        let kept: Vec<Block> = self.tracked.iter().filter(|it| it.is_alive()).map(Tracked::block).collect();
        let end = kept.iter().map(|block| block.born).fold(Nanos(self.examined), Nanos::max);
        let verdicts = tables.judge_growth(&self.turnover, &kept, Nanos(start)..end);
        self.tracked.iter_mut().filter(|it| it.is_alive()).zip(verdicts)
    }

    /// Gives each stack its id in new tables.
    pub fn carry_over(&mut self, carry: &mut dyn FnMut(StackId) -> StackId) {
        self.tracked.iter_mut().for_each(|tracked| tracked.sample.stack = carry(tracked.sample.stack));
        self.turnover.carry_over(carry);
    }

    /// Deletes every reference.
    pub fn release(&mut self) {
        (self.tracked, self.turnover) = Default::default();
        self.recount();
    }
}
