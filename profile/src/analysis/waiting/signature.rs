//! What a method's signature and the verb in its name say of its purpose.

use crate::model::Function;

/// Parameters that say how long or where to wait, and are no work.
const MEANS_OF_WAITING: [&str; 7] =
    ["TimeUnit", "Duration", "Timer", "Selector", "Queue", "Deque", "Continuation"];
const FETCHING: [&str; 8] = ["take", "poll", "next", "getNext", "receive", "dequeue", "select", "accept"];
const WAITING: [&str; 6] = ["wait", "await", "park", "idle", "pause", "sleep"];
const ACQUIRING: [&str; 6] = ["borrow", "acquire", "lease", "checkout", "obtain", "getConnection"];
const ENDING: [&str; 6] = ["shutdown", "terminat", "stop", "close", "dispose", "exit"];
const GIVING_BACK: [&str; 5] = ["put", "add", "offer", "release", "return"];
const SENDING: [&str; 3] = ["write", "send", "flush"];
const GOING_ON: [&str; 8] = ["is", "get", "should", "can", "running", "interrupted", "stop", "keep"];

fn parameters(method: &Function) -> &str {
    method.signature.split_once(')').map_or("", |(parameters, _)| parameters.trim_start_matches('('))
}

/// Whether its name's first word is one of these. `selector` does not select.
fn starts_with_any(method: &Function, verbs: &[&str]) -> bool {
    let mut rests = verbs.iter().filter_map(|verb| method.name.strip_prefix(verb));
    rests.any(|rest| !rest.starts_with(char::is_lowercase))
}

/// Whether it is given an object to work on.
pub fn is_given_work(method: &Function) -> bool {
    let mut objects = parameters(method).split_terminator(';').filter(|part| part.contains(['L', '[']));
    objects.any(|class| !MEANS_OF_WAITING.iter().any(|means| class.ends_with(means)))
}

/// Whether its first parameter can be a timeout.
pub fn is_given_timeout(method: &Function) -> bool {
    parameters(method).starts_with('J') || parameters(method).starts_with("Ljava/time/Duration;")
}

/// Whether a caller gets anything from it.
pub fn has_result(method: &Function) -> bool {
    !method.signature.ends_with(")V")
}

/// Whether it can be where a thread or a task begins.
pub fn is_entry(method: &Function) -> bool {
    match method.name.as_str() {
        "run" | "call" => parameters(method).is_empty(),
        "main" => !has_result(method),
        _ => false,
    }
}

/// Whether its name says that it gets the next piece of work.
pub fn fetches(method: &Function) -> bool {
    starts_with_any(method, &FETCHING)
}

/// Whether a call of it is a loop's way to get work: it fetches an object, or selects.
pub fn gets_work(method: &Function) -> bool {
    let gives_object = method.signature.ends_with(';');
    (gives_object && (fetches(method) || method.name == "readLine" || method.name == "readObject"))
        || method.name == "select"
}

/// Whether it may give null at once.
pub fn only_polls(method: &Function) -> bool {
    method.name.starts_with("poll") && parameters(method).is_empty()
}

/// Whether its name says that it puts something back.
pub fn gives_back(method: &Function) -> bool {
    starts_with_any(method, &GIVING_BACK)
}

/// Whether its name says that it sends something.
pub fn sends(method: &Function) -> bool {
    starts_with_any(method, &SENDING)
}

/// Whether it is the kind of condition that keeps a service's loop going.
pub fn asks_whether_to_go_on(method: &Function) -> bool {
    starts_with_any(method, &GOING_ON)
}

/// Whether its name says that it fetches, or that it only waits.
pub fn waits(method: &Function) -> bool {
    fetches(method) || starts_with_any(method, &WAITING)
}

/// Whether its name says that what it waits for is work.
pub fn waits_for_work(method: &Function) -> bool {
    let name = method.name.to_ascii_lowercase();
    waits(method) && ["idle", "work", "task", "job"].iter().any(|word| name.contains(word))
}

/// Whether its name says that it gets a resource for work in progress.
pub fn acquires(method: &Function) -> bool {
    starts_with_any(method, &ACQUIRING)
}

/// Whether its name speaks of the program's end.
pub fn concerns_ending(method: &Function) -> bool {
    let name = method.name.to_ascii_lowercase();
    ENDING.iter().any(|word| name.contains(word))
}
