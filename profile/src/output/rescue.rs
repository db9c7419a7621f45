//! Saves a recording somewhere else when its output has failed.

use std::path::PathBuf;

use rustix::fs::Mode;

use super::sink::write_unpublished;
use super::{file_name, now};
use crate::model::Origin;
use crate::transform::Selected;

/// These directories are shared, and a profile shows what the application does.
const PRIVATE: Mode = Mode::from_raw_mode(0o600);

/// Writes JFR, from which `convert` makes any format, in the first directory that has room for it.
pub(super) fn save(window: &Selected, pid: u32) -> Option<PathBuf> {
    let origin = Origin { pid, start: window.origin.start, ..Origin::default() };
    let name = &file_name(&format!("jprof-%p-%t-{}.jfr", now().0 % 1_000_000), &origin).ok()?;
    let content = &|out: &mut dyn std::io::Write| crate::formats::jfr::write(window, out);
    let mut directories = vec![std::env::temp_dir(), "/var/tmp".into()];
    directories.extend(std::env::current_dir());
    directories.push("/dev/shm".into());
    let mut paths = directories.into_iter().map(|directory| directory.join(name));
    paths.find(|path| {
        !path.is_symlink()
            && write_unpublished(path, PRIVATE, content).and_then(|mut atomic| atomic.publish_new()).is_ok()
    })
}
