//! `throttled`: the cgroup's CPU limit stops the whole process once its quota is used up.

use crate::analysis::diagnosis::case::{Case, Cost, Nature, Verdict};
use crate::analysis::diagnosis::finding::{Cause, Proof};
use crate::analysis::diagnosis::marks::Marks;
use crate::model::ThreadState;

/// It matters from this percentage of the time.
const LEAST_PERCENT: f64 = 5.0;

pub fn check(case: &Case) -> Verdict {
    let Some(throttled) = case.stalls.throttled else {
        // The agent reads the run queue wherever it can read anything, and has no throttling without a limit.
        return case.stalls.run_queue.map(|_| Vec::new()).ok_or("the recording has nothing on its cgroup");
    };
    let lost = case.percent_of_time(throttled.total);
    if lost < LEAST_PERCENT {
        return Ok(Vec::new());
    }
    let (cost, of_work) = case.cost_of_stall(lost, ThreadState::Runnable);
    let all = case.running().unwrap_or_else(|_| case.work.all.filter(|_| false));
    let culprit = all.in_java().culprit();
    let user = |name: String, share| format!(" {name} uses {} of the quota.", Cost::from(share));
    let mut users = vec![
        ("The JIT".to_owned(), all.marked(Marks::JIT)),
        ("The collector".to_owned(), all.marked(Marks::GC)),
    ];
    users.extend(
        culprit
            .iter()
            .map(|it| (case.code.short_name(it.method) + &case.on_pool(&it.samples), it.samples.clone())),
    );
    let most = users.into_iter().filter(|it| !it.1.is_empty()).max_by_key(|it| it.1.weight());
    let text = format!(
        "The process keeps using up its cgroup's CPU limit{}, and then every thread stops: it was {}.{of_work}{} Raise the \
         limit, or cut or spread that work.",
        case.stalls.describe_limit(),
        case.stalls.throttling(throttled),
        most.map(|(name, samples)| user(name, samples.share_of(&all))).unwrap_or_default()
    );
    let next = culprit.as_ref().map_or_else(|| case.record("-e cpu"), |it| case.inspect("cpu", it));
    let claim = case.claim(Cause::Throttled, culprit.as_ref(), cost, text, next);
    Ok(vec![claim.of_nature(Nature::Overriding).proved_by(Proof::Timeline)])
}
