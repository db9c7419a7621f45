//! `jprof asprof-layout`: copies of the launcher and the agent that stand in for async-profiler's.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, ValueHint};
use jprof_profile::asprof::mark::{self, Mark};
use rustix::fs::Mode;

use crate::attach::{AGENT, LAYOUT_NAME, write_atomically};
use crate::exit::Exit;
use crate::{console, dialect, interrupt};

/// The JVMs of other users load the library, whatever the umask of whoever wrote it.
const MODE: u32 = 0o755;
const SEARCHABLE_BY_OTHERS: u32 = 0o001;

/// Write DIR/bin/asprof and DIR/lib/libasyncProfiler.so, for tools and scripts that expect async-profiler
#[derive(Args)]
#[command(
    after_help = "Both are whole copies of jprof that take async-profiler's options, under any name and in any place.\n\n\
                        Example:\n  jprof asprof-layout /opt/async-profiler\n  \
                        /opt/async-profiler/bin/asprof -d 30 -f flame.html 4121"
)]
pub struct AsprofLayout {
    /// Where to write them; it is made if need be
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    directory: PathBuf,
    /// Also replace files that are not jprof's, such as async-profiler's own
    #[arg(long)]
    force: bool,
}

impl AsprofLayout {
    /// Writes both files, and prints their paths. A refusal comes before either is written.
    pub fn run(self) -> anyhow::Result<Exit> {
        interrupt::survive_file_size_limit()?;
        let launcher = fs::read("/proc/self/exe").context("cannot read jprof's own file; mount /proc")?;
        let files = [
            ("bin", "asprof", marked(launcher, &dialect::own_mark())?),
            ("lib", LAYOUT_NAME, marked(AGENT.bytes.to_vec(), &mark::AGENT)?),
        ];
        for (folder, name, _) in &files {
            self.check_replaceable(&self.directory.join(folder).join(name))?;
        }
        for (folder, name, bytes) in &files {
            let folder = self.directory.join(folder);
            let path = folder.join(name);
            write(&folder, name, bytes).with_context(|| format!("cannot write {}", path.display()))?;
            console::print(format_args!("{}\n", path.display()))?;
        }
        if let Some(closed) = closed_to_others(&self.directory.join("lib")) {
            console::note(format_args!(
                "{} is closed to other users, so their JVMs cannot load the library from there",
                closed.display()
            ));
        }
        Ok(Exit::DONE)
    }

    fn check_replaceable(&self, path: &Path) -> anyhow::Result<()> {
        let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
        if found.is_dir() {
            bail!("{} is a directory; move it away, or give another DIR", path.display());
        }
        // Reading a pipe would block.
        if self.force || path.is_file() && fs::read(path).is_ok_and(|bytes| mark::is_jprofs(&bytes)) {
            return Ok(());
        }
        bail!(
            "{} is not jprof's, and may be async-profiler itself, so nothing was written; give another DIR, or add \
             --force to replace it for good (a JVM that has loaded it keeps the old one until it restarts)",
            path.display()
        )
    }
}

fn marked(file: Vec<u8>, mark: &Mark) -> anyhow::Result<Vec<u8>> {
    mark::set(file, mark)
        .context("this jprof has been packed or altered, so it cannot be copied; use the file as built")
}

fn write(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    create_directories(folder)?;
    write_atomically(&File::open(folder)?.into(), name, bytes, Mode::from_raw_mode(MODE))
}

/// Those that exist keep their modes.
fn create_directories(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_directories)?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(MODE))),
    }
}

fn closed_to_others(folder: &Path) -> Option<PathBuf> {
    let is_closed =
        |path: &&Path| fs::metadata(path).is_ok_and(|it| it.permissions().mode() & SEARCHABLE_BY_OTHERS == 0);
    folder.canonicalize().ok()?.ancestors().find(is_closed).map(Path::to_owned)
}
