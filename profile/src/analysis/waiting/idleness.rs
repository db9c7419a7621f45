//! Tells waiting for work from waiting in the middle of work, by the shape of a stack.
//!
//! A thread that serves has a loop near its entry that fetches work and then does it. A wait is idle if the calls from
//! that loop down to it are the fetching: they carry no work, and do not call back into the application. Where a stack
//! is ambiguous, the application's wait is shown and a library's is not.

use crate::analysis::application::{Owner, Role};
use crate::model::{Function, ThreadState};

use super::call_site::{CallSite, Fetched};
use super::signature::{
    acquires, concerns_ending, fetches, has_result, is_entry, is_given_timeout, is_given_work, waits,
    waits_for_work,
};
use super::wait::{Wait, wait_of};

/// A thread is quiet if it has run for less than one part in this many of its time.
pub const QUIET: u64 = 20;
/// A wait that is more frames than this from its thread's or task's entry is in the middle of work.
const MAX_DEPTH: usize = 20;
/// The most frames from the entry to the loop, and from the loop to the method that fetches.
const MAX_STEPS: usize = 6;
/// The most frames of a library's loop that are taken for fetching on their last one's name alone.
const SHORT_PATH: usize = 3;

const ACC_SYNCHRONIZED: u16 = 0x20;

/// A Java frame.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// Its method.
    pub method: &'a Function,
    /// Whose code that is.
    pub role: Role,
    /// Its position, for asking after its [`CallSite`].
    pub index: usize,
}

/// What a stack says of its wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It is in the middle of work.
    Working,
    /// It waits for work.
    Idle,
    /// It waits for work from the network, so its process is a server.
    Listening,
    /// It only keeps the process alive, if it is no daemon and other threads are listening.
    IdleInServer,
    /// It waits for its next round of housekeeping, if the thread hardly ever runs.
    IdleIfQuiet,
    /// It waits its turn to look for work, if the thread is soon seen to be idle.
    IdleIfBrief,
}

impl Verdict {
    /// Whether the stack alone shows that it is idle.
    pub fn is_idle(self) -> bool {
        matches!(self, Verdict::Idle | Verdict::Listening)
    }
}

/// The verdict on a thread that is blocked in `state`. `frames` are root first, and `is_whole` unless the root is lost.
pub fn judge(
    frames: &[Frame],
    is_whole: bool,
    state: ThreadState,
    site: &dyn Fn(&Frame) -> CallSite,
) -> Verdict {
    let last_own = frames.iter().rposition(|frame| frame.role.owner > Owner::Jdk);
    let (callers, callees) = frames.split_at(last_own.map_or(0, |last| last + 1));
    let callees: Vec<&Function> = callees.iter().map(|frame| frame.method).collect();
    let wait = wait_of(state, callers.last().map(|frame| frame.method), &callees);
    // Without its root, a stack must at least show where its thread's or task's loop is.
    if wait == Wait::Progress
        || !(is_whole || frames.iter().any(|frame| is_entry(frame.method) || is_jdk_s_loop(frame)))
    {
        return Verdict::Working;
    }
    // A thread factory's wrapper may lie below one of the JDK's workers.
    let is_worker = |frame: &Frame| is_entry(frame.method) && !has_result(frame.method);
    if callers.is_empty() || (wait != Wait::Read && frames[callers.len()..].iter().any(is_worker)) {
        return of_jdk_thread(&frames[callers.len()..], state, wait);
    }
    let is_start =
        |frame: &Frame| is_entry(frame.method) || (is_application(frame) && frame.method.name == "run");
    let (above, activity) = callers.split_at(callers.iter().rposition(is_start).unwrap_or(0));
    if activity.len() > MAX_DEPTH {
        return Verdict::Working;
    }
    let is_task = !is_whole
        || above.len() > MAX_DEPTH
        || above.iter().any(|frame| frame.method.class == "java/lang/VirtualThread" || site(frame).repeats);
    let activity: Vec<Frame> = activity.iter().filter(|frame| !frame.role.is_glue).copied().collect();
    let is_timed = callees.iter().find_map(|callee| match callee.name.as_str() {
        "parkNanos" | "parkUntil" => Some(true),
        "wait" => Some(is_given_timeout(callee)),
        _ => None,
    });
    let is_on_pipe = callees.iter().any(|callee| callee.class == "java/io/FileInputStream");
    let needs_lock = callees.iter().any(|callee| callee.class.ends_with("ConditionObject"));
    let stack = Stack {
        activity: &activity,
        wait,
        is_task,
        is_timed: is_timed == Some(true),
        is_on_pipe,
        needs_lock,
        site,
    };
    match stack.verdict() {
        Verdict::Idle if matches!(wait, Wait::Accept | Wait::Select) => Verdict::Listening,
        Verdict::Idle if state == ThreadState::Lock && wait == Wait::Take => Verdict::IdleIfBrief,
        verdict => verdict,
    }
}

/// The JDK's own threads do nothing slow for the application, except read its requests.
fn of_jdk_thread(frames: &[Frame], state: ThreadState, wait: Wait) -> Verdict {
    let is_in = |package: &str| frames.iter().any(|frame| frame.method.class.starts_with(package));
    match wait {
        Wait::Select if is_in("sun/net/httpserver/") => Verdict::Listening,
        Wait::Lock => Verdict::Working,
        Wait::Read if is_in("sun/net/") => Verdict::Working,
        Wait::Take if state == ThreadState::Lock => Verdict::IdleIfBrief,
        _ => Verdict::Idle,
    }
}

fn is_jdk_s_loop(frame: &Frame) -> bool {
    frame.role.owner == Owner::Jdk && frame.method.name == "runWorker"
}

fn is_application(frame: &Frame) -> bool {
    frame.role.owner == Owner::Application
}

struct Stack<'a> {
    /// The frames from the innermost entry to the last one outside the JDK.
    activity: &'a [Frame<'a>],
    wait: Wait,
    /// Whether a pool runs the entry, which is otherwise the thread's own.
    is_task: bool,
    is_timed: bool,
    /// Whether it reads a pipe or a terminal.
    is_on_pipe: bool,
    /// Whether the wait is on a `Condition`, whose lock must have been taken by a call.
    needs_lock: bool,
    site: &'a dyn Fn(&Frame) -> CallSite,
}

impl Stack<'_> {
    fn verdict(&self) -> Verdict {
        let has_application = self.activity.iter().any(is_application);
        let service_loop = self.service_loop();
        let mut within = self.activity.iter().skip(service_loop.unwrap_or(0));
        if within.any(|frame| (self.site)(frame).fetched == Fetched::Work) || self.holds_another_monitor() {
            return Verdict::Working;
        }
        let by_loop = service_loop.map_or(Verdict::Working, |position| self.in_loop(position));
        let serves = || self.activity.iter().any(|frame| (self.site)(frame).has_more_to_do);
        match self.wait {
            _ if by_loop != Verdict::Working => by_loop,
            Wait::Accept | Wait::Select if !has_application && serves() => Verdict::Idle,
            _ if self.is_task => Verdict::Working,
            Wait::Accept if service_loop.is_none() => Verdict::Idle,
            _ if self.is_passive() && self.keeps_process_alive(service_loop) => Verdict::IdleInServer,
            _ => Verdict::Working,
        }
    }

    /// Whether the application waits inside a `synchronized` block that the wait does not release.
    fn holds_another_monitor(&self) -> bool {
        let own = || self.activity.iter().filter(|frame| is_application(frame));
        let blocks: usize = own().map(|frame| (self.site)(frame).monitors).sum();
        let is_in_method =
            self.activity.last().is_some_and(|last| last.method.modifiers & ACC_SYNCHRONIZED != 0);
        blocks > usize::from(self.wait == Wait::Signal && !self.needs_lock && !is_in_method)
    }

    /// The outermost loop that does more than guard the wait, if nobody is waiting for it to give a result.
    fn service_loop(&self) -> Option<usize> {
        let is_for_result = |frame: &Frame| {
            let name = &frame.method.name;
            has_result(frame.method)
                && !is_entry(frame.method)
                && !name.starts_with("lambda$")
                && !name.starts_with("invoke")
        };
        let mut near_entry =
            self.activity.iter().take(MAX_STEPS).take_while(|frame| !is_for_result(frame)).enumerate();
        let is_for_work = matches!(self.wait, Wait::Accept | Wait::Select | Wait::Take);
        let is_service = |site: CallSite, position| {
            let is_last = position + 1 == self.activity.len();
            site.has_more_to_do || (site.repeats && (!is_last || (is_for_work && !site.has_goal)))
        };
        near_entry
            .find(|&(position, frame)| is_service((self.site)(frame), position))
            .map(|(position, _)| position)
    }

    fn in_loop(&self, position: usize) -> Verdict {
        // A subclass's override, as `doWork` under `while (running) doWork()`, is the body of the loop.
        let looping = &self.activity[position];
        let is_template = (self.site)(looping).is_on_this
            && self
                .activity
                .get(position + 1)
                .is_some_and(|callee| callee.method.class != looping.method.class)
            && !has_result(self.activity[position + 1].method);
        let (upper, path) = self.activity.split_at(position + 1 + usize::from(is_template));
        let body = &upper[upper.len() - 1];
        let (own, library) = path.split_at(path.iter().take_while(|frame| is_application(frame)).count());
        let calls_back = (!own.is_empty() && !is_application(body)) || library.iter().any(is_application);
        let own_depth = upper.iter().filter(|frame| is_application(frame)).count();
        let is_idle = match self.wait {
            _ if path.iter().any(|frame| acquires(frame.method)) && self.wait != Wait::Select => false,
            // A library that the application has called loops on its behalf, as when it retries.
            _ if !is_application(body)
                && own_depth > 0
                && !matches!(self.wait, Wait::Accept | Wait::Select) =>
            {
                self.wait == Wait::Take && !is_given_work(looping.method) && self.library_fetches(body, path)
            }
            Wait::Lock => {
                let is_polling =
                    !calls_back && own.len() < path.len() && path.iter().any(|it| fetches(it.method));
                let is_turn = is_polling && self.is_fetching(own) && self.is_fetching(library);
                return if is_turn { Verdict::IdleIfBrief } else { Verdict::Working };
            }
            // A pool of the JDK's may be given the application's own queue.
            Wait::Take if calls_back => path[0].role.owner == Owner::Jdk && self.is_fetching(path),
            _ if calls_back => false,
            Wait::Accept | Wait::Select if is_application(body) => {
                self.application_fetches(body, own, library)
            }
            // Deeper in the application's code, a loop is a step of some work.
            _ if is_application(body) && own_depth > if self.is_task { 2 } else { 3 } => false,
            Wait::Sleep | Wait::Signal
                if path.len() <= 1 && (self.site)(body).fetched == Fetched::Nothing =>
            {
                true
            }
            Wait::Sleep if is_application(body) && path.is_empty() => {
                let site = (self.site)(body);
                let is_housekeeping =
                    !self.is_task && own_depth <= 2 && site.has_more_to_do && !site.has_goal;
                return if is_housekeeping { Verdict::IdleIfQuiet } else { Verdict::Working };
            }
            _ if is_application(body) => self.application_fetches(body, own, library),
            _ => self.library_fetches(body, path),
        };
        if is_idle { Verdict::Idle } else { Verdict::Working }
    }

    /// Whether no work is passed down a path before it reaches a method that gets some.
    fn is_fetching(&self, path: &[Frame]) -> bool {
        let gets = |frame: &Frame| {
            !is_given_work(frame.method) && (has_result(frame.method) || fetches(frame.method))
        };
        let mut passing = path.iter().take_while(|frame| !gets(frame));
        passing.clone().count() <= MAX_STEPS && passing.all(|frame| !is_given_work(frame.method))
    }

    /// `path` are the frames below `caller`.
    fn library_fetches(&self, caller: &Frame, path: &[Frame]) -> bool {
        let only_waits = path.len() <= SHORT_PATH && path.last().is_some_and(|last| waits(last.method));
        let dispatches = path.first().is_some_and(|first| {
            (self.site)(caller).is_through_interface && !has_result(first.method) && !waits(first.method)
        });
        let is_announced =
            (path.is_empty() && self.wait != Wait::Permit) || path.iter().any(|frame| waits(frame.method));
        match self.wait {
            Wait::Accept | Wait::Select => true,
            _ if dispatches => false,
            Wait::Take | Wait::Signal | Wait::Permit if !(is_announced || self.is_timed) => {
                self.is_shaped_to_fetch(caller, path)
            }
            Wait::Take | Wait::Signal | Wait::Permit | Wait::Sleep => {
                only_waits || (path.len() <= 2 * MAX_STEPS && self.is_fetching(path))
            }
            Wait::Latch => self.is_timed && path.len() <= SHORT_PATH && self.is_fetching(path),
            // A request is read before anything else is done, and a reply after something was sent.
            Wait::Read => {
                let is_reading = |frame: &Frame| {
                    ["read", "decode", "parse"].iter().any(|verb| frame.method.name.starts_with(verb))
                        || fetches(frame.method)
                };
                let written = path.iter().filter(|frame| frame.role.owner > Owner::Jdk);
                let mut passing = written.take_while(|frame| !is_reading(frame));
                !std::iter::once(caller).chain(path).any(|frame| (self.site)(frame).has_sent)
                    && passing.clone().count() < SHORT_PATH
                    && passing
                        .all(|frame| !is_given_work(frame.method) && (self.site)(frame).calls_before <= 1)
            }
            Wait::Join | Wait::Lock | Wait::Progress => false,
        }
    }

    /// `own` are the application's frames below the loop's body, and `library` those that they call.
    fn application_fetches(&self, body: &Frame, own: &[Frame], library: &[Frame]) -> bool {
        let innermost = own.last().unwrap_or(body);
        match (self.wait, library.first()) {
            _ if own.iter().any(|frame| is_given_work(frame.method)) => false,
            (Wait::Accept | Wait::Select, _) => self.is_fetching(library),
            (Wait::Take | Wait::Signal | Wait::Latch | Wait::Permit, Some(first)) => {
                let is_polling = self.is_timed
                    && is_given_timeout(first.method)
                    && (waits(first.method) || self.wait == Wait::Take);
                let is_on_the_way =
                    |method| has_result(method) || is_given_timeout(method) || fetches(method);
                (fetches(first.method) || is_polling)
                    && own.iter().all(|frame| is_on_the_way(frame.method))
                    && self.library_fetches(innermost, library)
            }
            (_, None) => self.is_shaped_to_fetch(body, own),
            _ => false,
        }
    }

    /// Whether the methods below a loop's body do nothing but get its work from the JDK.
    fn is_shaped_to_fetch(&self, body: &Frame, path: &[Frame]) -> bool {
        let Some(innermost) = path.last() else {
            let site = (self.site)(body);
            let works_after = site.works_after || (!site.repeats && site.calls_after > 0);
            return match self.wait {
                // What is taken and then given back in a `finally` is a pooled resource.
                Wait::Take => !(site.has_finally && site.gives_back),
                Wait::Permit => works_after && !site.gives_back && !site.has_finally,
                Wait::Signal => works_after,
                Wait::Latch => self.is_timed && site.has_more_to_do,
                _ => false,
            };
        };
        let site = (self.site)(innermost);
        let passes_timeout = |frame: &Frame| is_given_timeout(frame.method) && (self.site)(frame).passes_long;
        let gives_result = path.iter().all(|frame| has_result(frame.method) && !is_given_work(frame.method));
        match self.wait {
            Wait::Take | Wait::Signal | Wait::Permit | Wait::Sleep if waits_for_work(path[0].method) => true,
            Wait::Take | Wait::Signal | Wait::Permit if gives_result && fetches(innermost.method) => true,
            Wait::Take if self.is_timed && path.iter().all(passes_timeout) => true,
            Wait::Take => gives_result && site.calls_after == 0,
            // A reply is waited for after a call has asked for it.
            Wait::Signal => gives_result && site.repeats && site.calls_before <= usize::from(self.needs_lock),
            _ => false,
        }
    }

    /// Whether it is one of the waits with which a thread keeps its process from ending.
    fn is_passive(&self) -> bool {
        matches!(self.wait, Wait::Signal | Wait::Latch | Wait::Sleep | Wait::Join) || self.is_on_pipe
    }

    /// Whether this is `main` or a library's thread, waiting for the program's end.
    fn keeps_process_alive(&self, service_loop: Option<usize>) -> bool {
        let Some((entry, rest)) = self.activity.split_first() else { return false };
        let site = (self.site)(entry);
        let names_the_end = rest.iter().any(|frame| concerns_ending(frame.method));
        if entry.method.name != "main" {
            let is_server_s = site.mentions_ending || names_the_end || entry.method.class.contains("Server");
            return is_server_s && service_loop.is_none() && !self.activity.iter().any(is_application);
        }
        let is_plain = !rest.iter().any(|frame| is_application(frame) || acquires(frame.method))
            && rest.first().is_none_or(|first| {
                !is_given_work(first.method) && (site.drops_result || !has_result(first.method))
            });
        let loops_in_main = service_loop.is_some_and(|position| is_application(&self.activity[position]));
        names_the_end || (is_plain && !loops_in_main)
    }
}
