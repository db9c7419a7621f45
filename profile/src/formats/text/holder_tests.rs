//! What the summary says of holders and deadlocks, on profiles whose answer is known.

use super::tests::{recording, words};
use super::*;
use crate::analysis::Deadlock;
use crate::fixture::{split, written};
use crate::model::blame::{DEADLOCK, HOLDER, HOLDER_THREAD, WAITED_FOR, WAITER};
use crate::model::{EventKind, LabelSet, Profile, Thread, ThreadId, ThreadState};
use crate::options::Format;

const TASK: &str = "java/lang/Thread.run;shop/Jobs$$Lambda.run;shop/Jobs.lambda$every$1";
const PAUSE: &str = "shop/Jobs.remoteCall;shop/Jobs.pause;java/util/concurrent/locks/LockSupport.parkNanos;\
                     jdk/internal/misc/Unsafe.park;futex";

/// A stack with its count, its thread's name, its state and its labels.
type Row<'a> = (&'a str, u32, &'a str, ThreadState, &'a [(&'a str, &'a str)]);

fn labelled(kind: EventKind, rows: &[Row]) -> Profile {
    let stacks: Vec<_> = rows.iter().map(|row| (row.0, row.1)).collect();
    let mut profile = recording(kind, kind.spec().name, &stacks);
    profile.origin.application = Some(vec!["shop".into()]);
    profile.threads.clear();
    for ((sample, &(_, _, name, state, labels)), id) in profile.samples.iter_mut().zip(rows).zip(1u32..) {
        profile.threads.push(Thread { name: name.into(), os_id: id, java_id: id.into(), is_virtual: false });
        (sample.thread, sample.state) = (ThreadId(id - 1), state);
        sample.labels = profile.label_sets.intern(LabelSet::new(labels.iter().copied()));
    }
    profile
}

/// The summary, which must be the same from parts.
fn text_of(profile: &Profile) -> String {
    let (view, parts) = (View::default(), split(profile, &[1]));
    let of = |window: &Selected| written(|out| summary(window, &view, out));
    assert_eq!(of(&Selected::new(&parts[..], &view.selection).unwrap()), of(&Selected::whole(profile)));
    words(profile, &view)
}

fn assert_has(text: &str, expected: &[&str]) {
    expected.iter().for_each(|expected| assert!(text.contains(expected), "no {expected:?} in\n{text}"));
}

#[test]
fn a_holder_is_named_by_its_own_method_with_what_it_does_and_who_waits() {
    let rates = [(WAITER, "shop.Rates.read"), (WAITED_FOR, "java.util.concurrent.locks.ReentrantLock")];
    let pool = [(WAITER, "shop.Pool.with"), (WAITED_FOR, "java.util.concurrent.Semaphore")];
    let export =
        format!("{TASK};shop/Jobs.loop;shop/Jobs.export;shop/Pool.with;shop/Jobs.lambda$export$2;{PAUSE}");
    let text = text_of(&labelled(
        EventKind::Holder,
        &[
            (&format!("{TASK};shop/Jobs.refresh;{PAUSE}"), 420, "scheduler", ThreadState::Sleep, &rates),
            (&format!("{TASK};shop/Jobs.refresh"), 180, "scheduler", ThreadState::Running, &rates),
            (&export, 150, "export-1", ThreadState::Sleep, &pool),
            (&export, 150, "export-2", ThreadState::Sleep, &pool),
            ("[unknown holder];shop/Main.main;shop/Rates.read", 100, "main", ThreadState::Lock, &rates),
        ],
    ));
    assert_has(
        &text,
        &[
            "WHO WAITS\n60.0% 6 s shop.Jobs.refresh on scheduler\n\
         sleeps in remoteCall → pause → LockSupport.parkNanos (70%)\n\
         runs in its own code (30%)\n\
         keeps Rates.read waiting for ReentrantLock\n\
         30.0% 3 s shop.Jobs.export on export-*\n\
         sleeps in Pool.with → Jobs.remoteCall → pause → LockSupport.parkNanos\n\
         keeps Pool.with waiting for Semaphore\n\
         10.0% 1 s [unknown holder]\n\
         keeps Rates.read waiting for ReentrantLock\n",
            "note: [unknown holder] is the 10.0%",
        ],
    );
}

#[test]
fn a_label_names_the_holder_s_method_and_a_long_chain_keeps_its_ends() {
    let stack =
        (0..12).map(|depth| format!("shop/A.m{depth};")).collect::<String>() + "org/db/Driver.query;read";
    let text = text_of(&labelled(
        EventKind::Holder,
        &[
            (&stack, 300, "a", ThreadState::Io, &[(HOLDER, "shop.A.m2")]),
            ("org/db/Pool.run;org/db/Pool.evict;java/net/Socket.close", 100, "b", ThreadState::Io, &[]),
        ],
    ));
    assert_has(
        &text,
        &[
            "shop.A.m2 on a\ndoes I/O in m3 → m4 → m5 → … → A.m11 → Driver.query\n",
            "org.db.Pool.evict on b\ndoes I/O in Socket.close\n",
        ],
    );
}

#[test]
fn holders_read_the_same_from_each_format_that_has_labels() {
    let labels = [(WAITER, "shop.Rates.read"), (WAITED_FOR, "shop.Rates")];
    let profile = labelled(
        EventKind::Holder,
        &[("shop/Jobs.refresh;shop/Jobs.pause", 3, "job", ThreadState::Sleep, &labels)],
    );
    let holders = |profile: &Profile| {
        let holders = Report::of(profile, EventId(0), &View::default()).holders;
        Vec::from_iter(holders.iter().map(|it| (describe_holder(it), describe_holding(it))))
    };
    for format in [Format::Jfr, Format::Pprof, Format::Flamegraph] {
        let mut bytes = Vec::new();
        crate::formats::write(format, &Selected::whole(&profile), EventId(0), &View::default(), &mut bytes)
            .unwrap();
        let read = crate::formats::from_stream(&mut &bytes[..], None).unwrap().profile;
        assert_eq!(holders(&read), holders(&profile), "{format:?}");
    }
}

#[test]
fn a_wait_has_its_main_holder_beside_it_and_a_hint() {
    let by = |method, thread| [(HOLDER, method), (HOLDER_THREAD, thread)];
    let wait = "shop/Rates.read;java/util/concurrent/locks/ReentrantLock.lock";
    for kind in [EventKind::Wall, EventKind::Lock] {
        let profile = labelled(
            kind,
            &[
                (wait, 150, "web-1", ThreadState::Lock, &by("shop.Jobs.refresh", "[job-1 tid=8]")),
                (wait, 200, "web-2", ThreadState::Lock, &by("shop.Jobs.audit", "[audit tid=9]")),
                (wait, 150, "web-3", ThreadState::Lock, &by("shop.Jobs.refresh", "[job-2 tid=10]")),
                (wait, 400, "web-4", ThreadState::Lock, &[]),
                ("shop/Cart.pay", 100, "web-5", ThreadState::Lock, &[]),
            ],
        );
        assert_has(
            &text_of(&profile),
            &[
                "ReentrantLock.lock on web-* · holder shop.Jobs.refresh on job-* (60%)\n",
                "synchronized on web-*\n",
                "-e holder",
            ],
        );
        let json = serde_json::to_value(Report::of(&profile, EventId(0), &View::default())).unwrap();
        let holder = |at: usize| {
            ["holder", "holder_pool", "holder_percent"].map(|it| json["sites"][at][it].to_string())
        };
        assert_eq!([holder(0), holder(1)], [["\"shop.Jobs.refresh\"", "\"job-*\"", "60.0"], ["null"; 3]]);
        let mut view = View::default();
        view.selection.labels.push((HOLDER.into(), "*.audit".into()));
        let text = written(|out| summary(&Selected::new(&profile, &view.selection)?, &view, out));
        assert_has(&text, &["200 samples", "holder shop.Jobs.audit on audit\n"]);
    }
}

#[test]
fn a_deadlock_comes_first_with_all_of_its_threads_whichever_are_selected() {
    let link = |cycle, thread| [(DEADLOCK, cycle), (HOLDER_THREAD, thread)];
    for (kind, leaf) in
        [(EventKind::Wall, "futex"), (EventKind::Lock, "new shop/Vault"), (EventKind::Holder, "[deadlock]")]
    {
        let stack = |method| format!("java/lang/Thread.run;shop/Bank.{method}:7;{leaf}");
        let profile = labelled(
            kind,
            &[
                (&stack("pay"), 1, "a", ThreadState::Lock, &link("1", "[c tid=3]")),
                (&stack("audit"), 1, "b", ThreadState::Lock, &link("1", "[a tid=1]")),
                (&stack("refund"), 1, "c", ThreadState::Lock, &link("1", "[b tid=2]")),
                (&stack("pay"), 1, "x", ThreadState::Lock, &link("1", "[y tid=5]")),
                (&stack("pay"), 1, "y", ThreadState::Lock, &link("1", "[x tid=4]")),
                (&stack("pay"), 1, "behind", ThreadState::Lock, &[(HOLDER_THREAD, "[a tid=1]")]),
            ],
        );
        let text = text_of(&profile);
        let first = "\nDEADLOCK: [a tid=1] waits for [c tid=3], which waits for [b tid=2], which waits for [a tid=1].\n";
        assert!(text.starts_with(first), "{text}");
        assert_has(
            &text,
            &["[b tid=2]\nat shop.Bank.refund:7\nat java.lang.Thread.run\n", "DEADLOCK: [x tid=4]"],
        );
        assert_eq!(text.contains("[a tid=1] waits for the Vault held by [c tid=3]"), kind == EventKind::Lock);
        let of_thread = |name: &str| {
            let mut view = View::default();
            view.selection.threads.push(name.into());
            let found =
                Deadlock::in_window(&Selected::new(&profile, &view.selection).unwrap(), &view).unwrap();
            assert_eq!(found, Deadlock::in_profile(&profile, &view));
            found
        };
        assert_eq!(of_thread("b")[0].threads[1].stack, ["java.lang.Thread.run", "shop.Bank.refund"]);
        assert_eq!(of_thread("behind"), []);
    }
}
