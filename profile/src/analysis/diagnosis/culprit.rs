//! Finds the method to change in some samples: the innermost of the application's, past its helpers.

use rustc_hash::FxHashMap;

use super::code::{Chain, Code, Method};
use super::samples::Samples;
use super::vocabulary::{Meaning, is_for_its_result};

/// A method is to blame by itself from this part of the samples. Below it, a caller may have more.
const OWN_PART: f64 = 0.4;
/// A helper gives way to a caller that brings it this part of its samples.
const MAIN_CALLER: f64 = 0.8;
const ACC_PRIVATE: u16 = 0x2;

/// A method, and the samples that pass through it.
#[derive(Clone)]
pub struct Culprit<'a> {
    pub method: Method,
    pub samples: Samples<'a>,
}

/// The innermost method of a chain that is named for its work, or failing that, the innermost that has a name.
pub fn site(code: &Code, chain: Chain) -> Option<Method> {
    let is_named = |&(callers, method): &(Chain, Method)| match code.meaning(method) {
        Meaning::Purpose => true,
        // `Thumbnails.process` is named by its class, and a `handle` is all that some programs have.
        Meaning::Entry => code.callers(callers).all(|it| {
            code.meaning(it) != Meaning::Purpose || code.function(it).class != code.function(method).class
        }),
        _ => false,
    };
    let mut steps = std::iter::successors(code.pop(chain), |&(callers, _)| code.pop(callers));
    let named = steps.find(is_named).map(|(_, method)| method);
    let is_only_entry = |&method: &Method| ["run", "main"].contains(&code.function(method).name.as_str());
    (named.filter(|method| !is_only_entry(method)))
        .or_else(|| code.callers(chain).find(|&it| code.meaning(it) >= Meaning::Mechanism))
        .or_else(|| code.callers(chain).last())
}

/// The nearest method above this one that has a name of its own.
pub fn caller_of(code: &Code, chain: Chain, method: Method) -> Option<Method> {
    let mut above = code.callers(chain).skip_while(|&it| it != method);
    above.find(|&it| it != method && code.meaning(it) >= Meaning::Entry)
}

impl<'a> Samples<'a> {
    /// The method that is most to blame.
    pub fn culprit(&self) -> Option<Culprit<'a>> {
        let code = &self.evidence.code;
        let (method, own) = self.split_by(|it| site(code, it.place.chain)).into_iter().next()?;
        let method =
            if own.part_of(self) >= OWN_PART { method } else { self.common_caller().unwrap_or(method) };
        let mut culprit = Culprit { method, samples: self.through(method) };
        let mut passed = vec![method];
        while let Some(caller) = culprit.main_caller().filter(|it| !passed.contains(&it.method))
            && culprit.is_shared_beyond(caller.method)
        {
            passed.push(caller.method);
            culprit = Culprit { method: caller.method, samples: self.through(caller.method) };
        }
        Some(culprit)
    }

    /// The same for allocations. A private factory only makes what its caller asks for, so that caller is to blame.
    pub fn allocator(&self) -> Option<Culprit<'a>> {
        let (code, culprit) = (&self.evidence.code, self.culprit()?);
        let function = code.function(culprit.method);
        let is_factory = function.modifiers & ACC_PRIVATE != 0
            && is_for_its_result(function)
            && function.signature.rsplit_once(')').is_some_and(|(_, result)| result.starts_with(['L', '[']));
        let only_asks = |caller: &Culprit| {
            is_factory
                && code.function(caller.method).class == function.class
                && self.evidence.traces.iter().all(|it| {
                    let chain = it.place.chain;
                    !code.contains(chain, caller.method)
                        || code.contains(chain, culprit.method)
                        || site(code, chain) == Some(caller.method)
                })
        };
        let caller = culprit.main_caller().filter(only_asks);
        Some(caller.map_or(culprit, |it| Culprit { method: it.method, samples: self.through(it.method) }))
    }

    /// The method of this name, as labels and the analysis of spans spell it.
    pub fn find(&self, name: &str) -> Option<Culprit<'a>> {
        let (method, samples) =
            self.split_by(|it| self.evidence.code.find(it.place.chain, name)).into_iter().next()?;
        Some(Culprit { method, samples })
    }

    /// The heaviest few, each from the samples that those before it have left.
    pub fn culprits(&self, most: usize) -> Vec<Culprit<'a>> {
        let (mut rest, mut found) = (self.clone(), Vec::new());
        while found.len() < most
            && let Some(culprit) = rest.culprit()
        {
            rest = rest.without(&culprit.samples);
            found.push(culprit);
        }
        found
    }

    /// The lightest method with a purpose that most of the samples pass through.
    fn common_caller(&self) -> Option<Method> {
        let (code, mut totals) = (&self.evidence.code, FxHashMap::<Method, (u64, usize)>::default());
        for (chain, samples) in self.split_by(|it| Some(it.place.chain)) {
            let mut methods: Vec<(Method, usize)> = code.callers(chain).zip(0..).collect();
            methods.sort_unstable();
            methods.dedup_by_key(|(method, _)| *method);
            for (method, height) in
                methods.into_iter().filter(|&(it, _)| code.meaning(it) == Meaning::Purpose)
            {
                let total = &mut totals.entry(method).or_insert((0, height)).0;
                *total = total.saturating_add(samples.weight());
            }
        }
        let half = self.weight() / 2;
        totals
            .into_iter()
            .filter(|(_, total)| total.0 > half)
            .min_by_key(|&(it, total)| (total, it))
            .map(|it| it.0)
    }
}

impl<'a> Culprit<'a> {
    /// The caller that brings it nearly all of these samples, if that is named for its purpose.
    fn main_caller(&self) -> Option<Culprit<'a>> {
        let code = &self.samples.evidence.code;
        let callers = self.samples.split_by(|it| caller_of(code, it.place.chain, self.method));
        let (method, samples) = callers.into_iter().next()?;
        (code.meaning(method) == Meaning::Purpose && samples.part_of(&self.samples) >= MAIN_CALLER)
            .then_some(Culprit { method, samples })
    }

    /// Whether other methods use it too, in any event, and do no such harm with it.
    fn is_shared_beyond(&self, caller: Method) -> bool {
        let evidence = self.samples.evidence;
        let mut others = evidence.traces.iter().filter(|it| !evidence.code.contains(it.place.chain, caller));
        others.any(|it| caller_of(&evidence.code, it.place.chain, self.method).is_some())
    }
}
