//! The summary of each kind of event, on profiles whose answer is known.

use super::*;
use crate::analysis::{Difference, Run};
use crate::fixture::{SECOND, profile_of, written};
use crate::model::{EventKind, Growth, LabelSet, Nanos, Profile, Thread, ThreadId, ThreadState};

pub(super) fn recording(kind: EventKind, name: &str, stacks: &[(&str, u32)]) -> Profile {
    let mut profile = profile_of(stacks);
    (profile.events[0].kind, profile.events[0].name) = (kind, name.into());
    profile.origin.duration = Nanos(10 * SECOND);
    profile
}

/// The summary with single spaces and no bars.
pub(super) fn words(profile: &Profile, view: &View) -> String {
    let text = written(|out| summary(&Selected::whole(profile), view, out))
        .replace(|c| ('█'..='▏').contains(&c), "");
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn a_cpu_summary_has_self_total_and_trust() {
    let profile =
        recording(EventKind::Cpu, "cpu", &[("p/M.main;p/M.large;p/M.spin", 750), ("p/M.main;p/M.spin", 250)]);
    assert_eq!(
        written(|out| summary(&Selected::whole(&profile), &View::default(), out)),
        "\
cpu: 1,000 samples in 10 s, one per 10 ms · 10 s of CPU (1.00 cores)
split: application 100.0% · libraries 0.0% · JDK 0.0%

    SELF   TOTAL  SAMPLES              METHOD, BY SELF
  100.0%  100.0%    1,000  ██████████  p.M.spin

  SELF   TOTAL  SAMPLES              METHOD, BY TOTAL
  0.0%  100.0%    1,000  ██████████  p.M.main
  0.0%   75.0%      750  ███████▌    p.M.large

trust: 0 broken · 0 truncated · 0 dropped
"
    );
}

#[test]
fn a_wall_summary_hides_idle_workers_and_names_the_lock_and_the_call() {
    let noise: Vec<String> = (0..40).map(|number| format!("shop/app/Cart.compute{number}")).collect();
    let mut stacks = vec![
        ("java/lang/Thread.run;org/pool/Worker.take;jdk/internal/misc/Unsafe.park", 9000),
        (
            "shop/app/Cart.pay;java/util/concurrent/locks/ReentrantLock.lock;jdk/internal/misc/Unsafe.park;futex",
            790,
        ),
        ("shop/app/Cart.pay;org/http/Client.send;java/net/Socket$Input.read;sun/nio/ch/Net.poll;[pinned]", 4),
        ("shop/app/Cart.audit;ObjectMonitor::enter", 6),
    ];
    stacks.extend(noise.iter().map(|name| (name.as_str(), 5)));
    let mut profile = recording(EventKind::Wall, "wall", &stacks);
    profile.origin.command = "shop.app.Main".into();
    let states = [ThreadState::Idle, ThreadState::Lock, ThreadState::Io, ThreadState::Lock];
    profile.samples.iter_mut().zip(states).for_each(|(sample, state)| sample.state = state);
    let text = words(&profile, &View::default());
    for expected in [
        "states: lock 79.6% · running 20.0% · io 0.4%",
        "hidden: 9,000 idle samples (90.0% of all)",
        "pinned: virtual threads held their carriers for 40 ms (0.4%)",
        "WAITS IN\n79.0% 7.9 s lock shop.app.Cart.pay → ReentrantLock.lock on main\n",
        "lock shop.app.Cart.audit → synchronized",
        "io shop.app.Cart.pay → Client.send → Socket$Input.read [pinned]",
    ] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
    assert!(!text.contains("Worker.take") && text.lines().count() <= 30, "{text}");

    let mut everything = View::default();
    everything.selection.states = ThreadState::ALL.to_vec();
    assert!(words(&profile, &everything).contains("idle org.pool.Worker.take → Unsafe.park"));
}

#[test]
fn a_framework_s_frames_leave_room_for_the_application() {
    let framework =
        |depth: usize| (0..depth).map(|level| format!("org/web/Layer.f{level};")).collect::<String>();
    let mut stacks: Vec<(String, u32)> =
        (1..12).map(|depth| (framework(depth) + "write", 100 + 20 * (12 - depth as u32))).collect();
    stacks.push((framework(12) + "shop/Cart.total;org/db/Query.run;read", 30));
    let mut profile =
        profile_of(&stacks.iter().map(|(stack, count)| (stack.as_str(), *count)).collect::<Vec<_>>());
    profile.origin.command = "shop.Main".into();
    let text = words(&profile, &View::default());
    assert!(text.contains("30 shop.Cart.total\n") && text.contains("30 org.db.Query.run\n"), "{text}");
}

#[test]
fn the_table_by_total_has_the_application_and_its_calls_and_no_plumbing() {
    let request = "start_thread;java/lang/Thread.run;org/web/Chain.doFilter;shop/Audit.doFilter;org/web/Chain.doFilter;\
                   org/web/Servlet.service;java/lang/invoke/LambdaForm$MH.invoke;shop/Cart$$SpringCGLIB$$0.total;\
                   org/aop/Advice.proceed";
    let stacks = [
        (
            format!(
                "{request};shop/Cart.total;jdk/proxy2/$Proxy9.find;org/aop/Advice.invoke;org/db/Repo.find;a"
            ),
            50,
        ),
        (format!("{request};shop/Cart.total;java/util/regex/Pattern.compile;b"), 30),
        (format!("{request};org/aop/Tx.commit;c"), 20),
    ];
    let mut profile = profile_of(&stacks.each_ref().map(|(stack, count)| (stack.as_str(), *count)));
    profile.origin.application = Some(vec!["shop".into()]);
    let by_total = Report::of(&profile, EventId(0), &View::default()).by_total;
    let expected =
        ["shop.Audit.doFilter", "shop.Cart.total", "org.db.Repo.find", "java.util.regex.Pattern.compile"];
    assert_eq!(
        (&by_total[..4], &by_total[4..]),
        (&expected.map(String::from)[..], &["org.aop.Tx.commit".into()][..])
    );
}

#[test]
fn an_application_that_has_no_sample_gets_a_warning() {
    let warns = |name: &str| {
        let (mut profile, mut view) = (profile_of(&[("com/acme/Cart.total", 300)]), View::default());
        view.selection.application = vec![name.into()];
        crate::transform::select(&mut profile, &view.selection);
        words(&profile, &view).contains(&format!("warning: No sample is in {name};"))
    };
    assert_eq!(["com.acme", "com.acne"].map(warns), [false, true]);
}

#[test]
fn the_split_goes_by_the_innermost_java_method_or_the_jvm_s_thread() {
    let mut profile = profile_of(&[
        ("shop/Cart.total;malloc", 10),
        ("shop/Cart.total;org/db/Query.run", 20),
        ("shop/Cart.total;java/util/HashMap.get", 30),
        ("thread_native_entry;CompileBroker::compiler_thread_loop;page_fault_[k]", 15),
        ("thread_native_entry;VM_Operation::evaluate;VM_G1CollectFull::doit", 5),
        ("[libjvm.so]", 8),
        ("shop/Cart.total;write;sys_write_[k]", 12),
    ]);
    profile.origin.command = "shop.Main".into();
    profile.threads.push(Thread { name: "GC Thread#1".into(), ..Thread::default() });
    profile.samples[5].thread = ThreadId(1);
    let expected =
        "split: application 10.0% · libraries 20.0% · JDK 30.0% · JIT 15.0% · GC 13.0% · kernel 12.0%\n";
    assert!(words(&profile, &View::default()).contains(expected));
}

#[test]
fn waits_in_one_method_have_a_row_for_each_caller_and_pool() {
    let wait = "shop/Db.query;shop/Db.call;java/net/Socket.read";
    let stacks = ["shop/Report.build", "shop/Login.check", "shop/Login.check", "shop/Login.check"];
    let stacks = stacks.map(|caller| format!("{caller};{wait}"));
    let mut profile =
        recording(EventKind::Wall, "wall", &stacks.each_ref().map(|stack| (stack.as_str(), 25)));
    let names = ["work-1", "work-2", "loop-1", "loop-2"];
    profile.threads = names.map(|name| Thread { name: name.into(), ..Thread::default() }).into();
    for (sample, thread) in profile.samples.iter_mut().zip(0..) {
        (sample.state, sample.thread) = (ThreadState::Io, ThreadId(thread));
    }
    let text = words(&profile, &View::default());
    for expected in [
        "50.0% 500 ms io shop.Db.call → Socket.read (from Db.query) on loop-*\n",
        "25.0% 250 ms io shop.Db.call → Socket.read (from Db.query ← Login.check) on work-*\n",
        "25.0% 250 ms io shop.Db.call → Socket.read (from Db.query ← Report.build) on work-*\n",
    ] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn a_live_summary_has_classes_methods_and_ages() {
    let stacks = [
        ("p/C.put;java/util/Arrays.copyOf;new long[]", 3),
        ("p/C.put;java/util/Arrays.copyOf;new long[]", 1),
    ];
    let mut profile = recording(EventKind::Live, "alloc", &stacks);
    profile.events[0].unit = Unit::Bytes;
    profile.samples[1].time = Nanos(8 * SECOND);
    let text = words(&profile, &View::default());
    for expected in ["38.1 MiB 8 s long[]\n", "38.1 MiB java.util.Arrays.copyOf\n", "8 s p.C.put → long[]\n"]
    {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn a_leak_comes_before_a_larger_pool_and_native_sites_are_named_past_the_allocator() {
    let stacks =
        [("p/C.fill;p/C.open;java/util/zip/Deflater.init;calloc", 9), ("serve;cache_put;xmalloc;malloc", 2)];
    let mut profile = recording(EventKind::Unfreed, "unfreed", &stacks);
    profile.events[0].unit = Unit::Bytes;
    let mut label = |at: usize, growth: Growth| {
        profile.samples[at].labels = profile.label_sets.intern(growth.add_to(&LabelSet::default()));
        words(&profile, &View::default())
    };
    let text = label(0, Growth::Plateau);
    assert!(text.contains("growth: no leak was seen · 85.8 MiB has levelled off\n"), "{text}");
    let text = label(1, Growth::Growing);
    assert!(text.contains("growth: 19.1 MiB keeps growing · 85.8 MiB has levelled off\n"), "{text}");
    let rows =
        "19.1 MiB 19.1 MiB 10 s cache_put\n81.8% 85.8 MiB 10 s p.C.open → Deflater.init (from C.fill)\n";
    assert!(text.contains(rows), "{text}");
}

#[test]
fn names_from_the_target_cannot_drive_the_terminal() {
    let mut profile = profile_of(&[("p/\u{1b}[2J.a\rb", 1)]);
    profile.threads[0].name = "\u{1b}]0;x\u{7}".into();
    profile.origin.command = "\u{9b}1m".into();
    profile.events[0].coverage.notes.push("\u{1b}c".into());
    let view = View { per_thread: true, ..View::default() };
    for write in [summary, flat, traces] {
        let text = written(|out| write(&Selected::whole(&profile), &view, out));
        assert!(text.contains(r"a\rb") && text.contains("]0;x"), "{text}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn no_samples_get_a_sentence() {
    assert!(words(&profile_of(&[]), &View::default()).contains("warning: There are no samples"));
    assert_eq!(words(&Profile::default(), &View::default()), "There are no samples.\n");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn extreme_samples_and_odd_names_give_finite_figures(
        kind in proptest::sample::select(&[EventKind::Cpu, EventKind::Wall, EventKind::Live, EventKind::Lock, EventKind::Holder][..]),
        samples in proptest::collection::vec((r"(([ 1#é.$/\n]{0,4}|new |\[pinned\]);){0,3}", 0..4usize, 0..4usize), 0..80),
    ) {
        const EXTREMES: [u64; 4] = [0, 1, SECOND, u64::MAX];
        let stacks: Vec<_> = samples.iter().map(|(stack, ..)| (stack.as_str(), 1)).collect();
        let mut profile = recording(kind, "any", &stacks);
        for (sample, &(_, weight, count)) in profile.samples.iter_mut().zip(&samples) {
            (sample.weight, sample.count) = (EXTREMES[weight], EXTREMES[count]);
            sample.time = Nanos(EXTREMES[count]);
        }
        let (view, event) = (View { per_thread: true, total: true, ..View::default() }, EventId(0));
        let other = recording(kind, "any", &[("A.a", 9)]);
        let [base, new] = [&profile, &other].map(|profile| [Run { label: "", profile, event }]);
        let text = written(|out| {
            summary(&Selected::whole(&profile), &view, out)?;
            traces(&Selected::whole(&profile), &view, out)?;
            crate::formats::svg::write(&Selected::whole(&profile), event, &view, &mut io::sink())?;
            let difference = Difference::of(&base, &new, &view);
            difference.map_or(Ok(()), |difference| Sheet::new(out, false).difference(&difference, 9))
        });
        proptest::prop_assert!(!text.contains("NaN") && !text.contains("inf%"), "{}", text);
    }
}
