//! The JFR file of `inplace`: it is there from the start, keeps its inode, and only grows.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::atomic_file::create_in_place;
use super::collisions::{lock, loss_of_name};
use crate::formats::jfr::{Appender, EarlierChunks, Shape, Stage, clock_of};
use crate::model::{JvmChunks, Parts};
use crate::options::{JfrOptions, Selection};

/// The writer of a recording that has just failed to start may take this long to let go of its file.
const OWN_LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_millis(2);

/// How many of these files this process has locked.
static LOCKED: AtomicUsize = AtomicUsize::new(0);

/// Counts in [`LOCKED`] while it lives.
struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        LOCKED.fetch_sub(1, Relaxed);
    }
}

/// One window's hold on its file, which is whole at every moment and is locked.
pub(super) struct InPlaceJfr {
    path: PathBuf,
    file: File,
    /// It comes after the file, so that it is dropped once the lock has gone.
    _counted: Counted,
    /// What the file had when the window began.
    pub earlier: EarlierChunks,
    /// `None` until the first update, which knows the JVM's clock.
    appender: Option<Appender>,
    /// How many bytes of the JVM's chunks it has.
    jvm_bytes: u64,
    /// Whether it has all of the window's samples.
    is_complete: bool,
}

/// Why a window has to be written again.
pub(super) enum Damage {
    /// The name is no longer the file's, in the way that the word says.
    Gone(&'static str),
    Truncated,
    /// One of jprof's own writes failed halfway.
    Torn,
}

impl InPlaceJfr {
    /// Makes the file, or empties it but for the whole chunks within its first `keep` bytes. `None` if another process
    /// is writing it.
    pub fn open(path: &Path, keep: u64) -> io::Result<Option<InPlaceJfr>> {
        let (file, began) = (create_in_place(path)?, Instant::now());
        loop {
            let may_be_own = LOCKED.load(Relaxed) > 0;
            if lock(&file) {
                break;
            } else if !may_be_own || began.elapsed() > OWN_LOCK_WAIT {
                return Ok(None);
            }
            std::thread::sleep(LOCK_POLL);
        }
        let earlier = EarlierChunks::of(&file, keep)?;
        if file.metadata()?.len() != earlier.length {
            file.set_len(earlier.length)?;
        }
        LOCKED.fetch_add(1, Relaxed);
        let path = path.to_owned();
        Ok(Some(InPlaceJfr {
            path,
            file,
            _counted: Counted,
            earlier,
            appender: None,
            jvm_bytes: 0,
            is_complete: false,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn damage(&self) -> Option<Damage> {
        let is_intact = match &self.appender {
            Some(appender) if appender.is_torn() => return Some(Damage::Torn),
            Some(appender) => appender.is_intact(&self.file),
            None => self.file.metadata().is_ok_and(|found| found.len() == self.earlier.length),
        };
        loss_of_name(&self.path, &self.file).map(Damage::Gone).or((!is_intact).then_some(Damage::Truncated))
    }

    /// Adds what is new. The JVM's chunks wait until one of jprof's has been finished.
    pub fn update(
        &mut self,
        parts: &mut dyn Parts,
        selection: &Selection,
        (options, jvm): (&JfrOptions, &JvmChunks),
        stage: Stage,
    ) -> io::Result<()> {
        let EarlierChunks { length, clock, is_beside_jvm } = self.earlier;
        let appender = self.appender.get_or_insert_with(|| {
            let mut shape = Shape::new(options).beside(clock_of(jvm));
            (shape.clock, shape.is_beside_jvm) =
                (clock.or(shape.clock), is_beside_jvm || shape.is_beside_jvm);
            Appender::in_place(selection, shape, length)
        });
        if !self.is_complete {
            appender.append_at(&self.file, parts, stage)?;
            self.is_complete = stage == Stage::Complete;
        }
        if stage != Stage::Growing {
            appender.add_jvm_chunks(&self.file, parts.origin(), jvm, &mut self.jvm_bytes)?;
        }
        // Network file systems report a full disk only on a sync.
        if self.is_complete { self.file.sync_data() } else { Ok(()) }
    }

    /// See [`Appender::skip_samples`].
    pub fn skip_samples(&mut self, parts: &mut dyn Parts) -> io::Result<()> {
        self.appender.as_mut().map_or(Ok(()), |appender| appender.skip_samples(parts))
    }
}

impl std::fmt::Debug for InPlaceJfr {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_tuple("InPlaceJfr").field(&self.path).finish()
    }
}
