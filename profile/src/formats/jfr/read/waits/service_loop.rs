//! Applies the agent's rule for idle threads to a file, which has no bytecodes to show where a thread's loop is.
//!
//! The loop is taken to be in the method by which the thread is entered, or in the next one if that looks like a loop.

use crate::analysis::application::Owner;
use crate::analysis::waiting::blame::is_way_in;
use crate::analysis::waiting::signature::{has_result, is_entry, is_given_work};
use crate::analysis::waiting::{CallSite, Frame, Verdict, Wait, judge, wait_of};
use crate::model::{Function, ThreadState};

/// How the methods begin in which pools and event loops run one task after another.
const RUNNING_TASKS: [&str; 6] = ["runWorker", "runTask", "runJob", "runAllTasks", "doRunJob", "doExec"];
/// Words in the names of methods that loop.
const LOOPING: [&str; 5] = ["loop", "forever", "consume", "listen", "worker"];

/// The verdict on a thread that is blocked in `state`. `frames` are root first, and `is_whole` unless the root is lost.
pub fn verdict(frames: &[Frame], is_whole: bool, state: ThreadState) -> Verdict {
    let last_own = frames.iter().rposition(|frame| frame.role.owner > Owner::Jdk);
    let (callers, callees) = frames.split_at(last_own.map_or(0, |last| last + 1));
    let callees: Vec<&Function> = callees.iter().map(|frame| frame.method).collect();
    let wait = wait_of(state, callers.last().map(|frame| frame.method), &callees);
    // A library may select on behalf of one call, but the application does so only to serve.
    if wait == Wait::Accept || (wait == Wait::Select && callers.last().is_some_and(is_application)) {
        return Verdict::Listening;
    }
    let is_start =
        |frame: &Frame| is_entry(frame.method) || (is_application(frame) && frame.method.name == "run");
    let (above, activity) = callers.split_at(callers.iter().rposition(is_start).unwrap_or(0));
    let looping = looping_frame(above, activity, wait);
    let is_above = |frame: &Frame| above.iter().any(|it| it.index == frame.index);
    let site = |frame: &Frame| {
        let repeats = looping == Some(frame.index) || (is_above(frame) && calls_tasks(frame));
        CallSite {
            repeats,
            has_more_to_do: repeats,
            works_after: repeats,
            gives_back: wait == Wait::Permit,
            ..CallSite::default()
        }
    };
    judge(frames, is_whole, state, &site)
}

fn is_application(frame: &Frame) -> bool {
    frame.role.owner == Owner::Application
}

/// Whether an entry that is called from this frame is a task's, and not the thread's own.
fn calls_tasks(frame: &Frame) -> bool {
    is_application(frame) || RUNNING_TASKS.iter().any(|start| frame.method.name.starts_with(start))
}

/// The index of the frame that probably has the service loop. `activity` begins at the innermost entry.
fn looping_frame(above: &[Frame], activity: &[Frame], wait: Wait) -> Option<usize> {
    let is_task =
        above.iter().any(|frame| calls_tasks(frame) || frame.method.class == "java/lang/VirtualThread");
    let written: Vec<&Frame> = activity.iter().filter(|frame| frame.role.is_outside_jdk()).collect();
    let ways_in = written.iter().take_while(|frame| is_way_in(frame.method)).count();
    let (entry, below) = written[ways_in.saturating_sub(1)..].split_first()?;
    if !is_application(entry) {
        // A library's `call` or `run` that the application has called is doing its work.
        if above.iter().any(is_application) && !matches!(wait, Wait::Take | Wait::Select) {
            return None;
        }
        let workers = below.iter().rev().find(|frame| !is_application(frame) && calls_tasks(frame));
        return Some(workers.unwrap_or(entry).index);
    }
    let next = below.first().filter(|next| is_application(next) && !has_result(next.method));
    if let Some(next) = next {
        let name = next.method.name.to_ascii_lowercase();
        let only_takes = wait == Wait::Take && below.len() == 1 && !is_task && !is_given_work(next.method);
        if only_takes || LOOPING.iter().any(|word| name.contains(word)) {
            return Some(next.index);
        }
    }
    let may_loop = match wait {
        Wait::Take | Wait::Select => true,
        Wait::Sleep => !is_task,
        _ => !is_task && entry.method.name != "main",
    };
    may_loop.then_some(entry.index)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::application::Application;

    /// The frames are root first. One that ends in `=` has a result.
    fn verdict_on(state: ThreadState, frames: &str) -> Verdict {
        let frames = frames
            .replace("POOL", "THREAD JUC/ThreadPoolExecutor$Worker.run JUC/ThreadPoolExecutor.runWorker")
            .replace("THREAD", "java/lang/Thread.run")
            .replace("TAKE", "JUC/LinkedBlockingQueue.take= JUC/locks/LockSupport.park")
            .replace("JUC", "java/util/concurrent");
        let method = |text: &str| {
            let (class, name) = text.trim_end_matches('=').split_once('.').unwrap();
            let signature = if text.ends_with('=') { "()Ljava/lang/Object;" } else { "()V" };
            Function { class: class.into(), signature: signature.into(), ..Function::named(name) }
        };
        let methods: Vec<Function> = frames.split(' ').map(method).collect();
        let application = Application::named(&["shop".to_owned()]);
        let frame = |(index, method)| Frame { method, role: application.role_of(method), index };
        verdict(&methods.iter().enumerate().map(frame).collect::<Vec<_>>(), true, state)
    }

    #[test]
    fn waiting_for_work_is_told_from_waiting_in_the_middle_of_it() {
        use ThreadState::{Io, Sleep, Wait};
        use Verdict::*;
        let select = "sun/nio/ch/SelectorImpl.select sun/nio/ch/EPoll.wait";
        for (state, frames, expected) in [
            (Wait, "POOL JUC/ThreadPoolExecutor.getTask= TAKE", Idle),
            (Wait, "THREAD lib/Worker.run lib/Pool.runWorker lib/Pool.getTask= TAKE", Idle),
            (Wait, "THREAD shop/A.lambda$main$0 shop/A.drain TAKE", Idle),
            (Wait, "POOL shop/A.run shop/A.order TAKE", Working),
            (Wait, "THREAD shop/A.run shop/A.order shop/Pool.borrow= TAKE", Working),
            (Wait, "shop/A.main JUC/CountDownLatch.await JUC/locks/LockSupport.park", IdleInServer),
            (Io, &format!("THREAD lib/Loop.run lib/Loop.select {select}"), Listening),
            (Io, "THREAD shop/A.run shop/A.serve java/net/ServerSocket.accept=", Listening),
            (Io, "POOL shop/A.run shop/A.order lib/Client.call= java/net/Socket$In.read", Working),
            (Sleep, "THREAD shop/A.run java/lang/Thread.sleep", IdleIfQuiet),
            (Sleep, "THREAD shop/A.run shop/A.retry java/lang/Thread.sleep", Working),
            (Sleep, "THREAD shop/A.run shop/A.locked shop/B.run java/lang/Thread.sleep", Working),
            (Sleep, "POOL shop/A.run java/lang/Thread.sleep", Working),
        ] {
            assert_eq!(verdict_on(state, frames), expected, "{frames}");
        }
    }
}
