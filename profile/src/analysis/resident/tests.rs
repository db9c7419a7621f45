//! The resident size of made-up readings, through selections, merges and files.

use super::*;
use crate::fixture::profile_of;
use crate::model::{CounterReading, Nanos};
use crate::options::Moment;
use crate::transform::{fold_timeline, merge};

const MB: u64 = 1 << 20;
const SECOND: u64 = 1_000_000_000;

/// Ten seconds from `first` on, in each of which `malloc` gains 10 MB beside a heap of 100.
fn leaking(process: u64, first: u64) -> Profile {
    let mut profile = profile_of(&[("A.a", 1)]);
    (profile.origin.start, profile.origin.duration) = (Nanos((1000 + first) * SECOND), Nanos(10 * SECOND));
    for second in 0..=10 {
        let malloc = 10 * (first + second);
        for (counter, megabytes) in [
            (MemoryCounter::Area(Area::Heap), 100),
            (MemoryCounter::Area(Area::MallocInUse), malloc),
            (MemoryCounter::Limit, 1000 * process),
            (MemoryCounter::CgroupUsed, 150 + malloc),
        ] {
            let counter = profile.timeline.counters.intern(counter.counter(process));
            let reading = CounterReading { counter, time: Nanos(second * SECOND), value: megabytes * MB };
            profile.timeline.readings.push(reading);
        }
    }
    profile
}

fn whole(profile: &Profile) -> Resident {
    Resident::of_window(&Selected::whole(profile)).unwrap()
}

fn totals(resident: &Resident) -> [u64; 2] {
    [resident.start_bytes / MB, resident.end_bytes / MB]
}

#[test]
fn the_area_that_grew_most_is_named_with_the_next_step() {
    let resident = whole(&leaking(1, 0));
    assert_eq!(resident.rows()[1], ["malloc in use", "0 B", "100 MiB", "+100 MiB"]);
    assert_eq!(
        resident.facts(),
        ["100 MiB → 200 MiB resident", "the cgroup uses 250 MiB of its limit of 0.98 GiB (25%)"]
    );
    assert!(resident.verdict.starts_with("'malloc in use' grew most, by 100 MiB: --leak"));
    assert_eq!(Resident::of(&profile_of(&[("A.a", 1)]), &Selection::default()), None);
}

#[test]
fn a_heap_that_fills_does_not_hide_a_slower_leak() {
    let mut profile = leaking(1, 0);
    profile.timeline.readings.iter_mut().step_by(4).next_back().unwrap().value = 600 * MB;
    let verdict = whole(&profile).verdict;
    assert!(
        verdict.starts_with("'heap' grew most, by 500 MiB")
            && verdict.contains("Outside the heap, 'malloc in use'")
    );
}

#[test]
fn a_range_has_the_readings_nearest_to_its_ends() {
    let between = |from: u64, to: u64| {
        let [from, to] = [from, to].map(|tenths| Some(Moment::AfterStart(Nanos(tenths * SECOND / 10))));
        Resident::of(&leaking(1, 0), &Selection { from, to, ..Selection::default() })
    };
    assert_eq!(totals(&between(19, 52).unwrap()), [120, 150]);
    let brief = between(31, 32).unwrap();
    assert_eq!((totals(&brief), brief.grew_most), ([130, 130], None));
    assert_eq!(between(110, 120), None);
}

#[test]
fn windows_are_joined_and_jvms_are_added_up() {
    let mut profile = leaking(1, 10);
    merge(&mut profile, leaking(1, 0));
    assert_eq!(totals(&whole(&profile)), [100, 300]);
    merge(&mut profile, leaking(2, 0));
    let resident = whole(&profile);
    assert_eq!((totals(&resident), resident.jvms, resident.limit_bytes), ([200, 500], 2, Some(1000 * MB)));
    fold_timeline(&mut profile.timeline);
    assert_eq!((whole(&profile), profile.timeline.readings.len()), (resident, 16));
}
