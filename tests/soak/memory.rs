//! Watches the memory of a JVM and of the launcher through long recordings.

use std::thread;
use std::time::Duration;

use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Jdk, Process, Recorded, Run, Signal, jprof, peak, scratch};

const READINGS: u32 = 60;
/// A JVM's own memory wanders by a few mebibytes while it loads classes and compiles.
const BUSY_WITHIN_MIB: f64 = 8.0;
const STEADY_WITHIN_MIB: f64 = 1.0;
const WINDOW: Duration = Duration::from_millis(200);
/// With the whole heap resident from the start, any growth is outside it.
const RESIDENT_HEAP: [&str; 3] = ["-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch"];

/// Profiles a JVM whose classes come and go, beside one that is not profiled, since this program grows by itself.
pub fn stays_flat(jdk: &Jdk, time: Duration) {
    let [mut jvm, control] = [(); 2].map(|()| stress(jdk, "unload").flags(RESIDENT_HEAP).start());
    let recorded = Recorded::empty();
    let mut launcher = jprof("-d 24h -i 1ms -f").arg(recorded.path()).arg(jvm.pid()).start();
    let [profiled, by_itself] = growth([("profiled JVM", &jvm), ("JVM without a profiler", &control)], time);
    end(&mut launcher);
    println!("{} classes were defined", assert_verdict(&mut jvm).figure("STAT defined="));
    assert!(profiled - by_itself <= BUSY_WITHIN_MIB, "profiling makes the JVM's memory grow");
}

/// Has a launcher and an agent each write that many windows.
pub fn stays_flat_over_windows(jdk: &Jdk, windows: u32) {
    let java = jdk.java("Truth wall 86400").flags(RESIDENT_HEAP);
    let (directory, window) = (scratch(), WINDOW.as_millis());
    let attached = java.start();
    let alone = java
        .agent(&format!("start,event=cpu,interval=1ms,wall=10ms,loop={window}ms,keep=2,file=%n.jfr"))
        .start();
    let mut command = jprof(&format!("-e cpu -i 1ms --wall 10ms --loop {window}ms --keep 2 -f %n.jfr"));
    let mut launcher = command.arg(attached.pid()).current_dir(&directory).start();
    let processes = [("launcher", &launcher), ("its JVM", &attached), ("JVM with -agentpath", &alone)];
    let growths = growth(processes, WINDOW * windows);
    end(&mut launcher);
    assert!(growths.iter().all(|&growth| growth <= STEADY_WITHIN_MIB), "memory grows with the windows");
}

fn end(launcher: &mut Process) {
    assert!(launcher.is_alive(), "the recording ended early: {launcher}");
    launcher.signal(Signal::INT);
    launcher.finish().success();
}

/// The mebibytes by which each process's median resident memory in the last quarter of the time exceeds the second's.
fn growth<const N: usize>(processes: [(&str, &Process); N], time: Duration) -> [f64; N] {
    let mut readings = [(); N].map(|()| Vec::new());
    for _ in 0..READINGS {
        thread::sleep(time / READINGS);
        for ((_, process), readings) in processes.iter().zip(&mut readings) {
            readings.push(process.resident_bytes() as f64 / f64::from(1 << 20));
        }
    }
    std::array::from_fn(|index| {
        let medians: Vec<f64> = readings[index].chunks(READINGS as usize / 4).map(median).collect();
        println!("{}: resident MiB by quarter of {time:?}: {medians:.1?}", processes[index].0);
        medians[3] - medians[1]
    })
}

fn median(readings: &[f64]) -> f64 {
    let mut sorted = readings.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Ten times the stacks of a usual profile, written in each format within `--memlimit`.
pub fn peaks_within_the_limit(jdk: &Jdk, format: &str, limit: u64, cpu_time: Duration) {
    let options = format!("memlimit={}m,{format}", limit >> 20);
    let (jvm, above) = peak::of_recording(&peak::branches(jdk, 100), &options, cpu_time);
    let file = jvm.path(format.trim_start_matches("file=").split(',').next().unwrap());
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let size = std::fs::metadata(file).unwrap().len();
    println!(
        "{options}: {:.1} MiB above the JVM alone, for a file of {:.1} MiB",
        mebibytes(above),
        mebibytes(size)
    );
    assert!(above <= limit + peak::FIXED_BYTES);
}
