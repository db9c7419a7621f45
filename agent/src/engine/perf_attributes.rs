//! The numbers by which `perf_event_open` knows an event, from its name and the kernel's descriptions in sysfs.

use std::ffi::CStr;
use std::path::PathBuf;

use jprof_profile::options::{Access, parse_number, parse_terms, raw_config};
use perf_event_open_sys::bindings::{
    HW_BREAKPOINT_R, HW_BREAKPOINT_RW, HW_BREAKPOINT_W, HW_BREAKPOINT_X, PERF_TYPE_BREAKPOINT,
};

const CONFIGS: [&str; 3] = ["config", "config1", "config2"];

/// The fields of `perf_event_attr` that say what is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attributes {
    /// `type`.
    pub perf_type: u32,
    /// `config`, `config1` and `config2`. The last two also hold a breakpoint's address and length, and a probe's place.
    pub configs: [u64; 3],
    /// `bp_type`.
    pub breakpoint_type: u32,
}

impl Attributes {
    /// An event that one number describes.
    pub fn plain(perf_type: u32, config: u64) -> Attributes {
        Attributes { perf_type, configs: [config, 0, 0], breakpoint_type: 0 }
    }

    /// A hardware breakpoint.
    pub fn breakpoint(address: u64, access: Access, length: u64) -> Attributes {
        let (breakpoint_type, length) = match access {
            Access::Read => (HW_BREAKPOINT_R, length),
            Access::Write => (HW_BREAKPOINT_W, length),
            Access::ReadWrite => (HW_BREAKPOINT_RW, length),
            // perf_event_open(2) asks for this length.
            Access::Execute => (HW_BREAKPOINT_X, size_of::<libc::c_long>() as u64),
        };
        Attributes { perf_type: PERF_TYPE_BREAKPOINT, configs: [0, address, length], breakpoint_type }
    }
}

/// The folder that has one for each PMU.
pub struct Devices(PathBuf);

impl Devices {
    /// The kernel's.
    pub fn of_system() -> Devices {
        Devices("/sys/bus/event_source/devices".into())
    }

    fn read(&self, device: &str, file: &str) -> Option<String> {
        Some(std::fs::read_to_string(self.0.join(device).join(file)).ok()?.trim().to_owned())
    }

    /// The first few names in a folder, for a message.
    fn names_in(&self, folder: &str) -> String {
        let entries = std::fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        match names.len() {
            0 => "none".into(),
            1..=12 => names.join(", "),
            _ => names[..12].join(", ") + ", ...",
        }
    }

    fn bare(&self, device: &str) -> Option<Attributes> {
        Some(Attributes::plain(self.read(device, "type")?.parse().ok()?, 0))
    }

    /// A `kprobe` or a `uprobe`, at an offset into a function or a file, or else at an address. The result points to `name`.
    pub fn probe(
        &self,
        device: &str,
        name: Option<&CStr>,
        offset: u64,
        is_return: bool,
    ) -> Result<Attributes, String> {
        let mut attributes = self.bare(device).ok_or_else(|| {
            let option = device.to_uppercase();
            format!("this kernel has no {device}s for perf; it needs Linux 4.17, CONFIG_{option}_EVENTS, and /sys mounted")
        })?;
        attributes.configs = [0, name.map_or(0, |name| name.as_ptr() as u64), offset];
        if is_return {
            self.set(device, "retprobe", 1, &mut attributes)?;
        }
        Ok(attributes)
    }

    /// The event of a descriptor. A later term replaces an earlier one, also one of a named event's.
    pub fn descriptor(&self, device: &str, terms: &[(String, Option<u64>)]) -> Result<Attributes, String> {
        let mut attributes = self.bare(device).ok_or_else(|| {
            format!(
                "this machine has no PMU '{device}', as is usual in a virtual machine; it has {}",
                self.names_in("")
            )
        })?;
        for (term, value) in terms {
            let named = self.read(device, &format!("events/{term}")).filter(|_| value.is_none());
            let Some(text) = named else {
                match raw_config(term).filter(|_| value.is_none()) {
                    Some(config) => attributes.configs[0] = config,
                    None => self.set(device, term, value.unwrap_or(1), &mut attributes)?,
                }
                continue;
            };
            for part in text.split(',') {
                // The kernel leaves such a term to the user.
                if let Some(open) = part.strip_suffix("=?") {
                    let is_given = terms.iter().any(|(term, _)| term == open);
                    is_given
                        .then_some(())
                        .ok_or_else(|| format!("{term} needs a further term; add {open}=VALUE"))?;
                    continue;
                }
                let parts = parse_terms(part)
                    .map_err(|cause| format!("the kernel's '{text}' is unclear: {cause}"))?;
                // The interval is -i's.
                for (term, value) in parts.iter().filter(|(term, _)| term != "period") {
                    self.set(device, term, value.unwrap_or(1), &mut attributes)?;
                }
            }
        }
        Ok(attributes)
    }

    /// Puts a value into the bits that a term's format names, such as `config:0-7,32-35`, the lowest first.
    fn set(&self, device: &str, term: &str, value: u64, attributes: &mut Attributes) -> Result<(), String> {
        let whole = CONFIGS.contains(&term).then(|| format!("{term}:0-63"));
        let format = whole.or_else(|| self.read(device, &format!("format/{term}"))).ok_or_else(|| {
            let [events, terms] =
                ["events", "format"].map(|folder| self.names_in(&format!("{device}/{folder}")));
            format!(
                "the PMU {device} has no event or term '{term}'; its events: {events}; its terms: {terms}"
            )
        })?;
        let (field, bits) = parse_format(&format).ok_or_else(|| {
            format!("the term {term} has the format '{format}', which jprof cannot fill; leave it out")
        })?;
        if value.checked_shr(bits.len() as u32).is_some_and(|rest| rest > 0) {
            return Err(format!(
                "{term}={value:#x} does not fit in its {} bits; give a smaller value",
                bits.len()
            ));
        }
        for (bit, from) in bits.into_iter().zip(0..u64::BITS) {
            attributes.configs[field] = attributes.configs[field] & !(1 << bit) | (value >> from & 1) << bit;
        }
        Ok(())
    }
}

/// The position among [`CONFIGS`], and the bits.
fn parse_format(format: &str) -> Option<(usize, Vec<u64>)> {
    let (field, ranges) = format.split_once(':')?;
    let mut bits = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        bits.extend(parse_number(first)?..=parse_number(last).filter(|&last| last < u64::BITS.into())?);
    }
    Some((CONFIGS.iter().position(|&known| known == field)?, bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_machine(test: impl FnOnce(&Devices)) {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/format/inv", "config:23"),
            ("cpu/format/ldlat", "config1:0-15"),
            ("cpu/format/filter", "config3:0-63"),
            ("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
            ("cpu/events/open", "event=0x1,umask=?"),
            ("kprobe/type", "6"),
            ("kprobe/format/retprobe", "config:0"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        test(&Devices(root.path().to_owned()));
    }

    #[test]
    fn terms_go_into_the_bits_that_the_kernel_names() {
        with_machine(|devices| {
            for (terms, configs) in [
                ("event=0xd2,umask=4", [0x4d2, 0, 0]),
                ("event=0x1c2,inv", [0x1_0080_00c2, 0, 0]),
                ("mem-loads", [0x1cd, 3, 0]),
                ("mem-loads,ldlat=8", [0x1cd, 8, 0]),
                ("open,umask=2", [0x201, 0, 0]),
                ("r4d2,config2=0xffffffffffffffff", [0x4d2, 0, u64::MAX]),
            ] {
                let expected = Attributes { perf_type: 4, configs, breakpoint_type: 0 };
                assert_eq!(devices.descriptor("cpu", &parse_terms(terms).unwrap()), Ok(expected), "{terms}");
            }
        });
    }

    #[test]
    fn what_the_machine_lacks_is_named_beside_what_it_has() {
        with_machine(|devices| {
            for (device, terms, cause) in [
                ("gpu", "event=1", "it has cpu, kprobe"),
                ("cpu", "mem-load", "its events: mem-loads, open"),
                ("cpu", "umask=256", "its 8 bits"),
                ("cpu", "open", "add umask=VALUE"),
                ("cpu", "filter=1", "config3"),
            ] {
                let error = devices.descriptor(device, &parse_terms(terms).unwrap()).unwrap_err();
                assert!(error.contains(cause), "{terms}: {error}");
            }
            assert!(devices.probe("uprobe", None, 0, false).unwrap_err().contains("CONFIG_UPROBE_EVENTS"));
        });
    }

    #[test]
    fn a_kprobe_has_its_function_its_offset_and_the_bit_of_a_return() {
        with_machine(|devices| {
            let name = c"vfs_read";
            let probe = |name, offset, is_return| devices.probe("kprobe", name, offset, is_return).unwrap();
            assert_eq!(probe(Some(name), 16, false).perf_type, 6);
            assert_eq!(probe(Some(name), 16, false).configs, [0, name.as_ptr() as u64, 16]);
            assert_eq!(probe(Some(name), 0, true).configs, [1, name.as_ptr() as u64, 0]);
            assert_eq!(probe(None, 1 << 63, false).configs, [0, 0, 1 << 63]);
        });
    }
}
