//! The functions that the JVM calls: at load, at attach, at start-up and at exit.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use jprof_profile::options::{Options, Setting};
use jprof_profile::wire::{self, Ending};
use jvmti_bindings::sys::jni::{JNI_ERR, JNI_OK, JNIEnv, JavaVM, jthread};
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_VM_DEATH, JVMTI_EVENT_VM_INIT, jvmtiEnv};

use crate::console::complain;
use crate::control::{self, exit, files, losses};
use crate::failure;
use crate::jvm::jni::Jni;
use crate::jvm::{Jvm, debug_info};
use crate::sync::lock;

/// How long an attach waits for a JVM that is starting. The launcher waits longer.
const START_WAIT: Duration = Duration::from_secs(10);

/// The options of each `-agentpath` that names this library, until the JVM is ready for them.
static AT_START: Mutex<Vec<(Vec<Setting>, Options)>> = Mutex::new(Vec::new());

/// The entry point of `-agentpath`.
///
/// # Safety
/// Only the JVM calls this.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnLoad(vm: *mut JavaVM, options: *const c_char, _: *mut c_void) -> i32 {
    failure::catch(|| {
        // SAFETY: the JVM passes itself, and a C string or null.
        let (jvm, settings) = unsafe { (set_up(vm), Setting::split(&text_of(options))) };
        let options = check(&settings).unwrap_or_else(|mistake| refuse_to_start(&mistake));
        let Ok(jvm) = jvm.map_err(losses::tell) else { return };
        debug_info::make_exact(jvm, true);
        files::prepare_ahead(&options);
        lock(&AT_START).push((settings, options));
    });
    JNI_OK
}

/// The entry point of the attach command `load`.
///
/// # Safety
/// Only the JVM calls this.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn Agent_OnAttach(vm: *mut JavaVM, options: *const c_char, _: *mut c_void) -> i32 {
    let attach = || {
        // SAFETY: the JVM passes itself, and a C string or null.
        let (jvm, text) = unsafe { (set_up_when_live(vm)?, text_of(options)) };
        let jni = jvm.jni().ok_or("the attach thread has no JNI environment")?;
        if let Some(socket) = wire::socket_of_attach_argument(&text) {
            return control::connect(jvm, jni, socket.as_ref()).map(drop);
        }
        let settings = Setting::split(&text);
        begin(jvm, jni, check(&settings)?, settings, false)
    };
    let outcome = failure::catch(|| attach().inspect_err(|message| complain(message)));
    if outcome == Some(Ok(())) { JNI_OK } else { JNI_ERR }
}

unsafe fn text_of(options: *const c_char) -> String {
    if options.is_null() {
        return String::new();
    }
    // SAFETY: the caller passes a C string.
    unsafe { CStr::from_ptr(options) }.to_string_lossy().into_owned()
}

/// Some JDKs serve an attach while they are still starting, and give no JVMTI environment until they are up.
unsafe fn set_up_when_live(vm: *mut JavaVM) -> Result<&'static Jvm, String> {
    let began = Instant::now();
    loop {
        // SAFETY: the caller passes the JVM's own pointer.
        match unsafe { set_up(vm) } {
            Err(_) if began.elapsed() < START_WAIT => std::thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

unsafe fn set_up(vm: *mut JavaVM) -> Result<&'static Jvm, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| std::panic::set_hook(Box::new(failure::on_panic)));
    // SAFETY: the caller passes the JVM's own pointer.
    let jvm = unsafe { Jvm::adopt(vm) }?;
    exit::watch();
    jvm.jvmti.set_callbacks(|callbacks| {
        callbacks.VMInit = Some(on_vm_init);
        callbacks.VMDeath = Some(on_vm_death);
    })?;
    jvm.jvmti.set_events(&[JVMTI_EVENT_VM_INIT, JVMTI_EVENT_VM_DEATH], true)?;
    Ok(jvm)
}

/// Refuses options that are mistyped, or that would do nothing. What the machine refuses is not found here.
fn check(settings: &[Setting]) -> Result<Options, String> {
    let options = Options::from_settings(settings).map_err(|error| error.0)?;
    match settings.iter().find(|setting| setting.key != "connect") {
        Some(other) if options.connect.is_some() => Err(format!("option '{}' cannot be given with connect", other.key)),
        Some(other) if !options.start => Err(format!("option '{}' does nothing without start; add start", other.key)),
        _ if options.destination.files.is_empty() && options.destination.format.is_some() => {
            Err("a format needs a file, because the agent never writes to the application's output; add file=NAME".into())
        }
        _ => files::check(&options).map(|()| options),
    }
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

unsafe extern "system" fn on_vm_init(_: *mut jvmtiEnv, jni: *mut JNIEnv, _: jthread) {
    let Some(jvm) = Jvm::get() else { return };
    // SAFETY: JVMTI passes this thread's environment.
    let jni = unsafe { Jni::from_raw(jni) };
    let requests = std::mem::take(&mut *lock(&AT_START));
    for (settings, options) in requests {
        failure::catch(|| begin(jvm, jni, options, settings, true).unwrap_or_else(losses::tell));
    }
}

unsafe extern "system" fn on_vm_death(_: *mut jvmtiEnv, jni: *mut JNIEnv) {
    let Some(jvm) = Jvm::get() else { return };
    // SAFETY: JVMTI passes this thread's environment.
    let jni = unsafe { Jni::from_raw(jni) };
    // The JDK shuts down for a signal on a thread that it names after the signal.
    let name = failure::catch(|| jni.frame(|| jvm.jvmti.thread_name(jvm.jvmti.current_thread()?))).flatten();
    let by_signal = name.is_some_and(|name| name.starts_with("SIG") && name.ends_with(" handler"));
    exit::finish(if by_signal { Ending::JvmKilled } else { Ending::JvmExited });
}
