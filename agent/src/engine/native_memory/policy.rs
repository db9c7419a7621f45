//! Says which imports of which libraries get a hook, so that each byte is seen once.

use std::ffi::CString;
use std::ops::Range;
use std::sync::OnceLock;

use jprof_sampler::native_memory::hooks;

use crate::imports::{self, HookSet, Import, Interception, Object};
use crate::libraries;

/// The path of the library whose `malloc` the process uses.
static ALLOCATOR: OnceLock<Option<CString>> = OnceLock::new();
static WITH_FREES: HookSet = HookSet { hooks: hooks::ALL, essential: hooks::FREEING, wanted };
static WITHOUT_FREES: HookSet = HookSet { hooks: hooks::ALLOCATING, essential: &[], wanted };

/// Puts the hooks in, until the result is dropped.
pub fn intercept(follows_frees: bool) -> Result<Interception, String> {
    ALLOCATOR.get_or_init(|| {
        // SAFETY: the name is a C string.
        libraries::name_at(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) }.addr())
    });
    imports::intercept(if follows_frees { &WITH_FREES } else { &WITHOUT_FREES })
}

/// The code of `calloc`. musl's calls `malloc` through the same import as `fopen` and the rest of musl do.
pub fn code_of_calloc() -> Range<usize> {
    const STEP: usize = 16;
    const LONGEST: usize = 1024;
    // SAFETY: the name is a C string.
    let start = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"calloc".as_ptr()) };
    let is_inside = |&offset: &usize| {
        // SAFETY: `dladdr` fills the plain struct, and does not read at the address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(start.wrapping_byte_add(offset), &mut info) != 0 && info.dli_saddr == start
        }
    };
    start.addr()..start.addr() + (0..LONGEST).step_by(STEP).take_while(is_inside).last().unwrap_or(0)
}

/// Whether it has taken the place of the C library's allocator, as jemalloc and tcmalloc do.
fn replaces_malloc(object: &Object) -> bool {
    let path = ALLOCATOR.get().and_then(Option::as_ref).map_or(&[][..], |path| path.to_bytes());
    path.rsplit(|&byte| byte == b'/').next() == Some(object.file_name())
        && !object.is_libc()
        && object.defines("malloc")
}

fn wanted(&Import { hook, importer, target }: &Import) -> bool {
    // Its mappings are the arenas that its blocks come from, and its calls of `malloc` serve another that has a hook.
    if replaces_malloc(importer) {
        return false;
    }
    match hook.name {
        // HotSpot maps its heap, metaspace and code cache, which it sizes and accounts for by itself.
        "mmap" | "mmap64" | "munmap" | "mremap" => !importer.is_libjvm(),
        // A library with an allocator of its own is seen by its mappings.
        _ if target == Some(importer) && !importer.is_libc() => false,
        // Any other definition calls `malloc`, `realloc` or `free` through an import that has a hook.
        name if name.starts_with("_Z") || name == "reallocarray" => target.is_some_and(replaces_malloc),
        // A jemalloc that serves only one library is seen by its mappings too.
        name if name.ends_with("allocx") => target.is_some_and(replaces_malloc),
        // musl calls these only from `posix_memalign` and the like, which have hooks.
        "aligned_alloc" | "memalign" => !importer.is_musl(),
        _ => true,
    }
}
