//! Groups waits by the method that kept them waiting, for the rules on locks and pools.

use rustc_hash::FxHashSet;

use super::case::{Case, Claim, MILLISECOND};
use super::code::{Code, Method};
use super::culprit::{Culprit, caller_of, site};
use super::evidence::Source;
use super::marks::Marks;
use super::samples::Samples;
use super::vocabulary::Meaning;
use crate::model::ThreadState;
use crate::model::blame::{DEADLOCK, HOLDER, WAITED_FOR};

/// Waiting matters from this part of the work, if it keeps this many threads on average or is this long each time.
const LEAST_PART: f64 = 0.1;
const LEAST_THREADS: f64 = 0.1;
const LONG_WAIT: u64 = 50 * MILLISECOND;
const LEAST_THREADS_IN_LONG_WAITS: f64 = 0.02;
/// The most places of waiting that are looked into.
const MAX_SITES: usize = 32;

/// Some waits, and who they were for.
pub struct Holding<'a> {
    pub waits: Samples<'a>,
    /// The work that they are a part of.
    pub whole: Samples<'a>,
    /// What the holder did meanwhile, if the recording shows.
    pub holder: Option<Culprit<'a>>,
}

impl<'a> Holding<'a> {
    /// Those that matter among the waits that `choose` picks, in requests and then outside them.
    pub fn each(case: &Case<'a>, choose: impl Fn(&Samples<'a>) -> Samples<'a>) -> Vec<Holding<'a>> {
        let (main, beside) = (&case.work.main, &case.work.beside);
        let both = Samples { traces: [&main.traces[..], &beside.traces].concat(), ..main.clone() };
        let mut all: Vec<Holding> = Vec::new();
        for (work, whole) in [(main, main), (beside, &both)] {
            let waits = choose(work).filter(|it| case.evidence.label(it, DEADLOCK).is_none());
            let mut found: Vec<Holding> = Vec::new();
            for (_, waits) in
                waits.split_by(|it| case.code.pop(it.place.chain).map(|it| it.1)).into_iter().take(MAX_SITES)
            {
                let holder = holder_of(case, &waits);
                match found.iter_mut().find(|it| it.has_holder(&holder)) {
                    Some(known) => known.waits.traces.extend(waits.traces),
                    None => found.push(Holding { waits, whole: whole.clone(), holder }),
                }
            }
            found.retain(|it| it.matters() && !all.iter().any(|known| known.has_holder(&it.holder)));
            all.extend(found);
        }
        all
    }

    /// Those that are for the results of other threads.
    pub fn of_results(case: &Case<'a>) -> Vec<Holding<'a>> {
        Holding::each(case, |work| work.in_states(&[ThreadState::Wait]).marked(Marks::AWAITS_RESULT))
    }

    fn has_holder(&self, holder: &Option<Culprit>) -> bool {
        self.holder.as_ref().zip(holder.as_ref()).is_some_and(|(own, other)| own.method == other.method)
    }

    fn matters(&self) -> bool {
        let Holding { waits, whole, .. } = self;
        let is_long = || {
            waits.threads() >= LEAST_THREADS_IN_LONG_WAITS && waits.each().0 >= LONG_WAIT + waits.interval()
        };
        waits.part_of(whole) >= LEAST_PART
            && (waits.threads() >= LEAST_THREADS || is_long())
            && waits.outlast_warm_up()
    }

    /// The class of what was waited for, without its package.
    pub fn object(&self, case: &Case<'a>) -> Option<&'a str> {
        let class = self.holder.as_ref()?.samples.mainly(|it| case.evidence.label(it, WAITED_FOR))?;
        class.rsplit(['.', '/']).next()
    }

    /// Has a finding explain the slowness of the waiter too.
    pub fn with_waiter(&self, case: &Case, claim: Claim) -> Claim {
        Claim { waiter: self.waits.culprit().map(|it| case.code.name(it.method)), ..claim }
    }

    /// The method that waited most.
    pub fn waiter(&self, case: &Case) -> String {
        let method = self.waits.mainly(|it| site(case.code, it.place.chain));
        method.map_or("Other code".to_owned(), |it| case.code.short_name(it))
    }

    /// Without a holder's stack, the one slow thing that other threads did in the waiter's method, its callers or its class, or
    /// failing those, that another pool at work did.
    pub fn suspect(&self, case: &Case<'a>) -> Option<Culprit<'a>> {
        // Waits that never end may be a deadlock, in which no thread that is at work has a part.
        if !case.sees_deadlocks
            && case.has(Source::Wall)
            && self.waits.visits() <= self.waits.threads().ceil() + 1.0
        {
            return None;
        }
        let (code, waiter) =
            (case.code, self.waits.mainly(|it| case.code.pop(it.place.chain).map(|it| it.1))?);
        let others = case.work.busy().in_states(&[ThreadState::Running, ThreadState::Io, ThreadState::Sleep]);
        let callers = case.evidence.traces.iter().filter_map(|it| caller_of(code, it.place.chain, waiter));
        let borrowers: FxHashSet<Method> = callers.collect();
        let has = |is_wanted: &dyn Fn(Method) -> bool| {
            others.filter(|it| code.callers(it.place.chain).any(is_wanted))
        };
        let working: FxHashSet<usize> = &case.work.main.positions() | &case.work.beside.positions();
        let nearest_first = [
            has(&|it| it == waiter),
            has(&|it| borrowers.contains(&it)),
            has(&|it| code.function(it).class == code.function(waiter).class),
            others.filter(|it| {
                it.state != ThreadState::Running
                    && case.evidence.pools[it.pool].size() > 1
                    && working.contains(&it.index)
            }),
        ];
        // A holder takes about as long as one of its waiters, and far longer than any chance sample.
        let is_enough = |it: &Samples| it.threads() >= (self.waits.threads() / 2.0).min(0.3);
        let within = nearest_first.into_iter().find(is_enough)?;
        let mut candidates = within.culprits(2);
        candidates.retain(|it| is_enough(&it.samples));
        let [Culprit { method, .. }] = candidates[..] else { return None };
        let chain = within.through(method).mainly(|it| Some(it.place.chain))?;
        let method = code.callers(chain).find(|it| borrowers.contains(it)).unwrap_or(method);
        Some(refined(code, Culprit { method, samples: within.through(method) }, waiter))
    }
}

fn holder_of<'a>(case: &Case<'a>, waits: &Samples<'a>) -> Option<Culprit<'a>> {
    let (evidence, code) = (case.evidence, case.code);
    let blamed = waits.filter(|it| evidence.label(it, HOLDER).is_some());
    let name =
        blamed.mainly(|it| evidence.label(it, HOLDER)).filter(|_| blamed.part_of(waits) >= LEAST_PART)?;
    let labelled = case.samples(Source::Holder).filter(|it| evidence.label(it, HOLDER) == Some(name));
    let seen = if labelled.is_empty() { case.work.all.without(waits) } else { labelled };
    let holder = seen.find(name)?;
    // A library's own lock is not the waiter's to let go of, so the code that it calls back is to blame.
    if waits.in_states(&[ThreadState::Lock]).marked(Marks::IN_LIBRARY).part_of(waits) > 0.5 {
        return Some(holder);
    }
    Some(refined(code, holder, waits.mainly(|it| code.pop(it.place.chain).map(|it| it.1))?))
}

/// From any method of a holder's to the one that took the lock or the resource, as far as its stack shows.
fn refined<'a>(code: &Code, holder: Culprit<'a>, waiter: Method) -> Culprit<'a> {
    let chain = holder.samples.mainly(|it| Some(it.place.chain)).unwrap_or_default();
    let mut path: Vec<Method> = code.callers(chain).collect();
    path.reverse();
    let position = |method| path.iter().position(|&it| it == method);
    let (start, is_named) =
        (position(holder.method).unwrap_or(0), |it: &&Method| code.meaning(**it) == Meaning::Purpose);
    let taker = match position(waiter) {
        // The same code waits and holds.
        Some(shared) if shared <= start && is_named(&&waiter) => Some(&waiter),
        Some(shared) => path[..shared].iter().rfind(is_named),
        None => {
            let in_class =
                || path[start..].iter().filter(|&&it| code.function(it).class == code.function(waiter).class);
            in_class().find(|&&it| code.is_synchronized(it)).or(in_class().find(is_named))
        }
    };
    taker.map_or(holder.clone(), |&method| Culprit { method, samples: holder.samples.through(method) })
}
