//! One agent file for every C library.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};

use super::container::Container;
use super::{assert_spinning, begin, interrupt};
use crate::harness::{
    Collapsed, Jdk, Run, agent_library, jprof, repository, scratch, skip, tool, user_cache, wait_until,
};

/// Each is in musl and in glibc 2.17, where its oldest version behaves as the current one does.
///
/// An import without a version binds to the oldest. So `realpath`, `timer_*`, `pthread_cond_*`,
/// `sched_getaffinity` and `posix_spawn` must stay out: use a system call, or agent/src/portability.rs.
const IMPORTS: &str = "__cxa_atexit __errno_location __tls_get_addr __xpg_strerror_r _exit abort bcmp calloc clock_gettime \
    clock_nanosleep close closedir dirfd dl_iterate_phdr dladdr dlclose dlerror dlopen dlsym fchmod fchown fcntl \
    fdatasync free fsync ftruncate64 getauxval getcwd getenv getpid getrusage getsockopt ioctl isatty lseek64 \
    madvise malloc malloc_usable_size memchr memcmp memcpy memmove memrchr memset mmap64 mprotect munmap nanosleep open64 opendir \
    pause poll posix_memalign pread64 pthread_attr_destroy pthread_attr_getguardsize pthread_attr_getstack \
    pthread_attr_init pthread_attr_setstacksize pthread_create pthread_detach pthread_getattr_np \
    pthread_getcpuclockid \
    pthread_getspecific pthread_join pthread_key_create pthread_key_delete pthread_self pthread_setname_np \
    pthread_setspecific pwrite64 read readdir64 readlink realloc rename sched_yield sigaction sigaltstack \
    sigismember strlen syscall sysconf unlink write writev pthread_sigmask sigaddset sigemptyset \
    ceil exp expm1 floor log log1p log10 log2 pow rint round trunc";

#[test]
fn the_agent_imports_only_what_every_libc_has_and_exports_only_its_entry_points() {
    let bytes = fs::read(agent_library()).unwrap();
    let agent = object::File::parse(&bytes[..]).unwrap();
    let names = |is_wanted: &dyn Fn(&object::Symbol) -> bool| -> Vec<&str> {
        agent.dynamic_symbols().filter(is_wanted).map(|symbol| symbol.name().unwrap()).collect()
    };
    let mut unlisted = names(&|symbol| symbol.is_undefined() && !symbol.is_weak());
    unlisted.retain(|name| !IMPORTS.split(' ').any(|listed| listed == *name));
    assert_eq!(unlisted, [""; 0]);
    assert!(agent.section_by_name(".gnu.version_r").is_none(), "an import has a version");
    let exports = names(&|symbol| symbol.is_definition());
    assert!(exports.contains(&"Agent_OnAttach"));
    let is_own = |name: &&str| name.starts_with("Agent_") || name.starts_with("jprof_");
    let is_for_java = |name: &str| name == "JNI_OnLoad" || name.starts_with("Java_one_profiler_");
    let others = exports.into_iter().filter(|name| !is_own(name) && !is_for_java(name));
    assert_eq!(Vec::from_iter(others), ["Java_jprof_Agent_bind"]);
}

#[test]
fn the_agent_loads_and_runs_on_musl() {
    let Some(compiler) = tool("musl-gcc") else { return };
    let directory = scratch();
    let loader = directory.path().join("load_agent");
    Command::new(compiler)
        .arg(repository().join("jvm-tests/native/load_agent.c"))
        .arg("-o")
        .arg(&loader)
        .run()
        .success();
    let output = Command::new(loader).arg(agent_library()).run().success();
    assert!(output.stdout == "RETURNED -1\n" && output.stderr.starts_with("jprof: "), "{output}");
}

#[test]
fn a_jvm_on_glibc_2_17_is_recorded_and_writes_its_own_file() {
    let old = user_cache().join("glibc217/x86_64-conda-linux-gnu/sysroot/lib64");
    let Some(jdk) = Jdk::find(8) else { return };
    if !old.exists() {
        return skip("glibc 2.17 is missing; run scripts/test").unwrap_or(());
    }
    // conda's JDK takes its C++ runtime from its prefix. Nothing else can run once the loader is replaced.
    let runtime = user_cache().join("jdk8/lib");
    let setup = format!(
        "mount --bind '/old{}' /data; mount --bind '/old{}' /mnt || true",
        old.display(),
        runtime.display()
    );
    let wrapper = r#"sh -c 'mount --bind /data/ld-2.17.so /lib64/ld-linux-x86-64.so.2
        LD_LIBRARY_PATH=/data:/mnt exec "$@"' sh"#;
    let Some(container) = Container::start(jdk, "", &setup, wrapper) else { return };
    assert!(fs::read_to_string(format!("/proc/{}/maps", container.pid)).unwrap().contains("libc-2.17.so"));
    let output = interrupt(begin(&mut jprof("-e cpu,wall,nativelock -o text"), &container.pid)).success();
    assert!(output.stdout.contains("Obedient") && !output.stdout.contains("may be missing"), "{output}");
    jprof("start -d 1h -i 2ms -f /tmp/out.collapsed").arg(&container.pid).run().success();
    wait_until("there are samples", || super::samples(&container.pid) >= 50);
    jprof("stop").arg(&container.pid).run().success();
    assert_spinning(&Collapsed::read(container.path("/tmp/out.collapsed")));
}
