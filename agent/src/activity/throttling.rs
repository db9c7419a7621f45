//! Follows the CPU quotas of the process's cgroups, and the time for which they have throttled it.

use std::path::{Path, PathBuf};

use jprof_profile::cgroup::{self, CpuGroup, Quota};
use jprof_profile::model::{JvmCounter, Nanos, Stall};

use super::markers::{Markers, Stalled};
use super::pace::{MILLISECOND, SECOND, Timer};
use super::readings::Readings;
use crate::procfs;

/// How often the process's cgroup and the quotas are looked up.
const QUOTA_INTERVAL: u64 = SECOND;
/// How often `cpu.stat` is read while it shows no throttling, and for [`WATCHFUL_FOR`] after it has.
const QUIET_INTERVAL: u64 = 200 * MILLISECOND;
const WATCHFUL_INTERVAL: u64 = 40 * MILLISECOND;
const WATCHFUL_FOR: u64 = 2 * SECOND;

/// The process's cgroup, or one above it.
struct Level {
    group: CpuGroup,
    quota: Option<Quota>,
    /// Its `cpu.stat` at the last reading. That stands still while there is no quota.
    accounted: Option<cgroup::Throttling>,
}

/// What has throttled the process so far.
pub struct Throttling {
    root: PathBuf,
    /// The text of `/proc/self/cgroup` that the levels are for.
    membership: String,
    levels: Vec<Level>,
    /// The time throttled by any quota, while none is in sight: a cgroup namespace hides those above it.
    hidden: Option<Nanos>,
    /// The periods since the recording began.
    periods: u64,
    /// What has no marker yet. The kernel counts a period and its time at different moments.
    unmarked: cgroup::Throttling,
    /// The time of the reading before that.
    since: u64,
    watchful_until: u64,
    quota_timer: Timer,
    timer: Timer,
}

impl Throttling {
    /// Begins now, with the `/proc` and the mounts that are under `root`.
    pub fn new(root: &Path, now: u64) -> Throttling {
        let mut throttling = Throttling {
            root: root.to_owned(),
            membership: String::new(),
            levels: Vec::new(),
            hidden: None,
            periods: 0,
            unmarked: cgroup::Throttling::default(),
            since: now,
            watchful_until: now + WATCHFUL_FOR,
            quota_timer: Timer::since(now),
            timer: Timer::default(),
        };
        throttling.look_up_quotas();
        throttling.count_hidden();
        throttling
    }

    /// Whether the process's cgroup is mounted.
    pub fn is_visible(&self) -> bool {
        !self.levels.is_empty()
    }

    /// Adds what is new, if a reading is due or `forced`.
    pub fn read(&mut self, now: u64, forced: bool, markers: &mut Markers, readings: &mut Readings) {
        let are_quotas_due = self.quota_timer.is_due(now, QUOTA_INTERVAL, forced);
        let interval = if now < self.watchful_until { WATCHFUL_INTERVAL } else { QUIET_INTERVAL };
        if !self.timer.is_due(now, interval, are_quotas_due) {
            return;
        }
        self.count(|level| level.quota.is_some());
        if are_quotas_due {
            self.look_up_quotas();
            self.count_hidden();
        }
        let tightest = self.levels.iter().filter_map(|level| level.quota).min_by_key(|it| it.per_second());
        readings.set(JvmCounter::CpuLimit, now, tightest.map(|quota| quota.per_second().0));
        readings.set(JvmCounter::CpuPeriods, now, tightest.map(|_| self.periods));

        let cgroup::Throttling { throttled_periods: count, time: Nanos(total), .. } = self.unmarked;
        if total > 0 && (count > 0 || forced) || count > 0 && forced {
            // Time is added up over the processors, and none is throttled for more than a period at once.
            let longest = tightest.map_or(0, |quota| quota.period.0.min(total / count.max(1)));
            // This thread is throttled too, so it reads soon after a throttled time has ended.
            let start = if count == 1 && longest > 0 {
                self.since.max(now.saturating_sub(longest))
            } else {
                self.since
            };
            let mut stalled = Stalled::new(Stall::Throttled, [start, now], count.max(1), total, 0);
            stalled.total.longest = Nanos(longest);
            markers.add(stalled);
            (self.unmarked, self.watchful_until) = (cgroup::Throttling::default(), now + WATCHFUL_FOR);
        }
        if self.unmarked == cgroup::Throttling::default() && (tightest.is_some() || are_quotas_due) {
            self.since = now;
        }
    }

    /// Reads some levels' `cpu.stat`. Those that are throttled at once are not added up: the one with the most counts.
    fn count(&mut self, is_chosen: impl Fn(&Level) -> bool) {
        let mut most = cgroup::Throttling::default();
        for level in self.levels.iter_mut().filter(|level| is_chosen(level)) {
            let Some(now) = level.group.throttling() else { continue };
            let before = level.accounted.replace(now).unwrap_or(now);
            most = cgroup::Throttling {
                periods: most.periods.max(now.periods.saturating_sub(before.periods)),
                throttled_periods: (most.throttled_periods)
                    .max(now.throttled_periods.saturating_sub(before.throttled_periods)),
                time: most.time.max(Nanos(now.time.0.saturating_sub(before.time.0))),
            };
        }
        self.periods += most.periods;
        self.unmarked.throttled_periods += most.throttled_periods;
        self.unmarked.time = self.unmarked.time.saturating_add(most.time);
    }

    /// The kernel does not count these periods, so each reading that finds time counts as one.
    fn count_hidden(&mut self) {
        let own = self.levels.first().filter(|_| self.levels.iter().all(|level| level.quota.is_none()));
        let now = own.and_then(|own| own.group.time_throttled_by_any());
        if let (Some(before), Some(now)) = (std::mem::replace(&mut self.hidden, now), now)
            && now > before
        {
            self.unmarked.throttled_periods += 1;
            self.unmarked.time = self.unmarked.time.saturating_add(Nanos(now.0 - before.0));
        }
    }

    fn look_up_quotas(&mut self) {
        let read = |name| procfs::read(self.root.join("proc/self").join(name));
        // A file that cannot be opened for lack of descriptors says nothing of a move.
        if let Some(membership) = read("cgroup").filter(|text| *text != self.membership)
            && let Some(mountinfo) = read("mountinfo")
        {
            let mut old = std::mem::take(&mut self.levels);
            let level = |group: CpuGroup| match old.iter().position(|level| level.group == group) {
                Some(index) => old.swap_remove(index),
                None => Level { quota: group.quota(), accounted: group.throttling(), group },
            };
            let groups = CpuGroup::of_process(std::process::id(), &membership, &mountinfo, &self.root);
            (self.levels, self.membership, self.hidden) =
                (groups.into_iter().map(level).collect(), membership, None);
            return;
        }
        let was_limited: Vec<bool> = self.levels.iter().map(|level| level.quota.is_some()).collect();
        self.levels.iter_mut().for_each(|level| level.quota = level.group.quota());
        if self
            .levels
            .iter()
            .zip(was_limited)
            .any(|(level, was_limited)| level.quota.is_some() && !was_limited)
        {
            self.count(|level| level.quota.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A hierarchy of version 2 in a directory, and a recording of it.
    struct Fixture {
        root: tempfile::TempDir,
        throttling: Option<Throttling>,
        readings: Readings,
        now: u64,
    }

    impl Fixture {
        fn new() -> Fixture {
            let fixture = Fixture {
                root: tempfile::tempdir().unwrap(),
                throttling: None,
                readings: Readings::new(),
                now: 0,
            };
            fixture.write("proc/self/mountinfo", "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
            fixture.write("proc/self/cgroup", "0::/pod/app\n");
            ["pod", "pod/app", "other"]
                .into_iter()
                .for_each(|group| fixture.set(group, "max", [50, 40, 7000]));
            fixture
        }

        fn write(&self, path: &str, text: &str) {
            let path = self.root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }

        fn set(&self, group: &str, quota: &str, [periods, throttled, milliseconds]: [u64; 3]) {
            self.write(&format!("cg/{group}/cpu.max"), &format!("{quota} 100000\n"));
            let stat =
                format!("nr_periods {periods}\nnr_throttled {throttled}\nthrottled_usec {milliseconds}000\n");
            self.write(&format!("cg/{group}/cpu.stat"), &stat);
        }

        /// The limit in thousandths of a core, and the throttled periods and milliseconds of the next second.
        fn second(&mut self) -> (Option<u64>, u64, u64) {
            let throttling = self.throttling.get_or_insert_with(|| Throttling::new(self.root.path(), 0));
            let mut markers = Markers::new(self.now);
            self.now += SECOND;
            throttling.read(self.now, false, &mut markers, &mut self.readings);
            let total = markers.held().next().map(|it| it.total).unwrap_or_default();
            let limit = self.readings.latest(JvmCounter::CpuLimit).map(|limit| limit / MILLISECOND);
            (limit, total.count, total.total.0 / MILLISECOND)
        }
    }

    #[test]
    fn the_tightest_limit_counts_as_it_comes_changes_and_goes() {
        let mut fixture = Fixture::new();
        assert_eq!(fixture.second(), (None, 0, 0));
        fixture.set("pod/app", "200000", [55, 42, 7100]);
        assert_eq!(fixture.second(), (Some(2000), 2, 100));
        fixture.set("pod", "50000", [60, 49, 7450]);
        assert_eq!(fixture.second(), (Some(500), 9, 450));
        fixture.set("pod", "max", [61, 50, 7500]);
        fixture.set("pod/app", "max", [56, 43, 7130]);
        assert_eq!(fixture.second(), (None, 1, 50));
    }

    #[test]
    fn a_process_that_is_moved_is_not_charged_with_its_new_cgroups_past() {
        let mut fixture = Fixture::new();
        fixture.set("other", "10000", [900, 800, 60_000]);
        assert_eq!(fixture.second(), (None, 0, 0));
        fixture.write("proc/self/cgroup", "0::/other\n");
        assert_eq!(fixture.second(), (Some(100), 0, 0));
        fixture.set("other", "10000", [910, 810, 60_900]);
        assert_eq!(fixture.second(), (Some(100), 10, 900));
        assert_eq!(fixture.readings.latest(JvmCounter::CpuPeriods), Some(10));
    }

    #[test]
    fn a_quota_above_the_namespace_shows_as_time_without_a_limit() {
        let mut fixture = Fixture::new();
        fixture.write("cg/pod/app/cpu.stat.local", "throttled_usec 1000\n");
        assert_eq!(fixture.second(), (None, 0, 0));
        fixture.write("cg/pod/app/cpu.stat.local", "throttled_usec 401000\n");
        assert_eq!(fixture.second(), (None, 1, 400));
    }
}
