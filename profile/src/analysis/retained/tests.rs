use super::*;
use crate::fixture::{SECOND, profile_of, written};
use crate::formats;
use crate::model::{LabelSet, Sample};

const WEIGHT: u64 = 512 << 10;

/// A recording of so many seconds, in which each root holds objects that were born at these seconds.
fn recording(seconds: f64, holders: &[(&str, Vec<f64>)]) -> Profile {
    let nanos = |seconds: f64| Nanos((seconds * SECOND as f64) as u64);
    let mut profile =
        profile_of(&[("shop/Main.run:3;shop/Cart.add:7;java/util/Arrays.copyOf:9;new byte[]", 1)]);
    let sample = profile.samples.pop().unwrap();
    (profile.events[0].kind, profile.events[0].unit) = (EventKind::Live, Unit::Bytes);
    profile.origin.duration = nanos(seconds);
    for (path, births) in holders {
        let labels = RootPath::new(path.split_whitespace().map(str::to_owned)).add_to(&LabelSet::default());
        let labels = profile.label_sets.intern(labels);
        profile.samples.extend(births.iter().map(|&born| Sample {
            time: nanos(born),
            weight: WEIGHT,
            labels,
            ..sample
        }));
    }
    profile
}

fn retained(profile: &Profile) -> Option<Vec<Retained>> {
    Retained::in_window(&Selected::whole(profile), &View::default()).unwrap()
}

fn evenly(count: u32, from: f64, to: f64) -> Vec<f64> {
    (0..count).map(|at| from + (to - from) * (f64::from(at) + 0.5) / f64::from(count)).collect()
}

#[test]
fn a_small_leak_comes_before_a_large_cache_and_large_pools() {
    let cache = [evenly(500, 55.0, 60.0), vec![1.0]].concat();
    let rows = retained(&recording(
        60.0,
        &[
            ("", evenly(900, 0.0, 60.0)),
            ("shop.Cache.ENTRIES", cache),
            ("shop.Pool.EARLY", evenly(400, 0.0, 10.0)),
            ("shop.Pool.LATE", evenly(400, 40.0, 41.0)),
            ("shop.Config.ONE", vec![2.0]),
            ("shop.Bus.LISTENERS java.util.ArrayList.elementData", evenly(32, 0.0, 60.0)),
        ],
    ))
    .unwrap();
    assert_eq!(rows[0].path, ["shop.Bus.LISTENERS", "java.util.ArrayList.elementData"]);
    assert_eq!((rows[0].bytes, rows[0].bytes_per_second), (32 * WEIGHT, 31 * WEIGHT / 60));
    assert_eq!(rows[0].stack, ["shop.Main.run", "shop.Cart.add", "java.util.Arrays.copyOf"]);
    assert_eq!(rows[0].describe_objects(), "byte[], allocated in shop.Cart.add:7");
    assert!(rows[1..5].iter().all(|row| row.bytes_per_second < rows[0].bytes_per_second / 5), "{rows:?}");
    assert_eq!(rows[5].describe_objects(), "no path was found to 40.3% of the bytes");
}

/// `Incidents heap-leak` for 3 s, where the cache has the last 1.2 s and is even credited with the leak's newest objects.
#[test]
fn the_leak_is_first_in_a_short_recording_whatever_the_sampling_noise() {
    let mut state = 1u64;
    let mut births = |per_second: f64, from: f64, to: f64| {
        let next = |&time: &f64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            Some(time - (((state >> 11) + 1) as f64 / (1u64 << 53) as f64).ln() / per_second)
        };
        Vec::from_iter(std::iter::successors(Some(from), next).skip(1).take_while(|&time| time < to))
    };
    let is_right = |_: &u32| {
        let profile =
            recording(3.0, &[("RECENT", births(21.0, 1.8, 3.0)), ("LISTENERS", births(5.3, 0.0, 1.8))]);
        retained(&profile).unwrap()[0].path == ["LISTENERS"]
    };
    let right = (0..1000).filter(is_right).count();
    assert!(right >= 980, "{right} of 1,000");
}

#[test]
fn a_leak_that_begins_with_the_load_is_first() {
    let holders = [("CACHE", evenly(90, 55.0, 60.0)), ("LEAK", evenly(30, 30.0, 60.0))];
    assert_eq!(retained(&recording(60.0, &holders)).unwrap()[0].path, ["LEAK"]);
}

#[test]
fn there_is_no_list_without_a_walk() {
    let mut profile = recording(1.0, &[]);
    assert_eq!(retained(&profile), None);
    profile.events[0].coverage.pauses = Some(Default::default());
    assert_eq!(retained(&profile), Some(Vec::new()));
}

#[test]
fn the_summary_shows_paths_without_packages() {
    let profile =
        recording(10.0, &[("shop.Bus.LISTENERS java.util.ArrayList.elementData", evenly(20, 0.0, 10.0))]);
    let text = written(|out| formats::text::summary(&Selected::whole(&profile), &View::default(), out));
    assert!(text.contains("+973 KiB/s  10 MiB  5 s  Bus.LISTENERS → ArrayList.elementData\n"), "{text}");
    assert_eq!(without_package("[local in shop.Main.run]"), "[local in Main.run]");
}
