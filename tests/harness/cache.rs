//! Where sources are found, and where what is built from them is kept.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use tempfile::TempDir;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// An empty directory that is deleted on drop.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("jprof-test-").tempdir().unwrap()
}

/// The per-user cache that `scripts/test` fills.
pub fn user_cache() -> PathBuf {
    let base = env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
    base.unwrap_or_else(|| Path::new(&env::var_os("HOME").unwrap_or_default()).join(".cache")).join("jprof")
}

fn shelf() -> PathBuf {
    user_cache().join("fixtures")
}

/// Waits until no other thread or process holds the lock of this name, and holds it until the file is dropped.
pub(super) fn lock(name: &str) -> File {
    fs::create_dir_all(shelf()).unwrap();
    let file = File::create(shelf().join(format!("{name}.lock"))).unwrap();
    flock(&file, FlockOperation::LockExclusive).unwrap();
    file
}

/// A directory that `build` fills once for these `inputs`, even when several tests ask at a time.
pub(super) fn cached(name: &str, inputs: impl Hash, build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let entry = format!("{}-{:016x}", name.replace('/', "-"), hasher.finish());
    let (shelf, _lock) = (shelf(), lock(&entry));
    let directory = shelf.join(entry);
    if !directory.exists() {
        let unfinished = tempfile::tempdir_in(&shelf).unwrap();
        build(unfinished.path());
        fs::rename(unfinished.keep(), &directory).unwrap();
    }
    directory
}
