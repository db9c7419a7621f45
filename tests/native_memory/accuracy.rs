//! At the default interval, a leak is found where it is and at its size, and a steady service has none.

use std::thread::sleep;
use std::time::Duration;

use super::{allocated, assert_near, bytes_under, leaked, program, run, truths};
use crate::harness::{Collapsed, Jdk, Recorded, Recording, Run, gradle, jprof, wait_until};

/// What zlib allocates for a `Deflater`: its state of about 6 KB, and four buffers.
const DEFLATER_BYTES: u64 = 5952 + 4 * 65_536;

fn the_deflater_that_is_never_ended_is_the_leak(jdk: &Jdk) {
    let under_compress = |profile: &Collapsed| bytes_under(profile, "compress");
    // Only a recording of the program's whole life has a known number of requests, of which every fourth leaks.
    let whole = Recorded::empty();
    let options = format!("start,leak,file={}", whole.path().display());
    let output = jdk.java("Incidents native-leak 3").agent(&options).run().success();
    let requests = output.stdout.split_once("LATENCY count ").unwrap().1.split(' ').next().unwrap();
    let truth = requests.parse::<u64>().unwrap() / 4 * DEFLATER_BYTES;
    assert_near("compress", under_compress(&leaked(&whole)), truth, 3.0);

    let mut jvm = jdk.java("Incidents native-leak 900").start();
    let recording = Recording::start(&jvm, "--leak");
    wait_until("150 have leaked", || {
        sleep(Duration::from_secs(1));
        under_compress(&leaked(&recording.dump())) > 150 * DEFLATER_BYTES
    });
    let profile = leaked(&recording.stop());
    let share = 100.0 * under_compress(&profile) as f64 / profile.total() as f64;
    println!("{share:.2}% of {} bytes is under compress", profile.total());
    assert!(share >= 95.0 && jvm.is_alive(), "{profile}");
}
on_jdks!(the_deflater_that_is_never_ended_is_the_leak: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn buffers_and_mappings_that_are_kept_are_the_leak(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    run(&mut jvm, "load");
    for step in ["buffers", "mmap", "files"] {
        let recording = Recording::start(&jvm, "--leak");
        run(&mut jvm, step);
        let (profile, truth) = (leaked(&recording.stop()), truths(&jvm).pop().unwrap());
        let share = 100.0 * bytes_under(&profile, &truth.frame) as f64 / profile.total() as f64;
        println!("{step}: {share:.2}% is under {}", truth.frame);
        assert!(share >= 95.0, "{profile}");
        assert_near(step, profile.total(), truth.kept, 10.0);
    }
}
on_jdks!(buffers_and_mappings_that_are_kept_are_the_leak: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn bytes_are_unbiased_by_size() {
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, "--nativemem 32k");
    run(&mut jvm, "sizes");
    let allocated = allocated(&recording.stop());
    for truth in truths(&jvm) {
        // Two sizes alternate in one stratum, and have 3,000 samples each. Their standard deviation is 1.3%.
        assert_near(&truth.frame, bytes_under(&allocated, &truth.frame), truth.allocated.unwrap(), 6.0);
    }
}

#[test]
fn a_trickle_keeps_its_samples_while_the_interval_is_raised_for_a_flood() {
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, "-e nativemem");
    run(&mut jvm, "trickle");
    let recorded = recording.stop();
    assert!(recorded.trust().iter().all(|trust| trust.to_string().contains("interval was raised")));
    let (allocated, leaked, truths) = (allocated(&recorded), leaked(&recorded), truths(&jvm));
    assert_near("the trickle", bytes_under(&leaked, "keep_small"), truths[0].kept, 3.0);
    assert_near("the flood", bytes_under(&allocated, "churn"), truths[1].allocated.unwrap(), 3.0);
    assert_eq!(bytes_under(&leaked, "churn"), 0);
}

#[test]
fn the_java_heap_is_not_native_memory() {
    let mut jvm = program(Jdk::any()).flag("-Xms8m").start();
    run(&mut jvm, "load");
    let recording = Recording::start(&jvm, "--leak");
    run(&mut jvm, "heap");
    let profile = leaked(&recording.stop());
    assert!(profile.total() < 10 << 20, "{profile}");
}

fn netty_at_a_steady_load_has_no_leak(jdk: &Jdk) {
    let Some(java) = gradle::netty_service(jdk, "steady 900 nio") else { return };
    let mut jvm = java.start();
    let recorded = Recording::of_cpu_seconds(&mut jvm, "--leak", 4.0);
    let growing = recorded.collapsed("--leak --total --where growth=growing");
    println!("{} of {} bytes are growing", growing.total(), leaked(&recorded).total());
    // The JVM is still warming up, and keeps a little for each call that it links.
    assert!(growing.count("io/netty/buffer") < 64 << 10 && growing.total() < 256 << 10, "{growing}");
}
on_jdks!(netty_at_a_steady_load_has_no_leak: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn windows_add_up_to_the_leak() {
    let mut jvm = program(Jdk::any()).start();
    run(&mut jvm, "load");
    let directory = crate::harness::scratch();
    let recording =
        Recording::start(&jvm, &format!("--leak --loop 1s -f {}/%n.jfr", directory.path().display()));
    run(&mut jvm, "mmap");
    jprof("stop").arg(jvm.pid()).run().success();
    drop(recording);
    let files = Vec::from_iter(directory.path().read_dir().unwrap().map(|file| file.unwrap().path()));
    let sum =
        Collapsed::parse(&jprof("convert --leak --total -o collapsed").args(&files).run().success().stdout);
    assert!(files.len() >= 2);
    // The JVM also allocates a little under these methods, as it links them.
    let sum = sum.filter(|stack| stack.leaf().starts_with("mmap"));
    assert_eq!(bytes_under(&sum, "mapAndKeep"), truths(&jvm)[0].kept);
    assert_eq!(bytes_under(&sum, "mapAndUnmap"), 0);
}
