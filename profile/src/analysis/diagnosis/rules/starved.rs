//! `starved`: the JVM's threads wait for processors that other processes have.

use crate::analysis::diagnosis::case::{Case, Cost, Nature, Verdict};
use crate::analysis::diagnosis::evidence::Source;
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::figure::{counted, percent, share, time};
use crate::model::{Nanos, ThreadState};

/// Others must have this percentage of the processors, or the queue is of the JVM's own threads.
const LEAST_PERCENT_TO_OTHERS: f64 = 45.0;
/// Java threads must wait for this many processors on average, and this many times as long as they run.
const LEAST_THREADS: f64 = 0.2;
const LEAST_RATIO: f64 = 0.75;
/// A JVM that hardly runs waits a moment at each wake-up on any busy machine.
const LEAST_CORES: f64 = 0.03;
/// It matters from this percentage of the work. Until the second, the JVM's own code has more to gain.
const LEAST_PERCENT: f64 = 40.0;
const MOSTLY_WAITING: f64 = 55.0;
/// With no run queue to go by, the processors must be this full.
const FULL: f64 = 95.0;

pub fn check(case: &Case) -> Verdict {
    let (processors, others) = case.neighbours.ok_or("the recording has nothing on other processes")?;
    let capacity = case.stalls.recorded_ns.0.saturating_mul(processors);
    let (taken, own) = (share(others.0, capacity), case.stalls.cpu_ns.unwrap_or_default());
    let throttled = case.stalls.throttled.unwrap_or_default().total;
    if taken < LEAST_PERCENT_TO_OTHERS {
        return Ok(Vec::new());
    }
    let wanted = |time: u64| time as f64 >= LEAST_THREADS * case.stalls.recorded_ns.0 as f64;
    let (cost, waiting) = match case.stalls.run_queue {
        Some(queue) => {
            let java = case.samples(Source::Wall).in_java();
            let [ran, waited] = match case.has(Source::Wall) {
                true => {
                    [ThreadState::Running, ThreadState::Runnable].map(|it| java.in_states(&[it]).weight())
                }
                false => [own.0, queue.total.0],
            };
            // Each thread that is ready to run waits through a throttled period too.
            let is_own_limit = throttled.0 >= waited / 4 && throttled > Nanos(0);
            let is_light = (ran as f64) < LEAST_CORES * case.stalls.recorded_ns.0 as f64;
            if !wanted(waited) || is_light || (waited as f64) < LEAST_RATIO * ran as f64 || is_own_limit {
                return Ok(Vec::new());
            }
            let held = case.work.main.in_states(&[ThreadState::Runnable]);
            let cost = match held.is_empty() {
                true => Cost::measured(share(waited, waited.saturating_add(ran))),
                false => held.share_of(&case.work.main).into(),
            };
            let (waited, ran, whole) =
                (time(Nanos(waited)), time(Nanos(ran)), case.work.describe(&case.work.main));
            (
                cost,
                format!("Its threads waited {waited} for a processor and ran for {ran}: {cost} of {whole}."),
            )
        }
        None if taken + share(own.0, capacity) >= FULL && wanted(own.0) && throttled == Nanos(0) => {
            (Cost::measured(taken), "None was idle, so its threads probably waited for one.".to_owned())
        }
        None => return Err("other processes were busy, and the recording has no run queue"),
    };
    if cost.percent < LEAST_PERCENT {
        return Ok(Vec::new());
    }
    let culprit = case.running().ok().and_then(|it| it.in_java().culprit());
    let text = format!(
        "Other processes take {} of the {} that this JVM may use. {waiting} The fault is outside its code: move or limit \
         those processes, or add processors.{}",
        percent(taken.min(100.0)),
        counted(processors, "processor"),
        culprit
            .as_ref()
            .map(|it| format!(" Its own heaviest method is {}.", case.code.short_name(it.method)))
            .unwrap_or_default()
    );
    let claim = case.claim(Cause::Starved, culprit.as_ref(), cost, text, "top -b -n 2 -o %CPU".to_owned());
    let nature = match case.stalls.run_queue {
        // Nothing shows that the JVM lost any time, since it may have a higher priority than the others.
        None => Nature::Background,
        Some(_) if cost.percent >= MOSTLY_WAITING => Nature::Loss,
        Some(_) => Nature::Effort,
    };
    Ok(vec![claim.of_nature(nature).proved_by(Proof::Timeline)])
}
