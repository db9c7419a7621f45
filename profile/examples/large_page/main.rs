//! Writes the page of a large synthetic profile, and says what that cost. It has deep stacks, or with the argument
//! `threads`, many threads, or with `spans`, many spans. A second argument names another format.
//!
//! `cargo run --release -p jprof-profile --example large_page > large.html`

mod deep_stacks;
mod many_spans;
mod many_threads;

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use jprof_profile::formats;
use jprof_profile::model::EventId;
use jprof_profile::options::{Format, Selection, View};
use jprof_profile::transform::Selected;
use rustix::time::{ClockId, clock_gettime};

/// Knuth's linear congruential generator, so that every run measures the same profile.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

/// One of the kernel's figures on this process's memory, in MiB.
fn memory(field: &str) -> io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kibibytes.and_then(|text| text.parse::<u64>().ok()).unwrap_or_default() / 1024)
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn main() -> io::Result<()> {
    let parts = match std::env::args().nth(1).as_deref() {
        None => vec![deep_stacks::profile()],
        Some("threads") => many_threads::parts(),
        Some("spans") => vec![many_spans::profile()],
        Some(_) => return Err(io::Error::other("the first argument can only be `threads` or `spans`")),
    };
    let format = std::env::args().nth(2).map_or(Ok(Format::Flamegraph), |name| name.parse());
    let format = format.map_err(io::Error::other)?;
    // This resets the kernel's high-water mark, so that it shows the writer and not the making of the profile.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (resident, start) = (memory("VmRSS:")?, cpu_time());
    let mut out = BufWriter::new(io::stdout().lock());
    let window = Selected::new(&parts[..], &Selection::default())?;
    formats::write(format, &window, EventId(0), &View::default(), &mut out)?;
    out.flush()?;
    let (time, more) = (cpu_time() - start, memory("VmHWM:")? - resident);
    let (samples, nodes) =
        (parts.iter().map(|part| part.samples.len()).sum::<usize>(), parts[0].stacks.id_limit());
    eprintln!(
        "{samples} samples and {nodes} nodes written in {time:.2?} of CPU time, with {more} MiB above the profile's {resident}"
    );
    Ok(())
}
