//! Hierarchies of both versions, as files in a directory.

use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const PID: u32 = 77;
const MS: u64 = 1_000_000;

fn files(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn unified(mounted: &str, point: &str) -> String {
    format!("46 36 0:42 {mounted} {point} rw,relatime shared:4 - cgroup2 cgroup2 rw,nsdelegate\n")
}

fn found(root: &TempDir, cgroups: &str, mountinfo: &str) -> Vec<String> {
    let groups = CpuGroup::of_process(PID, cgroups, mountinfo, root.path());
    groups.iter().map(|it| it.directory.strip_prefix(root.path()).unwrap().display().to_string()).collect()
}

#[test]
fn version_2_gives_quotas_and_microseconds() {
    let stat = "usage_usec 9\nnr_periods 263\nnr_throttled 261\nthrottled_usec 23000\nnr_bursts 0\n";
    let root = files(&[
        ("cg/pod/cpu.max", "25000 50000\n"),
        ("cg/pod/cpu.stat", stat),
        ("cg/pod/app/cpu.max", "max 100000\n"),
        ("cg/pod/app/cpu.stat.local", "throttled_usec 7000\n"),
    ]);
    let groups = CpuGroup::of_process(PID, "0::/pod/app\n", &unified("/", "/cg"), root.path());
    let limits: Vec<_> = groups.iter().map(|group| group.quota().map(Quota::per_second)).collect();
    assert_eq!(limits, [None, Some(Nanos(500 * MS)), None]);
    let expected = Throttling { periods: 263, throttled_periods: 261, time: Nanos(23 * MS) };
    assert_eq!(groups[1].throttling(), Some(expected));
    assert_eq!(groups[0].time_throttled_by_any(), Some(Nanos(7 * MS)));
}

#[test]
fn version_1_gives_nanoseconds_and_has_the_controller_where_both_are_mounted() {
    let root = files(&[
        ("cpu acct/cpu.cfs_quota_us", "-1\n"),
        ("cpu acct/a:b/cpu.cfs_quota_us", "150000\n"),
        ("cpu acct/a:b/cpu.cfs_period_us", "100000\n"),
        ("cpu acct/a:b/cpu.stat", "nr_periods 3\nnr_throttled 2\nthrottled_time 1234\n"),
        ("set/a:b/x", ""),
        ("cg/x", ""),
    ]);
    let mountinfo = "1 0 0:1 / /cpu\\040acct rw - cgroup cgroup rw,cpu,cpuacct\n\
                     2 0 0:2 / /set rw - cgroup cgroup rw,cpuset\n"
        .to_owned()
        + &unified("/", "/cg");
    let groups = CpuGroup::of_process(PID, "3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/\n", &mountinfo, root.path());
    let limits: Vec<_> = groups.iter().map(|group| group.quota().map(Quota::per_second)).collect();
    assert_eq!(limits, [Some(Nanos(1500 * MS)), None]);
    assert_eq!(
        groups[0].throttling(),
        Some(Throttling { periods: 3, throttled_periods: 2, time: Nanos(1234) })
    );
}

#[test]
fn a_container_sees_its_own_cgroup_at_the_top_of_the_mount() {
    let root = files(&[("cg/cpu.max", ""), ("cg/init/cpu.max", ""), ("cg/docker/c1/cpu.max", "")]);
    assert_eq!(found(&root, "0::/\n", &unified("/", "/cg")), ["cg"]);
    assert_eq!(found(&root, "0::/docker/c1\n", &unified("/docker/c1", "/cg")), ["cg"]);
    assert_eq!(found(&root, "0::/../c1/init\n", &unified("/../c1", "/cg")), ["cg/init", "cg"]);
    let over_the_hosts = unified("/", "/cg") + &unified("/docker/c1", "/cg");
    assert_eq!(found(&root, "0::/docker/c1\n", &over_the_hosts), ["cg"]);
}

#[test]
fn a_cgroup_outside_the_mount_is_not_taken_for_another() {
    let root = files(&[("cg/c2/cpu.max", "")]);
    assert_eq!(found(&root, "0::/../c2\n", &unified("/", "/cg")), [""; 0]);
    assert_eq!(found(&root, "0::/docker/c2\n", &unified("/docker/c1", "/cg")), [""; 0]);
}

#[test]
fn a_namespace_under_the_hosts_mount_is_found_by_its_process() {
    let root = files(&[("cg/a/x/cgroup.procs", "7\n777\n"), ("cg/b/y/cgroup.procs", "1\n77\n")]);
    assert_eq!(found(&root, "0::/\n", &unified("/../..", "/cg")), ["cg/b/y", "cg/b", "cg"]);
    assert_eq!(found(&root, "0::/../y\n", &unified("/../..", "/cg")), ["cg/b/y", "cg/b", "cg"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_leads_out_of_the_root_or_panics(
        path in "(/(\\.\\.|\\.|a|\\\\040|)){0,5}",
        mounted in "(/(\\.\\.|a|)){1,3}",
        text in "((max|-1|0|18446744073709551615|18446744073709|1|nr_periods|throttled_usec)[ \n]){0,6}",
    ) {
        let root = files(&[("cg/a/cpu.max", &text), ("cg/a/cpu.stat", &text), ("cg/a/cgroup.procs", "77\n")]);
        for group in CpuGroup::of_process(PID, &format!("0::{path}"), &unified(&mounted, "/cg"), root.path()) {
            prop_assert!(group.directory.canonicalize().unwrap().starts_with(root.path().canonicalize().unwrap()));
            let _ = (group.quota().map(Quota::per_second), group.throttling());
        }
    }
}
