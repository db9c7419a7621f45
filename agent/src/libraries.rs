//! The ELF objects that the dynamic loader has loaded.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use jprof_profile::wire::LibraryRecord;
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory};

const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
const NT_GNU_BUILD_ID: u32 = 3;
const LONGEST_BUILD_ID: u32 = 64;

/// One loaded object.
pub struct Library {
    /// From its first executable byte to its last.
    pub code: Range<u64>,
    /// What the loader added to its virtual addresses.
    pub bias: u64,
    /// Its `.eh_frame_hdr`.
    pub unwind_index: Option<Address>,
    /// Where its build id is.
    pub build_id_at: Option<Address>,
    /// How the launcher finds its symbols.
    pub record: LibraryRecord,
}

/// The loaded objects, by address.
#[derive(Default)]
pub struct Libraries {
    /// The loader's counts of loads and unloads when the list was made.
    version: (u64, u64),
    sorted: Vec<Library>,
}

/// What is copied while the loader's lock is held. An allocation there can deadlock with tcmalloc.
#[derive(Clone)]
struct Copied {
    bias: u64,
    name: Range<usize>,
    headers: Range<usize>,
}

struct Copies {
    objects: Vec<Copied>,
    names: Vec<u8>,
    headers: Vec<libc::Elf64_Phdr>,
}

fn each_object<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) -> bool {
    unsafe extern "C" fn call<F: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and the closure that it was given.
        unsafe { c_int::from(!(*visit.cast::<F>())(&*info)) }
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) == 0 }
}

fn append<T: Copy>(to: &mut Vec<T>, items: &[T]) -> Option<Range<usize>> {
    (to.capacity() - to.len() >= items.len()).then(|| {
        to.extend_from_slice(items);
        to.len() - items.len()..to.len()
    })
}

/// # Safety
/// The entry is one that the loader has passed to a callback, which is still running.
unsafe fn name_of(info: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader keeps the name valid during the callback.
    if info.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(info.dlpi_name) } }
}

impl Copies {
    fn take() -> Copies {
        let mut room = 128;
        loop {
            let mut copies = Copies {
                objects: Vec::with_capacity(room),
                names: Vec::with_capacity(room * 128),
                headers: Vec::with_capacity(room * 16),
            };
            if each_object(|info| copies.objects.len() < room && copies.add(info).is_some()) {
                return copies;
            }
            room *= 4;
        }
    }

    fn add(&mut self, info: &libc::dl_phdr_info) -> Option<()> {
        // SAFETY: the loader keeps the name and the headers valid during the callback.
        let (name, headers) =
            unsafe { (name_of(info), std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into())) };
        let (name, headers) =
            (append(&mut self.names, name.to_bytes())?, append(&mut self.headers, headers)?);
        self.objects.push(Copied { bias: info.dlpi_addr, name, headers });
        Some(())
    }
}

/// The loader's counts of loads and unloads.
pub fn version() -> (u64, u64) {
    let mut version = (0, 0);
    each_object(|info| {
        version = (info.dlpi_adds, info.dlpi_subs);
        false
    });
    version
}

/// What `describe` makes of each object's bias, name and program headers, in the order of loading. By then the object
/// may have been unloaded.
pub fn describe_each<T>(mut describe: impl FnMut(u64, &[u8], &[libc::Elf64_Phdr]) -> Option<T>) -> Vec<T> {
    let Copies { objects, names, headers } = Copies::take();
    let describe = |object: Copied| describe(object.bias, &names[object.name], &headers[object.headers]);
    objects.into_iter().filter_map(describe).collect()
}

/// Runs `work`, which must not allocate, if this object is loaded. glibc unmaps none meanwhile, and musl never does.
pub fn while_loaded<T>(bias: u64, name: &CStr, mut work: impl FnMut() -> T) -> Option<T> {
    let mut result = None;
    each_object(|info| {
        // SAFETY: this is the callback.
        if info.dlpi_addr == bias && unsafe { name_of(info) } == name {
            result = Some(work());
        }
        result.is_none()
    });
    result
}

/// The names by which `dlopen` knows the loaded libraries.
pub fn loaded_names() -> Vec<Vec<u8>> {
    let copies = Copies::take();
    copies
        .objects
        .iter()
        .map(|object| copies.names[object.name.clone()].to_vec())
        .filter(|name| !name.is_empty())
        .collect()
}

/// The loader's name for the object that has an address.
pub fn name_at(address: usize) -> Option<CString> {
    // SAFETY: `dladdr` fills the plain struct, whose name is a C string on success.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

impl Libraries {
    /// Reads the list again if anything was loaded or unloaded, and says whether it did.
    pub fn refresh(&mut self, memory: SafeMemory) -> bool {
        let version = version();
        if version == self.version && !self.sorted.is_empty() {
            return false;
        }
        let sorted = describe_each(|bias, name, headers| Library::new(memory, bias, name, headers));
        *self = Libraries { version, sorted };
        self.sorted.sort_by_key(|library| library.code.start);
        true
    }

    /// Every library, by address.
    pub fn all(&self) -> &[Library] {
        &self.sorted
    }

    /// The library whose code holds this address.
    pub fn at(&self, address: Address) -> Option<&Library> {
        let after = self.sorted.partition_point(|library| library.code.start <= address.0);
        self.sorted[..after].last().filter(|library| library.code.contains(&address.0))
    }
}

impl Library {
    /// The object may be unloaded by now, so its memory is read with care.
    fn new(memory: SafeMemory, bias: u64, name: &[u8], headers: &[libc::Elf64_Phdr]) -> Option<Library> {
        let of_type = |wanted: u32| headers.iter().filter(move |header| header.p_type == wanted);
        let span = |header: &libc::Elf64_Phdr| {
            bias.wrapping_add(header.p_vaddr)..bias.wrapping_add(header.p_vaddr).wrapping_add(header.p_memsz)
        };
        let code = of_type(libc::PT_LOAD).filter(|header| header.p_flags & libc::PF_X != 0).map(span);
        let code = code.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))?;
        let start = span(of_type(libc::PT_LOAD).next()?).start & !(crate::arch::page_size() as u64 - 1);
        let (build_id_at, build_id) =
            of_type(libc::PT_NOTE).find_map(|header| build_id(memory, span(header))).unzip();
        let build_id = build_id.unwrap_or_default();
        // SAFETY: reads the process's auxiliary vector.
        let is_vdso = start == unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let (path, image) = match is_vdso {
            true => (b"[vdso]".to_vec(), vdso_image(memory, Address(start)).unwrap_or_default()),
            false => (absolute_path(name), Vec::new()),
        };
        let unwind_index = of_type(PT_GNU_EH_FRAME).next().map(|header| Address(span(header).start));
        Some(Library {
            code,
            bias,
            unwind_index,
            build_id_at,
            record: LibraryRecord { path, build_id, start, image },
        })
    }
}

fn bytes(memory: SafeMemory, start: Address, length: u64) -> Option<Vec<u8>> {
    (0..length).map(|offset| memory.u8(start.plus(offset))).collect()
}

fn build_id(memory: SafeMemory, notes: Range<u64>) -> Option<(Address, Vec<u8>)> {
    const HEADER: u64 = 12;
    let mut note = Address(notes.start);
    while note.plus(HEADER).0 <= notes.end {
        let (name_size, size) = (memory.u32(note)?, memory.u32(note.plus(4))?);
        let body = note.plus(HEADER + u64::from(name_size).next_multiple_of(4));
        let is_gnu = name_size == 4 && memory.u32(note.plus(HEADER))? == u32::from_le_bytes(*b"GNU\0");
        if is_gnu && memory.u32(note.plus(8))? == NT_GNU_BUILD_ID && size <= LONGEST_BUILD_ID {
            return Some((body, bytes(memory, body, size.into())?));
        }
        note = body.plus(u64::from(size).next_multiple_of(4));
    }
    None
}

/// The kernel maps the whole file, which ends with its section headers.
fn vdso_image(memory: SafeMemory, start: Address) -> Option<Vec<u8>> {
    use std::mem::offset_of;
    let field = |offset: usize| start.plus(offset as u64);
    let sections = memory.u64(field(offset_of!(libc::Elf64_Ehdr, e_shoff)))?;
    let count = memory.u16(field(offset_of!(libc::Elf64_Ehdr, e_shnum)))?;
    bytes(memory, start, sections + u64::from(count) * size_of::<libc::Elf64_Shdr>() as u64)
}

/// The loader's name is empty for the executable, and otherwise as it was given to `dlopen`.
fn absolute_path(name: &[u8]) -> Vec<u8> {
    let name = OsStr::from_bytes(name);
    let path = if name.is_empty() { std::fs::read_link("/proc/self/exe") } else { std::path::absolute(name) };
    path.map_or_else(|_| name.to_owned(), |path| path.into_os_string()).into_vec()
}
