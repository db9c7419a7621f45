//! The events that are spelled out and not just named: breakpoints, kprobes, uprobes and a PMU's own events.

use super::OptionError;

/// As in async-profiler. A counter that fires too often gets a longer one.
const PMU_INTERVAL: u64 = 1000;
/// So many arguments are passed in registers.
const MAX_ARGUMENT: u64 = 6;
const MAX_NAME_BYTES: usize = 1024;

/// What a breakpoint stops at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A read.
    Read,
    /// A write.
    Write,
    /// Either.
    ReadWrite,
    /// The execution of an instruction.
    Execute,
}

/// A place in the JVM's memory, or in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The symbol that it counts from, if any.
    pub symbol: Option<String>,
    /// The bytes from there, or else from 0.
    pub offset: u64,
}

impl Location {
    /// Whether it is an address in the upper half.
    pub fn is_in_kernel(&self) -> bool {
        self.symbol.is_none() && (self.offset as i64) < 0
    }
}

/// A hardware breakpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breakpoint {
    /// Where it is.
    pub location: Location,
    /// The bytes that are watched.
    pub length: u64,
    /// What it stops at.
    pub access: Access,
    /// The argument that each call weighs, from 1.
    pub argument: Option<u8>,
}

/// What a perf event's name spells out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PerfSpec {
    /// `mem:LOCATION[/LEN][:rwx]`, or a function's name.
    Breakpoint(Breakpoint),
    /// `uprobe:PATH+OFFSET` or `uprobe:PATH:FUNCTION`, and the same with `uretprobe`.
    Uprobe {
        /// The file, as the JVM sees it.
        path: String,
        /// The instruction in it.
        location: Location,
        /// Whether the function's returns are meant.
        is_return: bool,
    },
    /// `kprobe:FUNCTION[+OFFSET]` or `kretprobe:FUNCTION`.
    Kprobe {
        /// The instruction in the kernel.
        location: Location,
        /// Whether the function's returns are meant.
        is_return: bool,
    },
    /// `trace:ID`.
    TracepointId(u64),
    /// `rNNN`.
    Raw(u64),
    /// `PMU/TERM[=VALUE],.../`.
    Pmu {
        /// The folder in `/sys/bus/event_source/devices`.
        device: String,
        /// The terms. One without a value is an event's name, or a bit to set.
        terms: Vec<(String, Option<u64>)>,
    },
}

impl PerfSpec {
    /// The event that a name spells out. `None` if it has none of these forms, or is a function's name and no more.
    pub(super) fn parse(name: &str) -> Result<Option<PerfSpec>, OptionError> {
        const BREAKPOINT: &str = "mem:0x7f0012345678/8:w, mem:SYMBOL+16 or 'malloc{1}'";
        let (outcome, examples) = match name.split_once(':').filter(|(_, rest)| !rest.starts_with(':')) {
            Some(("mem", rest)) => (breakpoint(rest, Access::ReadWrite), BREAKPOINT),
            Some(("trace", id)) => (tracepoint_id(id), "trace:ID, with a number from tracefs"),
            Some((kind @ ("kprobe" | "kretprobe"), rest)) => {
                (kprobe(rest, kind == "kretprobe"), "kprobe:vfs_read+0x10 or kretprobe:vfs_read")
            }
            Some((kind @ ("uprobe" | "uretprobe"), rest)) => (
                uprobe(rest, kind == "uretprobe"),
                "uprobe:/lib/libz.so.1:inflate or uprobe:/lib/libz.so.1+0x9a30",
            ),
            _ if name.ends_with('/') => (pmu(name), "cpu/cache-misses/ or cpu/event=0xd2,umask=4/"),
            _ if raw_config(name).is_some() => return Ok(raw_config(name).map(PerfSpec::Raw)),
            _ if name.starts_with("0x") || Suffixes::of(name).rest != name || name.contains('{') => {
                (breakpoint(name, Access::Execute), BREAKPOINT)
            }
            _ => return Ok(None),
        };
        let outcome =
            outcome.and_then(|spec| match name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
                true => Err("it is too long, or has a control character"),
                false => Ok(Some(spec)),
            });
        outcome.map_err(|cause| {
            OptionError(format!("bad event '{}': {cause}; write it like {examples}", name.escape_debug()))
        })
    }

    /// The calls of a native function, if one can have this name.
    pub(super) fn function(name: &str) -> Option<PerfSpec> {
        let is_c = name.trim_end_matches('*').chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_cpp =
            name.contains("::") && !name.contains(['.', '#', '@']) && !name.contains(char::is_control);
        let begins_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        (begins_well && (is_c || is_cpp) && name.len() <= MAX_NAME_BYTES).then(|| {
            let location = Location { symbol: Some(name.to_owned()), offset: 0 };
            PerfSpec::Breakpoint(Breakpoint { location, length: 1, access: Access::Execute, argument: None })
        })
    }

    /// Its default interval, in events.
    pub(super) fn interval(&self) -> u64 {
        if matches!(self, PerfSpec::Raw(_) | PerfSpec::Pmu { .. }) { PMU_INTERVAL } else { 1 }
    }
}

/// A decimal number, or a hexadecimal one after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// The number in `rNNN`. `read` is one too, but nobody means it so.
pub fn raw_config(name: &str) -> Option<u64> {
    parse_number(&format!("0x{}", name.strip_prefix('r').filter(|_| name != "read")?))
}

/// Where a descriptor such as `cpu/event=1,umask=2/` ends, if a list's item begins with one.
pub(super) fn descriptor_end(item: &str) -> Option<usize> {
    let (device, rest) = item.split_once('/')?;
    let (terms, after) = rest.split_once('/')?;
    let is_closed = after.is_empty() || after.starts_with(',');
    (is_term(device.trim_start()) && is_closed).then_some(device.len() + terms.len() + 1)
}

/// `REST[+OFFSET][/LEN][:rwx][{N}]`. What does not look like a suffix may be part of a name, as in `operator+`.
struct Suffixes<'a> {
    rest: &'a str,
    offset: Option<u64>,
    length: Option<u64>,
    access: Option<&'a str>,
    argument: Option<u64>,
}

impl<'a> Suffixes<'a> {
    fn of(text: &'a str) -> Suffixes<'a> {
        let braced = text.strip_suffix('}').map(|text| split_number(text, '{'));
        let (rest, argument) = braced.filter(|(_, number)| number.is_some()).unwrap_or((text, None));
        let is_access = |(before, letters): &(&str, &str)| {
            !before.ends_with(':')
                && (1..=3).contains(&letters.len())
                && letters.chars().all(|c| "rwx".contains(c))
        };
        let (rest, access) =
            rest.rsplit_once(':').filter(is_access).map_or((rest, None), |(rest, it)| (rest, Some(it)));
        let (rest, length) = split_number(rest, '/');
        let (rest, offset) = split_number(rest, '+');
        Suffixes { rest, offset, length, access, argument }
    }
}

fn split_number(text: &str, separator: char) -> (&str, Option<u64>) {
    let split =
        text.rsplit_once(separator).and_then(|(rest, number)| Some((rest, Some(parse_number(number)?))));
    split.unwrap_or((text, None))
}

fn location(start: &str, offset: Option<u64>) -> Result<Location, &'static str> {
    let offset = offset.unwrap_or(0);
    if start.starts_with(|c: char| c.is_ascii_digit()) {
        let address = parse_number(start).and_then(|address| address.checked_add(offset));
        return Ok(Location { symbol: None, offset: address.ok_or("the address is no number of 64 bits")? });
    }
    let has_stray_suffix =
        start.replace("::", "").contains([':', '/', '+', '{']) && !start.contains("operator");
    match start {
        "" | "*" => Err("it names no address or symbol"),
        _ if has_stray_suffix => {
            Err("what follows the symbol is not +OFFSET, /LEN, :rwx and {N}, in that order")
        }
        _ => Ok(Location { symbol: Some(start.to_owned()), offset }),
    }
}

fn breakpoint(text: &str, usual: Access) -> Result<PerfSpec, &'static str> {
    let Suffixes { rest, offset, length, access, argument } = Suffixes::of(text);
    let access = match access {
        None => usual,
        Some("r") => Access::Read,
        Some("w") => Access::Write,
        Some("rw" | "wr") => Access::ReadWrite,
        Some("x") => Access::Execute,
        Some(_) => return Err("the access is r, w, rw or x"),
    };
    let length = Some(length.unwrap_or(1)).filter(|length| [1, 2, 4, 8].contains(length));
    let length = length.ok_or("the length is 1, 2, 4 or 8")?;
    if argument.is_some_and(|number| access != Access::Execute || !(1..=MAX_ARGUMENT).contains(&number)) {
        return Err("{N} is an argument of a function, from 1 to 6");
    }
    let argument = argument.map(|number| number as u8);
    Ok(PerfSpec::Breakpoint(Breakpoint { location: location(rest, offset)?, length, access, argument }))
}

fn tracepoint_id(text: &str) -> Result<PerfSpec, &'static str> {
    parse_number(text).filter(|&id| id > 0).map(PerfSpec::TracepointId).ok_or("the id is no number above 0")
}

fn kprobe(text: &str, is_return: bool) -> Result<PerfSpec, &'static str> {
    let (start, offset) = split_number(text, '+');
    if is_return && offset.is_some_and(|offset| offset > 0) {
        return Err("a return has no offset");
    }
    Ok(PerfSpec::Kprobe { location: location(start, offset)?, is_return })
}

fn uprobe(text: &str, is_return: bool) -> Result<PerfSpec, &'static str> {
    let (rest, offset) = split_number(text, '+');
    // A folder may have a colon in its name, and a file a plus, as libstdc++ has.
    let file = rest.rfind('/').unwrap_or(0);
    let is_name = |&at: &usize| rest[at + 1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let plus = || rest.rfind('+').filter(|at| offset.is_none() && *at > file).filter(is_name);
    let (path, location) = match rest[file..].find(':').map(|at| file + at).or_else(plus) {
        Some(at) => (&rest[..at], location(&rest[at + 1..], offset)?),
        None => (rest, Location { symbol: None, offset: offset.ok_or("it names no function or offset")? }),
    };
    if !path.starts_with('/') {
        return Err("the path must be absolute, as the JVM sees it");
    }
    Ok(PerfSpec::Uprobe { path: path.to_owned(), location, is_return })
}

/// Such a word is safe to put into a path.
fn is_term(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn pmu(name: &str) -> Result<PerfSpec, &'static str> {
    let (device, terms) = name[..name.len() - 1].split_once('/').ok_or("it needs two slashes")?;
    match device {
        "breakpoint" | "kprobe" | "uprobe" => Err("that PMU's events are mem:, kprobe: and uprobe:"),
        _ if !is_term(device) => Err("no PMU has such a name"),
        _ => Ok(PerfSpec::Pmu { device: device.to_owned(), terms: parse_terms(terms)? }),
    }
}

/// Reads `TERM[=VALUE],...`, as a descriptor and sysfs have it. async-profiler's commands have `:` for the comma.
pub fn parse_terms(text: &str) -> Result<Vec<(String, Option<u64>)>, &'static str> {
    let term = |text: &str| {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let value = value.map(|it| parse_number(it).ok_or("a term's value is no number")).transpose()?;
        if is_term(name) { Ok((name.to_owned(), value)) } else { Err("a term has no name") }
    };
    text.split([',', ':']).map(str::trim).map(term).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(name: &str) -> PerfSpec {
        PerfSpec::parse(name).unwrap().or_else(|| PerfSpec::function(name)).unwrap()
    }

    fn at(symbol: &str, offset: u64) -> Location {
        Location { symbol: Some(symbol.to_owned()).filter(|it| !it.is_empty()), offset }
    }

    #[test]
    fn a_breakpoint_has_a_place_a_length_an_access_and_an_argument() {
        use Access::{Execute, Read, ReadWrite, Write};
        for (name, location, length, access, argument) in [
            ("mem:0x1000", at("", 0x1000), 1, ReadWrite, None),
            ("mem:0x1000+8/8:w", at("", 0x1008), 8, Write, None),
            ("mem:Universe::_heap+0x10/4:r", at("Universe::_heap", 16), 4, Read, None),
            ("mem:runtime.mallocgc:x{2}", at("runtime.mallocgc", 0), 1, Execute, Some(2)),
            ("malloc{1}", at("malloc", 0), 1, Execute, Some(1)),
            ("read", at("read", 0), 1, Execute, None),
            ("0x7f00", at("", 0x7f00), 1, Execute, None),
            ("Point::x", at("Point::x", 0), 1, Execute, None),
            ("mem::swap*", at("mem::swap*", 0), 1, Execute, None),
            ("Big::operator++4", at("Big::operator+", 4), 1, Execute, None),
        ] {
            assert_eq!(
                parse(name),
                PerfSpec::Breakpoint(Breakpoint { location, length, access, argument }),
                "{name}"
            );
        }
    }

    #[test]
    fn probes_and_descriptors_are_taken_apart() {
        let uprobe =
            |path: &str, location, is_return| PerfSpec::Uprobe { path: path.into(), location, is_return };
        let terms =
            vec![("event".to_owned(), Some(0xd2)), ("umask".to_owned(), Some(4)), ("inv".to_owned(), None)];
        let pmu = PerfSpec::Pmu { device: "cpu".into(), terms };
        for (name, expected) in [
            ("uprobe:/a:b/libstdc++.so+0x10", uprobe("/a:b/libstdc++.so", at("", 16), false)),
            (
                "uprobe:/lib/libstdc++.so:std::terminate+4",
                uprobe("/lib/libstdc++.so", at("std::terminate", 4), false),
            ),
            ("uretprobe:/lib/libc.so.6+malloc", uprobe("/lib/libc.so.6", at("malloc", 0), true)),
            ("uprobe:/bin/a:0x20", uprobe("/bin/a", at("", 32), false)),
            ("kprobe:vfs_read+16", PerfSpec::Kprobe { location: at("vfs_read", 16), is_return: false }),
            ("kretprobe:vfs_read", PerfSpec::Kprobe { location: at("vfs_read", 0), is_return: true }),
            ("trace:316", PerfSpec::TracepointId(316)),
            ("r4d2", PerfSpec::Raw(0x4d2)),
            ("cpu/event=0xd2,umask=4,inv/", pmu.clone()),
            ("cpu/event=0xd2:umask=4:inv/", pmu),
        ] {
            assert_eq!(parse(name), expected, "{name}");
        }
    }

    #[test]
    fn a_bad_one_is_explained() {
        for (name, cause) in [
            ("mem:", "no address"),
            ("mem:0xzz", "no number"),
            ("mem:a/3", "the length"),
            ("mem:a:rwx", "the access"),
            ("mem:a:w/8", "in that order"),
            ("mem:a:w{1}", "of a function"),
            ("malloc{7}", "from 1 to 6"),
            ("malloc{a}", "in that order"),
            ("trace:sched", "the id"),
            ("kretprobe:f+4", "no offset"),
            ("uprobe:/lib/libstdc++.so", "no function or offset"),
            ("uprobe:libc.so+0x10", "absolute"),
            ("cpu/", "two slashes"),
            ("cpu//", "no name"),
            ("cpu/../", "no name"),
            ("cpu/event=x/", "no number"),
            ("uprobe/config1=1/", "uprobe:"),
            ("kprobe:a\0b", "control"),
        ] {
            let error = PerfSpec::parse(name).unwrap_err().0;
            assert!(error.contains(cause), "{name}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_is_an_event_or_refused_by_name(name in "(mem:|uprobe:/|kprobe:|trace:|r|)[aé0x1w:/+{}=,*]{0,12}") {
            prop_assert!(descriptor_end(&name).is_none_or(|end| name[end..].starts_with('/')));
            if let Err(error) = PerfSpec::parse(&name) {
                prop_assert!(error.0.contains(&name));
            }
        }
    }
}
