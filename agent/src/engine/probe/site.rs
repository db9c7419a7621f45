//! Finds the address that a breakpoint or a uprobe means, and refuses those where it would do harm.

use std::borrow::Cow;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jprof_profile::options::{Access, Breakpoint, Location, PerfSpec, Sampling, Source};
use jprof_profile::symbols::{Symbol, begins_function, find_in_file};
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

use crate::engine::perf::{PerfSource, explain_refusal};
use crate::engine::perf_attributes::{Attributes, Devices};
use crate::{dispositions, native_names};

/// The functions that a note names beside the one that is counted.
const MAX_OTHERS: usize = 3;

enum Means {
    Breakpoint {
        address: u64,
        access: Access,
        length: u64,
    },
    /// The kernel reads the path, to which the attributes point, each time that the event is opened.
    Uprobe(Attributes, #[expect(dead_code, reason = "it is held for the kernel")] CString),
}

/// Where hits are counted, and how.
pub struct Site {
    means: Means,
    /// The argument that a hit weighs, from 1.
    pub argument: Option<u8>,
    /// What the profile should say of it.
    pub notes: Vec<String>,
}

/// Makes each event such as `os::malloc` a breakpoint if the process has that function. Otherwise it names a Java method.
pub fn settle_names(sampling: &Sampling, memory: SafeMemory) -> Result<Cow<'_, Sampling>, String> {
    let mut settled = Cow::Borrowed(sampling);
    for (index, request) in sampling.events.iter().enumerate() {
        let native = request.as_native_function();
        if let Some(native) = native.filter(|it| !native_names::functions(&it.event.name, memory).is_empty())
        {
            settled.to_mut().events[index] = native;
        }
    }
    sampling.placement.check_settled(&settled.events).map_err(|error| error.0)?;
    Ok(settled)
}

impl Site {
    /// The site of an event, if it is a breakpoint or a uprobe in the process's own memory.
    pub fn of(source: &Source, memory: SafeMemory) -> Option<Result<Site, String>> {
        match source {
            Source::Spelled(name, PerfSpec::Breakpoint(breakpoint)) if !breakpoint.location.is_in_kernel() => {
                Some(Site::of_breakpoint(name, breakpoint, memory))
            }
            Source::Spelled(name, PerfSpec::Uprobe { path, location, is_return }) => {
                Some(Site::of_uprobe(name, Path::new(path), location).map(|mut site| {
                    let note = "The function was sampled as it was entered. A probe on its return would replace the \
                                return address, by which HotSpot finds its frames.";
                    site.notes.extend(is_return.then(|| note.to_owned()));
                    site
                }))
            }
            _ => None,
        }
    }

    fn of_breakpoint(name: &str, breakpoint: &Breakpoint, memory: SafeMemory) -> Result<Site, String> {
        let &Breakpoint { ref location, length, access, argument } = breakpoint;
        let cannot = |reason: &str| format!("cannot record {name}: {reason}");
        let (start, mut notes) = match &location.symbol {
            None => (0, Vec::new()),
            Some(symbol) => {
                let (found, kind) = match access {
                    Access::Execute => (native_names::functions(symbol, memory), "function"),
                    _ => (native_names::symbols(symbol, memory), "symbol"),
                };
                first_of(&found).ok_or_else(|| {
                    format!(
                        "unknown event '{name}': no library that the JVM has loaded has the {kind} {symbol}; \
                         `jprof list` shows the events available"
                    )
                })?
            }
        };
        let address = start.wrapping_add(location.offset);
        check_is_foreign(address).map_err(cannot)?;
        if access != Access::Execute && address % length != 0 {
            return Err(cannot(&format!(
                "the address {address:#x} is no multiple of {length}; give a shorter /LEN"
            )));
        }
        if memory.u8(Address(address)).is_none() {
            notes.push(format!("Nothing could be read at {address:#x} when the recording began."));
        }
        Ok(Site { means: Means::Breakpoint { address, access, length }, argument, notes })
    }

    /// A breakpoint needs no privilege and changes no code, so the kernel's uprobe serves only where that cannot.
    fn of_uprobe(name: &str, path: &Path, location: &Location) -> Result<Site, String> {
        let cannot = |reason: &str| format!("cannot record {name}: {reason}");
        let unreadable = |cause: &str| {
            cannot(&format!("the JVM cannot read {}: {cause}; give the path as it sees it", path.display()))
        };
        let path = path.canonicalize().map_err(|error| unreadable(&error.to_string()))?;
        if !path.is_file() {
            return Err(unreadable("it is no file"));
        }
        let (start, notes) = match &location.symbol {
            None => (0, Vec::new()),
            Some(symbol) => {
                let found = find_in_file(&path, symbol).ok_or_else(|| unreadable("it is no ELF file"))?;
                let unknown = || {
                    format!("unknown event '{name}': that file has no function {symbol}; `nm -D` lists them")
                };
                first_of(&found).ok_or_else(unknown)?
            }
        };
        let offset = start.wrapping_add(location.offset);
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        if let Some(address) = code_address(&maps, &path, offset) {
            check_is_foreign(address).map_err(cannot)?;
            let means = Means::Breakpoint { address, access: Access::Execute, length: 1 };
            if PerfSource::unmapped(Attributes::breakpoint(address, Access::Execute, 1)).probe().is_ok() {
                return Ok(Site { means, argument: None, notes });
            }
        }
        if !begins_function(&path, offset) {
            return Err(cannot(&format!(
                "no function is known to begin at the file offset {offset:#x}, and a uprobe within an instruction \
                 would crash the JVM; name a function, as in uprobe:PATH:FUNCTION"
            )));
        }
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| cannot(&error.to_string()))?;
        let attributes =
            Devices::of_system().probe("uprobe", Some(&path), offset, false).map_err(|it| cannot(&it))?;
        Ok(Site { means: Means::Uprobe(attributes, path), argument: None, notes })
    }

    /// They are valid for as long as the site is.
    pub fn attributes(&self) -> Attributes {
        match self.means {
            Means::Breakpoint { address, access, length } => Attributes::breakpoint(address, access, length),
            Means::Uprobe(attributes, _) => attributes,
        }
    }

    /// Whether the kernel changes the code, which then traps on every thread until the last event is closed.
    pub fn is_patched(&self) -> bool {
        matches!(self.means, Means::Uprobe(..))
    }

    /// Why the kernel refused it, and the fix.
    pub fn explain(&self, error: &io::Error) -> String {
        match (&self.means, error.raw_os_error()) {
            (Means::Uprobe(..), Some(libc::EACCES)) => {
                "a uprobe needs CAP_SYS_ADMIN; give the JVM that, or start once it has loaded the file".into()
            }
            (Means::Uprobe(..), _) => explain_refusal(error),
            (_, Some(libc::ENOSPC)) => {
                "the processor's debug registers are all in use; record fewer breakpoints, and detach any debugger".into()
            }
            (Means::Breakpoint { access: Access::Read, .. }, Some(libc::EINVAL)) => {
                "this processor cannot watch reads alone; write :rw".into()
            }
            (_, Some(libc::EINVAL)) => "the kernel allows no breakpoint at that address; check it".into(),
            (_, Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV)) => {
                "this machine has no hardware breakpoints; for a function, try uprobe:PATH:FUNCTION".into()
            }
            _ => explain_refusal(error),
        }
    }
}

/// The likeliest symbol's address, and a note if there are others.
fn first_of(found: &[Symbol]) -> Option<(u64, Vec<String>)> {
    let (first, others) = found.split_first()?;
    let mut names: Vec<&str> = others.iter().take(MAX_OTHERS).map(|it| &*it.mangled).collect();
    names.extend((others.len() > MAX_OTHERS).then_some("..."));
    let note = format!(
        "The name fits {} symbols, and only {} was counted; -e also takes the others' names ({}).",
        found.len(),
        first.mangled,
        names.join(", ")
    );
    Some((first.address, Vec::from_iter((!others.is_empty()).then_some(note))))
}

/// The handler cannot turn an event off before its own first instruction, or keep it off until after its last.
fn check_is_foreign(address: u64) -> Result<(), &'static str> {
    match native_names::is_in_agent(address) || dispositions::signal_return().contains(&address) {
        true => Err("each of jprof's samples would hit that address, and so cause the next; choose another"),
        false => Ok(()),
    }
}

/// Where the process has the instruction at an offset into a file, by the text of `/proc/self/maps`.
fn code_address(maps: &[u8], path: &Path, offset: u64) -> Option<u64> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let fields = line.strip_suffix(path.as_os_str().as_bytes())?;
        let fields: Vec<&str> = str::from_utf8(fields).ok()?.split_whitespace().collect();
        let [range, permissions, mapped_from, _device, _inode] = fields[..] else { return None };
        let (number, (start, end)) = (|text| u64::from_str_radix(text, 16).ok(), range.split_once('-')?);
        let address = number(start)?.checked_add(offset.checked_sub(number(mapped_from)?)?)?;
        (permissions.contains('x') && address < number(end)?).then_some(address)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_found_only_in_the_code_of_that_very_file() {
        let maps = b"1000-2000 r-xp 00001000 08:01 7   /opt/lib/a b.so\n\
                     5000-6000 r--p 00000000 08:01 9   /lib/a b.so\n\
                     6000-8000 r-xp 00001000 08:01 9   /lib/a b.so\n";
        let found =
            [0x10, 0x1010, 0x2fff, 0x3000].map(|offset| code_address(maps, Path::new("/lib/a b.so"), offset));
        assert_eq!(found, [None, Some(0x6010), Some(0x7fff), None]);
    }
}
