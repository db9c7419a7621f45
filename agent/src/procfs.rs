//! What `/proc` says about this process's threads, descriptors and cgroups.

use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use jprof_profile::cgroup;
use jprof_sampler::clock::Tid;
use jprof_walk::Address;
use rustix::fs::{RawDir, SeekFrom};

const TASKS: &str = "/proc/self/task";
const USUAL_FILE_SIZE: usize = 4096;

/// Whether `/proc` numbers threads as this process does. After `unshare --pid` it may be the outer one.
static IS_OWN: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read_link("/proc/self")
        .is_ok_and(|target| target.as_os_str() == std::process::id().to_string().as_str())
});

/// The value on a line of the form `Name: value`, as in `status`, or `name value`, as in a cgroup's files.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' '])).map(str::trim)
}

/// The first number in such a value.
pub fn numeric_field(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

/// The number that is all of a file.
pub fn read_number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    read(path)?.trim().parse().ok()
}

/// A file of the kernel's. The names in it need not be UTF-8.
///
/// These files claim to be empty, so `fs::read` would ask their size and then take them in many small pieces.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    let mut bytes = Vec::with_capacity(USUAL_FILE_SIZE);
    File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
}

fn task_file(tid: Tid, name: &str) -> Option<String> {
    IS_OWN.then(|| read(format!("{TASKS}/{}/{name}", tid.0))).flatten()
}

/// The number of threads, at the cost of one `stat`.
pub fn thread_count() -> Option<usize> {
    std::fs::metadata(TASKS).ok().map(|directory| (directory.nlink() as usize).saturating_sub(2))
}

/// The name that `/proc` has for the youngest thread, at a fraction of the cost of the list, which is in order of birth.
pub fn youngest_thread() -> Option<u32> {
    const DOTS: usize = 2;
    let directory = File::open(TASKS).ok()?;
    rustix::fs::seek(&directory, SeekFrom::Start((DOTS + thread_count()? - 1) as u64)).ok()?;
    let mut buffer = [MaybeUninit::uninit(); 128];
    RawDir::new(&directory, &mut buffer).next()?.ok()?.file_name().to_str().ok()?.parse().ok()
}

/// Every thread.
pub fn threads() -> std::io::Result<Vec<Tid>> {
    let inner = |outer: u32| {
        let status = read(format!("{TASKS}/{outer}/status"))?;
        field(&status, "NSpid")?.split_whitespace().next_back()?.parse().ok()
    };
    let listed = std::fs::read_dir(TASKS)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let threads: Vec<Tid> =
        listed.filter_map(|id| if *IS_OWN { Some(id) } else { inner(id) }).map(Tid).collect();
    if threads.is_empty() {
        return Err(std::io::Error::other(
            "it is that of another pid namespace, and this kernel has no NSpid",
        ));
    }
    Ok(threads)
}

/// The kernel's name for a thread.
pub fn thread_name(tid: Tid) -> Option<String> {
    task_file(tid, "comm").map(|name| name.trim_end_matches('\n').to_owned())
}

/// Whether a thread is asleep, and how often it has gone to sleep.
pub fn sleeps(tid: Tid) -> Option<(bool, u64)> {
    let status = task_file(tid, "status")?;
    Some((
        !field(&status, "State")?.starts_with('R'),
        field(&status, "voluntary_ctxt_switches")?.parse().ok()?,
    ))
}

/// A thread's signals up to number 31.
pub struct SignalState {
    /// Whether the thread is in a sleep that a signal would end.
    pub is_asleep: bool,
    /// Whether it is in one that no signal ends, such as for a disk.
    pub is_uninterruptible: bool,
    /// Those that have been sent to it, and not yet taken.
    pub pending: u64,
    /// Its mask.
    pub blocked: u64,
}

/// The state of a thread's signals, from the file that is cheapest to read.
pub fn signal_state(tid: Tid) -> Option<SignalState> {
    const BETWEEN_STATE_AND_PENDING: usize = 27;
    let stat = task_file(tid, "stat")?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let state = fields.next()?;
    Some(SignalState {
        is_asleep: state == "S",
        is_uninterruptible: state == "D",
        pending: fields.nth(BETWEEN_STATE_AND_PENDING)?.parse().ok()?,
        blocked: fields.next()?.parse().ok()?,
    })
}

/// A thread's whole signal mask.
pub fn blocked_signals(tid: Tid) -> Option<u64> {
    u64::from_str_radix(field(&task_file(tid, "status")?, "SigBlk")?, 16).ok()
}

/// What a thread that was seen asleep is waiting in.
pub enum Call {
    /// `rt_sigtimedwait`, with the address of its set if that is known.
    SignalWait(Option<Address>),
    /// Anything else, or it is not known.
    Other,
    /// The thread has woken.
    Over,
}

/// The call that a thread is asleep in. A process that has changed its user or gained capabilities may not read its own
/// `syscall` files, and has only the name of the kernel's function.
pub fn call(tid: Tid) -> Call {
    match scheduling(tid) {
        Some(Scheduling::Asleep(call)) if call.number == libc::SYS_rt_sigtimedwait => {
            Call::SignalWait(Some(Address(call.arguments[0])))
        }
        Some(Scheduling::Running) => Call::Over,
        None if wait_channel(tid).is_some_and(|name| name.contains("sigtimedwait")) => Call::SignalWait(None),
        _ => Call::Other,
    }
}

/// What the scheduler has done with a thread.
pub enum Scheduling {
    /// It is on a processor or ready for one, or waits for a page of memory.
    Running,
    /// It is asleep in a system call.
    Asleep(SleepingCall),
}

/// A system call in progress, and the two other registers that the kernel tells.
pub struct SleepingCall {
    /// Its number.
    pub number: i64,
    /// Its arguments.
    pub arguments: [u64; 6],
    /// The stack pointer.
    pub sp: Address,
    /// The instruction after the call.
    pub pc: Address,
}

/// Whether a thread is asleep, and where; `None` if it is gone, or its `syscall` file may not be read.
pub fn scheduling(tid: Tid) -> Option<Scheduling> {
    let mut buffer = [0; 256];
    let mut file = IS_OWN.then(|| File::open(format!("{TASKS}/{}/syscall", tid.0)).ok())??;
    let length = file.read(&mut buffer).ok()?;
    let mut fields = std::str::from_utf8(&buffer[..length]).ok()?.split_ascii_whitespace();
    let Ok(number @ 0..) = fields.next()?.parse() else { return Some(Scheduling::Running) };
    let mut values = [0; 8];
    for value in &mut values {
        *value = u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    let [arguments @ .., sp, pc] = values;
    Some(Scheduling::Asleep(SleepingCall { number, arguments, sp: Address(sp), pc: Address(pc) }))
}

/// The name of the kernel's function that a thread is asleep in. Any process may read its own threads'.
pub fn wait_channel(tid: Tid) -> Option<String> {
    task_file(tid, "wchan")
}

/// The nanoseconds for which a thread has run, and has waited for a processor.
pub fn scheduled_time(tid: Tid) -> Option<[u64; 2]> {
    scheduler_times(tid).map(|times| [times.ran, times.waited])
}

/// A thread's `schedstat`.
#[derive(Clone, Copy, Default)]
pub struct SchedulerTimes {
    /// The nanoseconds on a processor.
    pub ran: u64,
    /// The nanoseconds of its waits for one that have ended.
    pub waited: u64,
    /// How often it was given one.
    pub turns: u64,
}

/// What the scheduler has counted of a thread.
pub fn scheduler_times(tid: Tid) -> Option<SchedulerTimes> {
    let mut buffer = [0; 64];
    let mut file = IS_OWN.then(|| File::open(format!("{TASKS}/{}/schedstat", tid.0)).ok())??;
    let length = file.read(&mut buffer).ok()?;
    let mut numbers =
        str::from_utf8(&buffer[..length]).ok()?.split_whitespace().map_while(|it| it.parse().ok());
    Some(SchedulerTimes { ran: numbers.next()?, waited: numbers.next()?, turns: numbers.next()? })
}

/// How often a thread has left a processor, of its own accord or not.
pub fn switches(tid: Tid) -> Option<u64> {
    let status = task_file(tid, "status")?;
    let count = |name| numeric_field(&status, name);
    Some(count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?)
}

/// The directories of this process's cgroup and of those above it that may have a controller's files.
///
/// In a container the hierarchy may be mounted from any of those on, so some do not exist.
pub fn cgroups(controller: &str) -> Vec<PathBuf> {
    cgroup_directories(&read("/proc/self/cgroup").unwrap_or_default(), controller)
}

fn cgroup_directories(list: &str, controller: &str) -> Vec<PathBuf> {
    let mut directories = Vec::new();
    for (names, group) in cgroup::memberships(list) {
        if names.split(',').any(|name| ["", controller].contains(&name)) {
            let directory =
                |group: &Path| PathBuf::from(format!("/sys/fs/cgroup/{names}{}", group.display()));
            directories.extend(Path::new(group).ancestors().map(directory));
        }
    }
    directories
}

/// How often a CPU limit has stopped this process's cgroup, or one above it.
pub fn throttled_periods() -> u64 {
    let of_group = |group: PathBuf| numeric_field(&read(group.join("cpu.stat"))?, "nr_throttled");
    cgroups("cpu").into_iter().filter_map(of_group).sum()
}

/// The bytes that are resident, and those of files and shared memory among them.
pub fn resident_bytes() -> Option<[u64; 2]> {
    let text = read("/proc/self/statm")?;
    let mut pages = text.split(' ').skip(1).map_while(|it| it.parse::<u64>().ok());
    Some([pages.next()?, pages.next()?].map(|it| it * crate::arch::page_size() as u64))
}

/// The number of open descriptors. Linux 6.2 and later give it as the directory's size.
pub fn open_descriptors() -> Option<usize> {
    const DESCRIPTORS: &str = "/proc/self/fd";
    match std::fs::metadata(DESCRIPTORS).ok()?.len() {
        0 => Some(std::fs::read_dir(DESCRIPTORS).ok()?.count()),
        count => Some(count as usize),
    }
}

/// The signals and timers of all this user's processes that count against `RLIMIT_SIGPENDING`.
pub fn queued_signals() -> Option<usize> {
    field(&read("/proc/self/status")?, "SigQ")?.split_once('/')?.0.parse().ok()
}

/// Whether `RLIMIT_MEMLOCK` does not apply, because the process has `CAP_IPC_LOCK` in the first user namespace.
pub fn may_lock_any_memory() -> bool {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let effective = || u64::from_str_radix(field(&read("/proc/self/status")?, "CapEff")?, 16).ok();
    effective().is_some_and(|effective| effective & CAP_IPC_LOCK != 0) && unmapped_uid().is_none()
}

/// The setting `vm.max_map_count`.
pub fn mapping_limit() -> Option<usize> {
    read_number("/proc/sys/vm/max_map_count")
}

/// The number of mappings. The list may be many megabytes long, and is not kept.
pub fn mappings() -> Option<usize> {
    let (mut list, mut piece, mut lines) = (File::open("/proc/self/maps").ok()?, [0; USUAL_FILE_SIZE], 0);
    loop {
        match list.read(&mut piece).ok()? {
            0 => return Some(lines),
            length => lines += piece[..length].iter().filter(|&&byte| byte == b'\n').count(),
        }
    }
}

/// The uid that stands for every user whom this user namespace does not map; `None` if it maps them all.
pub fn unmapped_uid() -> Option<u32> {
    let map = read("/proc/self/uid_map")?;
    let overflow = read_number("/proc/sys/kernel/overflowuid");
    (!map.split_whitespace().eq(["0", "0", "4294967295"])).then_some(overflow.unwrap_or(65_534))
}

/// The setting `kernel.perf_event_paranoid`.
pub fn perf_event_paranoid() -> Option<i32> {
    read_number("/proc/sys/kernel/perf_event_paranoid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_youngest_thread_is_the_one_that_was_just_started() {
        // Other tests start and end threads too.
        let is_found = || youngest_thread() == Some(Tid::current().0);
        assert!((0..1000).any(|_| std::thread::spawn(is_found).join().unwrap()));
    }

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let text = "file_mapped 1\nfile 2\nVmSize:\t  30 kB\n";
        assert_eq!(["file", "VmSize", "Vm"].map(|name| numeric_field(text, name)), [Some(2), Some(30), None]);
    }

    #[test]
    fn a_controller_is_looked_for_up_to_the_root_of_both_hierarchies() {
        let expected = ["cpu,cpuacct/a/b", "cpu,cpuacct/a", "cpu,cpuacct", "c", ""];
        assert_eq!(
            cgroup_directories("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/c\n", "cpu"),
            expected.map(|directory| Path::new("/sys/fs/cgroup").join(directory))
        );
    }
}
