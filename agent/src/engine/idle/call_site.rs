//! What a method's bytecodes say of the call that a frame is in.

use jprof_bytecode::ProbeMethod;
use jprof_profile::analysis::waiting::signature::{
    asks_whether_to_go_on, concerns_ending, gets_work, gives_back, only_polls, sends,
};
use jprof_profile::analysis::waiting::{CallSite, Fetched};
use jprof_profile::model::Function;
use jprof_walk::is_call;

use super::control_flow::{ATHROW, ControlFlow, Instruction, MONITOREXIT};

const POP: u8 = 87;
const INVOKEVIRTUAL: u8 = 182;
const INVOKESTATIC: u8 = 184;
const INVOKEINTERFACE: u8 = 185;
const IFNULL: u8 = 198;
const IFNONNULL: u8 = 199;
/// A result is tested for null within this many instructions: a cast, a store and a load come between.
const NULL_TEST_WITHIN: usize = 4;
/// Each earlier fetch costs a pass over the method, so only the nearest are looked at.
const MAX_FETCHES: usize = 8;

/// The call at `bci`; `None` if the bytes are not a method's, or have no call there. `callee` names the method that
/// is called at a bytecode index, if it can.
pub fn call_at(code: &[u8], bci: usize, callee: &dyn Fn(usize) -> Option<Function>) -> Option<CallSite> {
    let flow = ControlFlow::of(code)?;
    let all = &flow.instructions;
    let call = flow.index_of(bci).filter(|&call| is_call(all[call].opcode))?;
    let (before, after, in_loop) = (&all[..call], &all[call + 1..], flow.cycle_through(call));
    let named = |(index, it): (usize, &Instruction)| {
        Some((index, callee(Some(it.at).filter(|_| is_call(it.opcode))?)?))
    };
    let callees: Vec<(usize, Function)> =
        all.iter().enumerate().filter_map(named).filter(|(_, method)| !is_probe(method)).collect();
    let is_work = |&index: &usize| {
        let is_tested = all.get(index + 1).is_some_and(|next| takes_condition_or_time(next.opcode));
        index != call && in_loop[index] && is_call(all[index].opcode) && !is_tested
    };
    let last_work = (0..all.len()).rfind(is_work);
    let head = in_loop.iter().position(|&is_in| is_in).map_or(call, |head| head.min(call));
    let is_probe =
        |it: &Instruction| it.opcode == INVOKESTATIC && callee(it.at).is_some_and(|it| is_probe(&it));
    let calls = |part: &[Instruction]| part.iter().filter(|it| is_call(it.opcode) && !is_probe(it)).count();
    let leaves_loop = |test: usize| {
        in_loop.get(test) == Some(&true) && flow.successors[test].iter().any(|&to| !in_loop[to])
    };
    let earlier = |passes: fn(&Function) -> bool| {
        let passing = callees.iter().filter(move |(index, method)| *index < call && passes(method));
        passing.rev().take(MAX_FETCHES)
    };
    // What was fetched before the loop began, such as a connection, is no work of one round.
    let mut fetches = earlier(gets_work).filter(|(index, _)| in_loop[*index] || last_work.is_none());
    Some(CallSite {
        repeats: in_loop[call],
        has_more_to_do: last_work.is_some(),
        works_after: last_work > Some(call),
        has_goal: callees
            .iter()
            .any(|(index, method)| leaves_loop(index + 1) && !asks_whether_to_go_on(method)),
        fetched: fetches.find_map(|(fetch, method)| fetched(&flow, *fetch, method, call)).unwrap_or_default(),
        has_sent: earlier(sends).any(|&(send, _)| !flow.reaches(call, |from, _| from != send)),
        is_through_interface: all[call].opcode == INVOKEINTERFACE,
        // `aload_0`, as it is in a class file and in two rewritten forms.
        is_on_this: all[call].opcode == INVOKEVIRTUAL
            && before.last().is_some_and(|it| matches!(it.opcode, 42 | 220 | 236)),
        passes_long: before.iter().rev().take(2).any(|it| matches!(it.opcode, 22 | 30..=33)),
        drops_result: after.first().is_some_and(|next| next.opcode == POP),
        calls_before: calls(&all[..head]),
        calls_after: calls(after),
        gives_back: callees.iter().any(|(index, method)| *index > call && gives_back(method)),
        // The handler loads the exception and throws it again. That of `synchronized` first leaves the monitor.
        has_finally: after.windows(3).any(|last| {
            last[2].opcode == ATHROW
                && matches!(last[1].opcode, 25 | 43..=45)
                && last[0].opcode != MONITOREXIT
        }),
        monitors: flow.monitors_at(call),
        mentions_ending: callees.iter().any(|(_, method)| concerns_ending(method)),
    })
}

/// What the call of `method` at `fetch` has given, if every way to `call` shows it.
fn fetched(flow: &ControlFlow, fetch: usize, method: &Function, call: usize) -> Option<Fetched> {
    let mut following = flow.instructions.iter().enumerate().skip(fetch + 1).take(NULL_TEST_WITHIN);
    let Some((test, instruction)) = following.find(|(_, it)| matches!(it.opcode, IFNULL | IFNONNULL)) else {
        return (!only_polls(method) && !flow.reaches(call, |from, _| from != fetch))
            .then_some(Fetched::Work);
    };
    let needs = |jumps: bool| !flow.reaches(call, |from, to| from != test || (to != test + 1) != jumps);
    let is_null_if_jumping = instruction.opcode == IFNULL;
    [(Fetched::Nothing, is_null_if_jumping), (Fetched::Work, !is_null_if_jumping)]
        .into_iter()
        .find_map(|(fetched, jumps)| needs(jumps).then_some(fetched))
}

/// Whether an instruction branches, or loads, stores, adds, subtracts or compares a `long`.
fn takes_condition_or_time(opcode: u8) -> bool {
    matches!(opcode, 153..=166 | 198 | 199 | 22 | 30..=33 | 55 | 63..=66 | 97 | 101 | 148)
}

/// Whether a static method has the name and the signature of one that instrumentation calls.
fn is_probe(method: &Function) -> bool {
    use ProbeMethod as P;
    let probes = [P::ENTER, P::EXIT, P::CONSTRUCT, P::CONSTRUCTED, P::ENTER_HOOK, P::EXIT_HOOK];
    probes.iter().any(|probe| probe.name == method.name && probe.descriptor == method.signature)
}

#[cfg(test)]
mod tests {
    use super::super::control_flow::{IINC, TABLESWITCH, WIDE};
    use super::*;

    const CALL: [u8; 3] = [184, 0, 1];

    /// The body with a `goto` to its start.
    fn forever(body: &[&[u8]]) -> Vec<u8> {
        let body = body.concat();
        [&body[..], &[167], &(-(body.len() as i16)).to_be_bytes()].concat()
    }

    #[test]
    fn a_loop_has_more_to_do_unless_its_other_calls_are_conditions() {
        let shape =
            |code: &[u8], bci| call_at(code, bci, &|_| None).map(|site| (site.repeats, site.has_more_to_do));
        assert_eq!(shape(&forever(&[&CALL, &CALL]), 0), Some((true, true)));
        // while (running()) call();
        assert_eq!(shape(&forever(&[&CALL, &[153, 0, 9], &CALL]), 6), Some((true, false)));
        // for (; i != 0; i++) { call(); call(); }
        assert_eq!(
            shape(&forever(&[&[27, 153, 0, 15], &CALL, &CALL, &[IINC, 1, 1]]), 4),
            Some((false, false))
        );
        // for (;;) try { call(); } catch (Exception e) { call(); }
        assert_eq!(shape(&forever(&[&CALL, &[167, 0, 7, 76], &CALL]), 0), Some((true, false)));
        assert_eq!(shape(&[&CALL[..], &forever(&[&CALL])].concat(), 0), Some((false, false)));
        assert_eq!(shape(&forever(&[&CALL]), 1), None);
    }

    #[test]
    fn a_loop_goes_on_through_a_switch() {
        let word = |value: i32| value.to_be_bytes();
        let table = [&[TABLESWITCH][..], &word(-3), &word(1), &word(1), &word(17)].concat();
        let lookup = [&[171, 0, 0, 0][..], &word(-20), &word(1), &word(184), &word(20)].concat();
        let site = call_at(&forever(&[&CALL, &table, &lookup, &CALL]), 0, &|_| None).unwrap();
        assert_eq!((site.works_after, site.calls_after), (true, 1));
    }

    #[test]
    fn a_wait_follows_a_fetch_only_if_that_has_given_work() {
        let fetched = |code: &[u8], bci, name: &str| {
            let first = Function { signature: "()Ljava/lang/Object;".into(), ..Function::named(name) };
            call_at(code, bci, &|at| (at == 0).then(|| first.clone())).unwrap().fetched
        };
        assert_eq!(fetched(&forever(&[&CALL, &[87], &CALL]), 4, "take"), Fetched::Work);
        assert_eq!(fetched(&forever(&[&CALL, &[87], &CALL]), 4, "lock"), Fetched::Unknown);
        // if (poll() == null) call(); else call();
        let code = forever(&[&CALL, &[199, 0, 9], &CALL, &[167, 0, 6], &CALL]);
        assert_eq!([6, 12].map(|bci| fetched(&code, bci, "poll")), [Fetched::Nothing, Fetched::Work]);
    }

    #[test]
    fn garbage_is_no_method_and_no_panic() {
        let mut random = jprof_sampler::random::Random::seeded(1);
        for _ in 0..20_000 {
            let likely = [TABLESWITCH, 171, WIDE, 184, 167, 200, 0, 0, 0, 255];
            let code: Vec<u8> = (0..random.below(40)).map(|_| likely[random.below(10) as usize]).collect();
            let bci = random.below(8) as usize;
            assert!(call_at(&code, bci, &|_| None).is_none() || is_call(code[bci]));
        }
    }
}
