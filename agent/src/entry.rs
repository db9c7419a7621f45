//! The functions that the JVM calls at load, at attach, at start-up and at exit, those that `jprof run`'s preloaded
//! library calls, and those by which a Java API finds the agent.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use jprof_profile::options::{Options, Setting};
use jprof_profile::wire::{self, Ending};

use crate::asprof::{self, Caller, dialect};
use crate::console::{self, complain};
use crate::control::agent_options::check;
use crate::control::{self, executors, exit, files, losses};
use crate::jvm::events::{Callbacks, Event};
use crate::jvm::preloaded::{Readiness, Starting};
use crate::jvm::{Class, Jni, Jvm, LoadStatus, NATIVE_INTERFACE, VmHandle, api_classes, debug_info};
use crate::sync::lock;
use crate::{api, failure, instrument};

/// How long an attach waits for a JVM that is starting. The launcher waits longer.
const START_WAIT: Duration = Duration::from_secs(10);

/// The options of each `-agentpath` that names this library, until the JVM is ready for them.
static AT_START: Mutex<Vec<(Vec<Setting>, Options)>> = Mutex::new(Vec::new());
/// Whether every class of jprof's Java API will find the agent: it is among the JVM's agents, or watches for them.
static IS_FOUND: AtomicBool = AtomicBool::new(false);

/// The entry point of `-agentpath`.
///
/// # Safety
/// Only the JVM calls this.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnLoad(
    vm: VmHandle,
    options: *const c_char,
    _: *mut c_void,
) -> LoadStatus {
    failure::catch(|| {
        // SAFETY: the JVM passes a C string or null.
        let (jvm, text) = (set_up(vm), unsafe { text_of(options) });
        let options = keep_for_start(&text).unwrap_or_else(|mistake| refuse_to_start(&mistake));
        let Ok(jvm) = jvm.map_err(losses::tell) else { return };
        debug_info::make_exact(jvm, true);
        options.iter().for_each(files::prepare_ahead);
        // Any recording may hook the executors for the Java API.
        instrument::announce(jvm);
        IS_FOUND.store(true, Relaxed);
    });
    LoadStatus::Loaded
}

/// Checks the options of `-agentpath`, and keeps them until the JVM is ready.
fn keep_for_start(text: &str) -> Result<Option<Options>, String> {
    if dialect::is_async_profilers() {
        return asprof::agent_options::keep(text);
    }
    let settings = Setting::split(text);
    let options = check(&settings)?;
    console::direct(&options.log);
    lock(&AT_START).push((settings, options.clone()));
    Ok(Some(options))
}

/// The entry point of `System.load`.
#[unsafe(no_mangle)]
pub extern "C" fn JNI_OnLoad(vm: VmHandle, _: *mut c_void) -> i32 {
    failure::catch(|| {
        let jvm = set_up(vm).map_err(|message| complain(&message)).ok()?;
        // A client such as JMH loads the library before the code that it measures is compiled.
        asprof::natives::bind(jvm, jvm.jni()?).then(|| debug_info::make_exact(jvm, false))
    });
    NATIVE_INTERFACE
}

/// The entry point of the attach command `load`.
///
/// # Safety
/// Only the JVM calls this.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnAttach(
    vm: VmHandle,
    options: *const c_char,
    _: *mut c_void,
) -> LoadStatus {
    // SAFETY: the JVM passes a C string or null.
    failure::catch(|| attach(vm, &unsafe { text_of(options) })).unwrap_or(LoadStatus::Failed)
}

/// The first entry point of `jprof run`: has all code compiled with exact debug information. It is too early for JVMTI,
/// and for anything else.
#[unsafe(no_mangle)]
pub extern "C" fn jprof_prepare_v1(jni: Jni) {
    failure::catch(|| run_socket().and_then(|_| Starting::of(jni)).map(|jvm| jvm.make_debug_info_exact()));
}

/// The second: calls the launcher, and returns once sampling has begun. Gives false if it is too early, and should be
/// called again.
///
/// # Safety
/// `class` is the name of the class that the JVM looks for, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jprof_start_v1(jni: Jni, class: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let class = (!class.is_null()).then(|| unsafe { CStr::from_ptr(class) });
    let start = || {
        let socket = run_socket()?;
        match Starting::of(jni)?.readiness(class) {
            Readiness::Ready(vm) => {
                executors::note_run();
                attach(vm, &format!("connect={socket}"));
            }
            Readiness::NotYet => return Some(false),
            Readiness::Never => {}
        }
        Some(true)
    };
    failure::catch(start).flatten().unwrap_or(true)
}

/// `jprof.Agent.bind`, which the JVM looks for among its agents, and among the libraries that the API has loaded.
#[unsafe(no_mangle)]
pub extern "C" fn Java_jprof_Agent_bind(jni: Jni, class: Class) {
    failure::catch(|| {
        let jvm = set_up(VmHandle::of(jni)?).map_err(|message| complain(&message)).ok()?;
        // The JVM does not list a library that the API has loaded, so other class loaders would not find it.
        if !IS_FOUND.swap(true, Relaxed) {
            api_classes::watch_for_good(jvm, jni);
        }
        api_classes::bind(jvm, jni, &class);
        Some(())
    });
}

/// The socket of `jprof run`. A JVM may start after the one whose environment it inherited has ended.
fn run_socket() -> Option<String> {
    let socket = std::env::var("JPROF_RUN_SOCKET").ok();
    socket.filter(|socket| socket.starts_with('@') || std::fs::exists(socket).unwrap_or(false))
}

/// # Safety
/// `options` is a C string or null.
unsafe fn text_of(options: *const c_char) -> String {
    if options.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(options) }.to_string_lossy().into_owned()
}

fn attach(vm: VmHandle, options: &str) -> LoadStatus {
    let attach = || {
        let jvm = set_up_when_live(vm)?;
        let jni = jvm.jni().ok_or("the attach thread has no JNI environment")?;
        IS_FOUND.store(true, Relaxed);
        if let Some(socket) = wire::socket_of_attach_argument(options) {
            return control::connect(jvm, jni, socket.as_ref()).map(|_| LoadStatus::Loaded);
        }
        if dialect::is_async_profilers() {
            return Ok(asprof::agent_options::attach(Caller { jvm, jni, is_start_up: false }, options));
        }
        let settings = Setting::split(options);
        begin(jvm, jni, check(&settings)?, settings, false).map(|()| LoadStatus::Loaded)
    };
    attach().inspect_err(|message| complain(message)).unwrap_or(LoadStatus::Failed)
}

/// Some JDKs serve an attach while they are still starting, and give no JVMTI environment until they are up.
fn set_up_when_live(vm: VmHandle) -> Result<&'static Jvm, String> {
    let began = Instant::now();
    loop {
        match set_up(vm) {
            Err(_) if began.elapsed() < START_WAIT => std::thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

fn set_up(vm: VmHandle) -> Result<&'static Jvm, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| std::panic::set_hook(Box::new(failure::on_panic)));
    let jvm = Jvm::adopt(vm)?;
    exit::watch();
    api_classes::offer::<api::Natives>();
    asprof::spans::offer();
    jvm.jvmti.set_callbacks::<Lifecycle>()?;
    jvm.jvmti.set_events(&[Event::VmInit, Event::VmDeath], true)?;
    Ok(jvm)
}

/// Does what agent options ask for, and returns once sampling has begun.
fn begin(
    jvm: &'static Jvm,
    jni: Jni,
    options: Options,
    settings: Vec<Setting>,
    is_start_up: bool,
) -> Result<(), String> {
    match options.connect {
        // A JVM may outlive the `jprof run` whose environment it inherited. It then runs unprofiled.
        Some(socket) => {
            let _ = control::connect(jvm, jni, &socket).map(control::Answer::wait);
            Ok(())
        }
        None if options.start => control::start(jvm, jni, settings, is_start_up),
        None => Ok(()),
    }
}

/// For a mistake in the options, and nothing else. Returning an error would make the JVM print its own message to standard output.
fn refuse_to_start(message: &str) -> ! {
    complain(message);
    // SAFETY: no application code has run, so there is nothing to flush.
    unsafe { libc::_exit(1) }
}

/// The callbacks for the JVM's start and exit.
struct Lifecycle;

impl Callbacks for Lifecycle {
    fn vm_init(jni: Jni) {
        let Some(jvm) = Jvm::get() else { return };
        let requests = std::mem::take(&mut *lock(&AT_START));
        for (settings, options) in requests {
            failure::catch(|| begin(jvm, jni, options, settings, true).unwrap_or_else(losses::tell));
        }
        failure::catch(|| asprof::agent_options::run_kept(Caller { jvm, jni, is_start_up: true }));
    }

    fn vm_death(jni: Jni) {
        // The JDK shuts down for a signal on a thread that it names after the signal.
        let name = failure::catch(|| Jvm::get()?.jvmti.current_thread_name(jni)).flatten();
        let by_signal = name.is_some_and(|name| name.starts_with("SIG") && name.ends_with(" handler"));
        exit::finish(if by_signal { Ending::JvmKilled } else { Ending::JvmExited });
    }
}
