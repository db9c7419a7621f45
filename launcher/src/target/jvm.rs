//! What a process's mappings, counters and arguments say of the JVM in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jprof_profile::symbols::TargetRoot;
use rustix::process::Signal;

use super::arguments::{Arguments, words};
use super::perf_data::PerfData;
use super::{Process, inner_pid};

/// The greatest `-XX:PerfDataMemorySize`, and far more than any file of options.
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_LIBJVM_BYTES: u64 = 256 << 20;
/// What `maps` adds to the path of a file that has been deleted or replaced.
pub(super) const DELETED: &str = " (deleted)";
/// HotSpot cuts a string counter at `PerfMaxStringConstLength`.
const MAX_COUNTER_BYTES: usize = 1023;
/// The creator, the VM thread, the reference handler, the finalizer and the signal dispatcher.
const MIN_THREADS: usize = 5;
/// The reference handler, the finalizer, the signal dispatcher, and one that shows the dispatcher is set up.
const THREADS_AFTER_VM_THREAD: usize = 4;
/// Every release of the agent exports this, and a library's exports are named near its start.
pub(super) const AGENT_EXPORT: &[u8] = b"jprof_adopt_v1";

/// Which virtual machine a process holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// HotSpot.
    HotSpot,
    /// Eclipse OpenJ9, which also has a `libjvm.so`.
    OpenJ9,
    /// None, or none yet.
    None,
    /// The launcher may not look.
    Hidden,
}

/// A process that may be a JVM, as it was when it was inspected.
#[derive(Debug)]
pub struct Jvm {
    /// The process.
    pub process: Process,
    /// Its virtual machine.
    pub runtime: Runtime,
    /// Its options and main class.
    pub arguments: Arguments,
    inner_pid: Option<u32>,
    mapped: Vec<PathBuf>,
    has_code_cache: bool,
    counters: Option<PerfData>,
}

impl Jvm {
    /// Reads what `/proc` and the JVM's own files say.
    pub fn inspect(process: Process) -> Jvm {
        let maps = process.read("maps");
        let paths = maps.iter().flat_map(|maps| maps.lines()).filter_map(|line| line.get(line.find('/')?..));
        let mut mapped: Vec<PathBuf> = paths.map(|path| path.trim_end_matches(DELETED).into()).collect();
        mapped.dedup();
        let has_code_cache = maps.iter().flat_map(|maps| maps.lines()).any(is_generated_code);
        let mut jvm = Jvm {
            process,
            runtime: Runtime::None,
            arguments: Arguments::default(),
            inner_pid: None,
            mapped,
            has_code_cache,
            counters: None,
        };
        jvm.runtime = match &maps {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Runtime::Hidden,
            _ if jvm.mapping(|name| name.starts_with("libj9vm")).is_some() => Runtime::OpenJ9,
            _ if jvm.libjvm().is_some() => Runtime::HotSpot,
            _ => return jvm,
        };
        jvm.inner_pid = inner_pid::find(&jvm.process, &maps.unwrap_or_default());
        jvm.counters = jvm.read_counters();
        jvm.arguments = jvm.read_arguments();
        jvm
    }

    /// The same for a process that is held elsewhere; `None` if it has gone.
    pub fn inspect_again(process: &Process) -> Option<Jvm> {
        Process::open(process.pid).ok().filter(|_| !process.has_exited()).map(Jvm::inspect)
    }

    /// How many safepoints it had begun, if it has counters.
    pub fn safepoints(&self) -> Option<i64> {
        self.counters.as_ref()?.number("sun.rt.safepoints")
    }

    /// Its pid, as it sees it itself. Attaching is refused unless [`Jvm::knows_inner_pid`].
    pub fn inner_pid(&self) -> u32 {
        self.inner_pid.unwrap_or(self.process.pid)
    }

    /// Whether [`Jvm::inner_pid`] was found out. A kernel before Linux 4.1 does not tell it.
    pub fn knows_inner_pid(&self) -> bool {
        self.inner_pid.is_some()
    }

    /// The files that it has mapped, by the kernel's names for them.
    pub fn mapped_files(&self) -> impl Iterator<Item = &Path> {
        self.mapped.iter().map(PathBuf::as_path)
    }

    /// The JVM's own library.
    pub fn libjvm(&self) -> Option<&Path> {
        self.mapping(|name| name == "libjvm.so")
    }

    /// Whether a recording is possible at all: jprof's agent, or one under another name, is loaded.
    pub fn may_have_agent(&self) -> bool {
        self.mapping(is_agents_name).is_some()
            || self.arguments.options.iter().any(|option| self.may_load_agent(option))
            || self.has_agent_thread()
            || !self.agent_files().is_empty()
    }

    /// Whether it has created a VM. A program may link `libjvm.so`, as `libhdfs` does, and never use it.
    pub fn has_vm(&self) -> bool {
        self.has_counters()
            || (self.has_code_cache && self.process.numeric_entries("task").count() >= MIN_THREADS)
    }

    /// Whether it publishes counters, which `-XX:-UsePerfData` and `-XX:+PerfDisableSharedMem` prevent.
    pub fn has_counters(&self) -> bool {
        self.counters.is_some()
    }

    /// Whether its counters say that it has finished starting; `None` if it has none.
    pub fn has_started(&self) -> Option<bool> {
        Some(self.counters.as_ref()?.number("sun.rt.createVmEndTime").is_some_and(|time| time != 0))
    }

    /// Whether it has the thread that acts on SIGQUIT. Since JDK 17 the handler is there long before that.
    ///
    /// Thread names differ between releases, but signal masks do not: of HotSpot's threads, only the VM thread
    /// accepts SIGQUIT, and none blocks SIGSEGV. The dispatcher is the third thread after the VM thread.
    pub fn has_dispatcher(&self) -> bool {
        if self.has_started() == Some(true) {
            return true;
        }
        // Java code installs these handlers, once the VM thread exists. Until then, an agent's thread could pass
        // for that, and a collector's for those that follow.
        let runs_java = self.process.status().is_ok_and(|status| {
            [Signal::TERM, Signal::INT, Signal::HUP].into_iter().any(|signal| status.catches(signal))
                || status.ignores(Signal::TERM)
        });
        let from_vm_thread =
            self.process.thread_statuses().skip(1).skip_while(|thread| thread.blocks(Signal::QUIT));
        let mut later =
            from_vm_thread.filter(|thread| thread.blocks(Signal::QUIT) && !thread.blocks(Signal::SEGV));
        runs_java && self.has_vm() && later.nth(THREADS_AFTER_VM_THREAD - 1).is_some()
    }

    /// The id of the thread that takes SIGQUIT. Some builds of JDK 8 give it no name; it is then the first that does.
    pub fn vm_thread(&self) -> Option<u32> {
        let accepting = self.process.thread_statuses().skip(1).filter(|thread| !thread.blocks(Signal::QUIT));
        accepting.min_by_key(|thread| thread.field("Name") != "VM Thread")?.numbers("Pid").first().copied()
    }

    /// Whether it runs with `-XX:+DisableAttachMechanism`.
    pub fn is_attach_disabled(&self) -> bool {
        self.counter("sun.rt.jvmCapabilities").is_some_and(|capabilities| capabilities.starts_with('0'))
            || self.arguments.flag("DisableAttachMechanism") == Some(true)
    }

    /// Its Java version, such as `17.0.15`.
    pub fn version(&self) -> Option<String> {
        self.counter("java.property.java.version").or_else(|| {
            // After an upgrade, the files at that path are another JDK's.
            let libjvm = self.libjvm_on_disk()?;
            let release =
                libjvm.ancestors().skip(3).take(3).find_map(|home| self.read_file(&home.join("release")))?;
            let release = String::from_utf8_lossy(&release);
            Some(release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION="))?.replace('"', ""))
        })
    }

    /// Its release: 8, 11, 17 and so on.
    pub fn release(&self) -> Option<u32> {
        self.version()?.trim_start_matches("1.").split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// Where `libjvm.so` begins in its memory.
    pub fn libjvm_start(&self) -> Option<u64> {
        u64::from_str_radix(self.libjvm_line()?.split('-').next()?, 16).ok()
    }

    /// Its path for `libjvm.so`, unless that file has since been deleted or replaced.
    pub fn libjvm_on_disk(&self) -> Option<PathBuf> {
        self.libjvm_line().filter(|line| !line.ends_with(DELETED))?;
        self.process.inner_path(self.libjvm()?)
    }

    /// Whether SIGQUIT makes it open its attach socket again, once that was deleted (JDK-8225690).
    ///
    /// Updates of 8 and 11 have the fix too, and their library then holds its message or its function's name.
    pub fn can_reopen_socket(&self) -> bool {
        let has_fix = || {
            let mut bytes = Vec::new();
            let (root, path) = (self.root().ok()?, self.libjvm_on_disk()?);
            let file = self.process.retry_as_user(|| root.open_file(&path)).ok()?;
            file.take(MAX_LIBJVM_BYTES).read_to_end(&mut bytes).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            Some(text.contains("Restart Attach Listener") || text.contains("check_socket_file"))
        };
        self.release() >= Some(14) || has_fix() == Some(true)
    }

    /// Whether its counters say that the old generation is as large as it may be, and all but full.
    pub fn has_full_heap(&self) -> bool {
        let number = |name| self.counters.as_ref()?.number(&format!("sun.gc.generation.1.space.0.{name}"));
        number("used")
            .zip(number("maxCapacity"))
            .is_some_and(|(used, most)| most > 0 && used >= most - most / 20)
    }

    /// Its root directory, which is not to be trusted.
    pub fn root(&self) -> io::Result<TargetRoot> {
        self.process.retry_as_user(|| TargetRoot::of_process(self.process.pid))
    }

    /// A path of the JVM's, made absolute from its working directory.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        let current = self.process.link("cwd").ok().and_then(|outer| self.process.inner_path(&outer));
        current.unwrap_or_else(|| "/".into()).join(path)
    }

    fn libjvm_line(&self) -> Option<String> {
        let maps = self.process.read("maps").ok()?;
        maps.lines().find(|line| line.trim_end_matches(DELETED).ends_with("/libjvm.so")).map(String::from)
    }

    fn mapping(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Path> {
        self.mapped_files()
            .find(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(&is_wanted))
    }

    fn counter(&self, name: &str) -> Option<String> {
        self.counters.as_ref()?.text(name)
    }

    /// Whether an option names a library that is jprof's agent, or one that can no longer be read.
    fn may_load_agent(&self, option: &str) -> bool {
        let path = match option.split('=').next().and_then(|name| name.split_once(':')) {
            Some(("-agentpath", path)) => Some(self.absolute(Path::new(path))),
            Some(("-agentlib", library)) => self
                .mapping(|name| name == format!("lib{library}.so"))
                .and_then(|path| self.process.inner_path(path)),
            _ => None,
        };
        let is_agent = |bytes: Vec<u8>| bytes.windows(AGENT_EXPORT.len()).any(|name| name == AGENT_EXPORT);
        path.is_some_and(|path| self.read_file(&path).is_none_or(is_agent))
    }

    /// With the JVM's user's rights, since the JVM chose the path.
    fn read_file(&self, path: &Path) -> Option<Vec<u8>> {
        let root = self.root().ok()?;
        read_start(self.process.user.run_as(|| root.open_file(path)).ok()?)
    }

    /// A monitoring tool maps other JVMs' counters too, and a dead JVM's file may still be there.
    fn read_counters(&self) -> Option<PerfData> {
        let own = self.inner_pid?.to_string();
        let is_counters =
            |path: &&Path| path.ends_with(&own) && path.to_string_lossy().contains("/hsperfdata_");
        let path = self.process.inner_path(self.mapped_files().find(is_counters)?)?;
        let root = self.root().ok()?;
        Some(PerfData::parse(&read_start(self.process.retry_as_user(|| root.open_file(&path)).ok()?)?))
    }

    /// The counters also cover a JVM that another program embeds, but may be absent or cut short.
    /// What it was started with. Unlike in its counters, an option here keeps the spaces in its value.
    pub fn given_arguments(&self) -> Arguments {
        let read = |name| self.process.read(name).unwrap_or_default();
        // The JVM takes these files as bytes, so one that is not UTF-8 still counts.
        let file = |name: &str| {
            Some(String::from_utf8_lossy(&self.read_file(&self.absolute(Path::new(name)))?).into())
        };
        Arguments::parse(&read("cmdline"), &read("environ"), file)
    }

    fn read_arguments(&self) -> Arguments {
        let mut arguments = self.given_arguments();
        if let Some(options) =
            self.counter("java.rt.vmArgs").filter(|options| options.len() < MAX_COUNTER_BYTES)
        {
            let flags = words(&self.counter("java.rt.vmFlags").unwrap_or_default());
            let flags = flags.into_iter().map(|flag| format!("-XX:{flag}"));
            arguments.options = flags.chain(options.split(' ').map(String::from)).collect();
        }
        // The counter joins a jar's path to the arguments with spaces, which the path may hold too.
        let command = self.counter("sun.rt.javaCommand").unwrap_or_default();
        let is_confirmed = command.starts_with(&arguments.main) || arguments.main.ends_with(".java");
        if !command.is_empty() && (arguments.main.is_empty() || !is_confirmed) {
            arguments.main = command.split(' ').next().unwrap_or_default().to_owned();
        }
        arguments
    }
}

fn read_start(file: File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

pub(super) fn is_agents_name(name: &str) -> bool {
    name.ends_with(".so") && name.split(['-', '_', '.']).any(|word| word == "libjprof" || word == "jprof")
}

/// Whether a line of `maps` is writable code that no file holds. Large pages have names of the kernel's.
fn is_generated_code(line: &str) -> bool {
    let mut fields = line.split_whitespace();
    fields.nth(1).is_some_and(|rights| rights.starts_with("rwx"))
        && fields
            .nth(3)
            .is_none_or(|name| ["[anon", "/anon_hugepage", "/SYSV"].iter().any(|it| name.starts_with(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_profilers_library_is_not_the_agent() {
        let names = ["libjprof-1f.so", "libjprof_agent.so", "jprof.so", "libjprofilerti.so"];
        assert_eq!(names.map(is_agents_name), [true, true, true, false]);
    }

    #[test]
    fn only_anonymous_writable_code_is_a_code_cache() {
        let ends = [
            "rwxp 0 00:00 0 ",
            "rwxp 0 00:0f 7 /anon_hugepage (deleted)",
            "rw-p 0 00:00 0",
            "rwxp 0 00:00 0 [stack]",
        ];
        assert_eq!(
            ends.map(|end| is_generated_code(&format!("1000-2000 {end}"))),
            [true, true, false, false]
        );
    }
}
