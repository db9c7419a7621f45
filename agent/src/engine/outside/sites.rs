//! The native frames between a last Java frame and the system call that a thread waits in, remembered from `/proc`.
//!
//! They have the same sizes on every thread. A live call overwrites its caller's slot for the return address, so a
//! stack that has a site's return addresses in place is at that site, or has only just left it.

use jprof_sampler::capture::Outline;
use jprof_sampler::clock;
use jprof_sampler::fault::SafeMemory;
use jprof_sampler::system_call::SystemCall;
use jprof_walk::{Address, Memory};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::hotspot::{Anchor, Execution};
use crate::jvm::safepoints::VmWait;
use crate::procfs::SleepingCall;

/// Compiled code comes and goes, so the table starts again at this many last Java frames.
const MAX_ANCHORS: usize = 1024;
/// Interpreted native methods all have one pc.
const MAX_PER_ANCHOR: usize = 16;
/// JDK 8 reads a socket into 64 KB of stack.
const MAX_DEPTH: u64 = 128 << 10;
/// A deadline of more seconds than this is a date. HotSpot waits for at most a tenth of it.
const EARLIEST_DATE: u64 = 1_000_000_000;

/// How long a call waits.
#[derive(Clone, Copy, PartialEq)]
enum Timeout {
    Never,
    /// Until the `timespec` this many bytes below the anchor.
    At(u64),
    Unknown,
}

/// One way from Java code to a system call.
pub struct Site {
    /// The instruction after the system call.
    pub pc: Address,
    /// The stack pointer there, in bytes below the anchor.
    pub depth: u64,
    /// The kind of the call.
    pub call: SystemCall,
    /// The thread's state there.
    pub execution: Option<Execution>,
    /// Whether only the thread's park permit or its timeout ends the wait.
    pub is_park: bool,
    /// What the JVM's functions there wait for.
    pub vm_wait: Option<VmWait>,
    timeout: Timeout,
    /// Each with its bytes below the anchor, the outermost first.
    return_addresses: Vec<(u64, Address)>,
}

impl Site {
    /// The site of a whole walk from `sleeping` to `anchor`.
    pub fn of(
        memory: SafeMemory,
        anchor: Anchor,
        sleeping: &SleepingCall,
        call: SystemCall,
        outline: Outline,
    ) -> Option<Site> {
        // The call that this goes on with is not told.
        if sleeping.number == libc::SYS_restart_syscall {
            return None;
        }
        let depth = Some(anchor.sp.since(sleeping.sp)).filter(|&depth| depth <= MAX_DEPTH)?;
        let mut slots = (1..=depth / 8).rev().map(|words| words * 8);
        let mut return_addresses = Vec::new();
        for pc in (1..).map_while(|index| outline.return_address(index)) {
            let slot = slots.find(|&bytes| memory.address(below(anchor, bytes)) == Some(pc))?;
            return_addresses.push((slot, pc));
        }
        return_addresses.reverse();
        let [_, operation, _, time, ..] = sleeping.arguments;
        let has_deadline = operation as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET;
        let timeout = match anchor.sp.since(Address(time)) {
            _ if sleeping.number != libc::SYS_futex => Timeout::Unknown,
            _ if time == 0 => Timeout::Never,
            bytes if has_deadline && bytes <= depth => Timeout::At(bytes),
            _ => Timeout::Unknown,
        };
        let site = Site {
            pc: sleeping.pc,
            depth,
            call,
            execution: None,
            is_park: false,
            vm_wait: None,
            timeout,
            return_addresses,
        };
        Some(site).filter(|site| !site.return_addresses.is_empty())
    }

    /// When the wait's time is up, by `clock::now()`, if that can be told.
    pub fn deadline(&self, memory: SafeMemory, anchor: Anchor) -> Option<u64> {
        let time = match self.timeout {
            Timeout::Never => return Some(u64::MAX),
            Timeout::At(bytes) => below(anchor, bytes),
            Timeout::Unknown => return None,
        };
        let total = |seconds: u64, nanos: u64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        let (seconds, nanos) = (memory.u64(time)?, memory.u64(time.words(1))?);
        if seconds < EARLIEST_DATE {
            return Some(total(seconds, nanos));
        }
        let date = clock_gettime(ClockId::Realtime);
        let left = total(seconds, nanos).saturating_sub(total(date.tv_sec as u64, date.tv_nsec as u64));
        Some(clock::now().saturating_add(left))
    }
}

fn below(anchor: Anchor, bytes: u64) -> Address {
    anchor.sp.offset(-(bytes as i64))
}

/// The sites, by the pc of their anchor.
#[derive(Default)]
pub struct Sites(FxHashMap<Address, Vec<Site>>);

impl Sites {
    /// The site whose return addresses a stack has.
    pub fn find(&self, memory: SafeMemory, anchor: Anchor) -> Option<&Site> {
        let is_in_place = |&(bytes, pc): &(u64, Address)| memory.address(below(anchor, bytes)) == Some(pc);
        self.0.get(&anchor.pc)?.iter().rev().find(|site| site.return_addresses.iter().all(is_in_place))
    }

    /// Remembers a site, in preference to the earlier ones.
    pub fn add(&mut self, anchor: Anchor, site: Site) {
        if self.0.len() >= MAX_ANCHORS {
            self.0.clear();
        }
        let sites = self.0.entry(anchor.pc).or_default();
        sites.retain(|known| known.return_addresses != site.return_addresses);
        if sites.len() >= MAX_PER_ANCHOR {
            sites.remove(0);
        }
        sites.push(site);
    }
}
