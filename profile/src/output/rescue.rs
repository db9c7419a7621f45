//! Saves a recording somewhere else when its output has failed.

use std::path::{Path, PathBuf};

use rustix::fs::Mode;

use super::sink::{Content, draft};

/// These directories are shared, and a profile shows what the application does.
const PRIVATE: Mode = Mode::from_raw_mode(0o600);

/// Writes a new file of this name in the first directory that has room for it.
pub(super) fn save(name: &Path, content: Content) -> Option<PathBuf> {
    let mut directories = vec![std::env::temp_dir(), "/var/tmp".into()];
    directories.extend(std::env::current_dir());
    directories.push("/dev/shm".into());
    let mut paths = directories.into_iter().map(|directory| directory.join(name));
    paths.find(|path| {
        !path.is_symlink() && draft(path, PRIVATE, content).and_then(|mut draft| draft.publish_new()).is_ok()
    })
}
