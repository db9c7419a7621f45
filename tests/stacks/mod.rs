//! Whole stacks: what the walkers find in programs whose stacks are known.

mod corrupted;
mod java;
mod native;
mod walkers;

use crate::harness::{Collapsed, Java, Stack};

/// Runs the program to its end under the agent, with these further options, and gives its samples.
fn profile(java: Java, options: &str) -> Collapsed {
    let options = format!("start,interval=500us,alluser,file=stacks.collapsed,{options}");
    let mut jvm = java.agent(options.trim_end_matches(',')).spawn();
    jvm.finish().success();
    Collapsed::read(jvm.path("stacks.collapsed"))
}

/// The samples of the threads whose names begin so, from a profile made with `threads`, without that root frame.
fn of_threads(profile: &Collapsed, name: &str) -> Collapsed {
    let mut found = profile.filter(|stack| stack.frames[0].starts_with(&format!("[{name}")));
    found.stacks.iter_mut().for_each(|stack| drop(stack.frames.remove(0)));
    found
}

/// Fails unless there are enough samples to tell, and `is_wrong` holds for no more than `percent` of them.
///
/// The limits are several times what is measured, so that chance does not reach them.
#[track_caller]
fn assert_at_most(profile: &Collapsed, percent: f64, is_wrong: impl Fn(&Stack) -> bool) {
    let (total, wrong) = (profile.total(), profile.filter(is_wrong));
    assert!(total >= 50, "only {total} samples");
    let examples: Vec<String> = wrong.stacks.iter().take(8).map(|stack| stack.frames.join(";")).collect();
    let allowed = (total as f64 * percent / 100.0).ceil() as u64;
    assert!(
        wrong.total() <= allowed,
        "{} of {total} samples, such as\n{}",
        wrong.total(),
        examples.join("\n\n")
    );
}

/// Whether frames that contain these texts are in the stack, in this order from the root.
fn has_in_order(stack: &Stack, texts: &[&str]) -> bool {
    let mut frames = stack.frames.iter();
    texts.iter().all(|text| frames.any(|frame| frame.contains(text)))
}

/// Whether these frames are in the stack, each the direct caller of the next.
fn has_run(stack: &Stack, names: &[&str]) -> bool {
    stack.frames.windows(names.len()).any(|window| window == names)
}

fn is_cut(stack: &Stack) -> bool {
    stack.has("[broken") || stack.has("[unknown")
}
