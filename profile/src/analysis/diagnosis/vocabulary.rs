//! What a method's name says: what work it is for, or only how it waits, spins or passes a call on.

use crate::analysis::application::is_dispatch;
use crate::model::Function;

/// The first words of helpers that let time pass.
const WAITING: [&str; 13] = [
    "sleep", "pause", "nap", "park", "wait", "await", "delay", "rest", "idle", "pace", "think", "snooze",
    "join",
];
/// Words for a mechanism, which any code may use for any purpose.
#[rustfmt::skip]
const MECHANISMS: [&str; 46] = [
    "access", "acquire", "alloc", "allocate", "block", "blocking", "burn", "busy", "byte", "bytes", "call", "cpu", "do",
    "exchange", "for", "fully", "get", "io", "latency", "line", "micros", "millis", "ms", "nanos", "network", "new", "of",
    "post", "quietly", "read", "receive", "remote", "round", "send", "simulate", "slow", "socket", "spin", "trip", "unchecked",
    "uninterruptibly", "until", "write", "init", "clinit", "lambda",
];
/// Words for running whatever there is to do.
#[rustfmt::skip]
const ENTRIES: [&str; 17] = [
    "accept", "apply", "dispatch", "every", "execute", "handle", "job", "loop", "main", "once", "process", "request", "run",
    "serve", "step", "task", "work",
];
/// Words of the methods and classes that lend a resource.
const LENDING: [&str; 7] = ["acquire", "borrow", "checkout", "connection", "lease", "permit", "pool"];

/// How much a method's name tells of the work, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// A lambda, a constructor, or a wrapper such as `withLock`.
    Nameless,
    /// Such as `sleepQuietly`.
    Waiting,
    /// Such as `remoteCall` or `spin`.
    Mechanism,
    /// Such as `run` or `handleRequest`.
    Entry,
    /// Such as `refreshRates`.
    Purpose,
}

impl Meaning {
    pub fn of(method: &Function) -> Meaning {
        let words = words(&method.name);
        let is_in = |list: &[&str], word: &String| list.contains(&word.as_str());
        let is_general = |word| is_in(&MECHANISMS, word) || is_in(&WAITING, word) || is_in(&ENTRIES, word);
        match words.first() {
            _ if is_dispatch(&method.name) || method.name.starts_with('<') => Meaning::Nameless,
            None => Meaning::Nameless,
            Some(first) if first == "with" => Meaning::Nameless,
            _ if !words.iter().all(is_general) => Meaning::Purpose,
            _ if words.iter().any(|word| is_in(&WAITING, word)) => Meaning::Waiting,
            _ if words.iter().all(|word| is_in(&ENTRIES, word) || word == "do") => Meaning::Entry,
            _ => Meaning::Mechanism,
        }
    }
}

/// Whether a method is named for letting time pass, as `waitForNextTick` is.
pub fn is_for_waiting(method: &Function) -> bool {
    words(&method.name).first().is_some_and(|first| WAITING.contains(&first.as_str()))
}

/// Whether a method is named for what it returns, as `entry` and `newEntry` are, and not for a task.
pub fn is_for_its_result(method: &Function) -> bool {
    matches!(
        &words(&method.name).iter().map(String::as_str).collect::<Vec<_>>()[..],
        [_] | ["new" | "make", ..]
    )
}

/// Whether a method or its class is named for lending a resource.
pub fn is_for_lending(method: &Function) -> bool {
    let class = method.class.rsplit('/').next().unwrap_or_default();
    [class, &method.name].into_iter().flat_map(words).any(|word| LENDING.contains(&word.as_str()))
}

/// `remoteCall2` has `remote` and `call`, and `doIO` has `do` and `io`.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for letter in name.chars() {
        if letter.is_alphabetic() {
            if !last.is_alphabetic() || (letter.is_uppercase() && last.is_lowercase()) {
                words.push(String::new());
            }
            words.last_mut().into_iter().for_each(|word| word.extend(letter.to_lowercase()));
        }
        last = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_a_purpose_unless_all_of_its_words_are_general() {
        for (names, meaning) in [
            ("lambda$main$0 <init> withLock access$000 $", Meaning::Nameless),
            ("pause sleepQuietly park_nanos", Meaning::Waiting),
            ("remoteCall doIO spin0 readLine call", Meaning::Mechanism),
            ("run handleRequest doWork", Meaning::Entry),
            ("refreshRates awaitConfirmation readRate résumé", Meaning::Purpose),
        ] {
            names
                .split(' ')
                .for_each(|name| assert_eq!(Meaning::of(&Function::named(name)), meaning, "{name}"));
        }
    }
}
