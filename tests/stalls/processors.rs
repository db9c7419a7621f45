//! The cgroup's limit against `cpu.stat`, and time in the run queue against the threads' own `schedstat`.

use std::fs;
use std::path::{Path, PathBuf};

use jprof_profile::model::{JvmCounter, Stall, StallTotal};

use super::{OPTIONS, assert_close, fixture, obey, read, stop, total, values};
use crate::harness::{Jdk, Recording, Run, jprof, skip, wait_until};

/// A cgroup with a child for the JVM, in whichever hierarchy has the `cpu` controller. Both are removed on drop.
struct Cgroup {
    parent: PathBuf,
    is_unified: bool,
}

impl Cgroup {
    fn new(name: &str) -> Option<Cgroup> {
        let first = Path::new("/sys/fs/cgroup/cpu");
        let root = if first.join("cpu.cfs_quota_us").exists() { first } else { first.parent()? };
        let parent = root.join(format!("jprof-test-{name}-{}", std::process::id()));
        let group = fs::create_dir(&parent).ok().map(|()| Cgroup { parent, is_unified: root != first });
        let usable = group.filter(|group| {
            !group.is_unified || fs::write(group.parent.join("cgroup.subtree_control"), "+cpu").is_ok()
        });
        usable.filter(|group| fs::create_dir(group.child()).is_ok()).or_else(|| skip("no cgroup can be made"))
    }

    fn child(&self) -> PathBuf {
        self.parent.join("jvm")
    }

    /// Limits the parent, which only a reader that looks above the JVM's own cgroup will notice.
    fn limit(&self, microseconds: u32) {
        let file = if self.is_unified { "cpu.max" } else { "cpu.cfs_quota_us" };
        fs::write(self.parent.join(file), microseconds.to_string()).unwrap();
    }

    /// The throttled periods and nanoseconds so far.
    fn throttled(&self) -> [u64; 2] {
        let text = fs::read_to_string(self.parent.join("cpu.stat")).unwrap();
        let field =
            |name| text.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse::<u64>().ok();
        [field("nr_throttled"), field("throttled_time").or_else(|| Some(field("throttled_usec")? * 1000))]
            .map(Option::unwrap)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for directory in [self.child(), self.parent.clone()] {
            wait_until("the cgroup is empty", || !directory.exists() || fs::remove_dir(&directory).is_ok());
        }
    }
}

#[test]
fn throttling_agrees_with_cpu_stat_after_a_move_and_a_new_limit_and_doctor_names_it() {
    let Some(group) = Cgroup::new("moved") else { return };
    let mut jvm = fixture(Jdk::any()).start();
    let recording = Recording::start(&jvm, OPTIONS);
    group.limit(150_000);
    fs::write(group.child().join("cgroup.procs"), jvm.pid()).unwrap();
    let limits = |recording: &Recording| values(&read(&recording.dump().path()), JvmCounter::CpuLimit);
    assert!(limits(&recording).contains(&1_500_000_000));

    let before = group.throttled();
    group.limit(5000);
    obey(&mut jvm, "spin 120");
    assert_eq!(limits(&recording).last(), Some(&50_000_000));
    let report = jprof("doctor").arg(jvm.pid()).run().stdout;
    let line = report.lines().find(|line| line.contains("cpu limit")).unwrap();
    assert!(
        line.starts_with("limited") && line.contains("0.05 cores") && line.contains("throttled in"),
        "{line}"
    );
    assert!(line.contains(group.parent.to_str().unwrap()), "{line}");
    group.limit(6_400_000);
    obey(&mut jvm, "spin 1");
    let (profile, after) = (stop(recording), group.throttled());
    let throttled = total(&profile, Stall::Throttled).unwrap();
    assert_close("throttled time", throttled.total.0, after[1] - before[1], 5.0);
    assert!(
        throttled.count.abs_diff(after[0] - before[0]) <= 2,
        "{throttled:?} from {before:?} to {after:?}"
    );
    assert!(values(&profile, JvmCounter::CpuPeriods).last() >= Some(&(throttled.count - 2)));
}

#[test]
fn a_limit_is_found_from_inside_a_cgroup_namespace() {
    let Some(group) = Cgroup::new("inside") else { return };
    group.limit(170_000);
    let enter = ["sh", "-c", "echo $$ > \"$0\" && exec unshare --cgroup \"$@\""];
    let jvm = fixture(Jdk::any()).under(enter).under([group.child().join("cgroup.procs")]).start();
    let profile = stop(Recording::start(&jvm, OPTIONS));
    assert_eq!(values(&profile, JvmCounter::CpuLimit).first(), Some(&1_700_000_000));
}

#[test]
fn the_waits_of_threads_that_have_ended_count_in_the_run_queue() {
    let core = rustix::thread::sched_getcpu().to_string();
    let java = fixture(Jdk::any()).flags(["-Xint", "-XX:+UseSerialGC"]).under(["taskset", "-c", &core]);
    let mut jvm = java.start();
    obey(&mut jvm, "relay 4");
    let of_living_threads = |pid: String| -> u64 {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().map(|task| task.path());
        let others = tasks
            .filter(|task| fs::read_to_string(task.join("comm")).is_ok_and(|it| !it.starts_with("jprof")));
        let files = others.filter_map(|task| fs::read_to_string(task.join("schedstat")).ok());
        files.map(|text| text.split(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum()
    };
    let at_first = of_living_threads(jvm.pid());
    let recording = Recording::start(&jvm, OPTIONS);
    let of_ended_threads: u64 = obey(&mut jvm, "relay 48").parse().unwrap();
    let StallTotal { count, total: waited, .. } = total(&stop(recording), Stall::RunQueue).unwrap();
    // A thread may wait once more after its own look.
    let most = of_ended_threads * 3 / 2 + (of_living_threads(jvm.pid()) - at_first);
    eprintln!("{count} waits of {waited:?}, against {of_ended_threads} to {most}");
    assert!(count >= 48 && (of_ended_threads..=most).contains(&waited.0));
}
