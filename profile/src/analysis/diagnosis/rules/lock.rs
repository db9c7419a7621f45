//! `lock`: the work waits for a lock, and its holder is to blame.

use crate::analysis::diagnosis::case::{Case, Claim, Cost, MAX_FINDINGS, Verdict};
use crate::analysis::diagnosis::finding::Cause;
use crate::analysis::diagnosis::holding::Holding;
use crate::model::ThreadState;

pub fn check(case: &Case) -> Verdict {
    case.needs_waits()?;
    let all = Holding::each(case, |work| work.in_states(&[ThreadState::Lock]));
    Ok(all.iter().take(MAX_FINDINGS).map(|it| claim(case, it)).collect())
}

fn claim<'a>(case: &Case<'a>, holding: &Holding<'a>) -> Claim {
    let cost = Cost::from(holding.waits.share_of(&holding.whole));
    let (waiter, whole) = (holding.waiter(case), case.work.describe(&holding.whole));
    let next = case.record("-e holder");
    let Some(holder) = holding.holder.clone().or_else(|| holding.suspect(case)) else {
        let text = format!(
            "{waiter} waits for a lock, for {cost} of {whole}. The recording does not show who holds it."
        );
        return case.claim(Cause::Lock, holding.waits.culprit().as_ref(), cost, text, next);
    };
    let advice = match holder.samples.on_processors().part_of(&holder.samples) > 0.5 {
        true => "Do less under the lock, or split it.",
        false => "Make that call outside the lock.",
    };
    let text = format!(
        "{}{} {}holds a lock{} while it {}. {waiter} waits for it, for {cost} of {whole}. {advice}",
        case.code.short_name(holder.method),
        case.on_pool(&holder.samples),
        if holding.holder.is_some() { "" } else { "probably " },
        holding.object(case).map(|class| format!(" ({class})")).unwrap_or_default(),
        case.activity(&holder),
    );
    holding.with_waiter(case, case.claim(Cause::Lock, Some(&holder), cost, text, next))
}
