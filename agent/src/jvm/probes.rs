//! The probe class, which instrumented code calls, and its native methods. `build/probes.rs` writes the class.
//!
//! It is in the bootstrap loader and the package `java.lang`, so every class loader and module reaches it as it is.

use std::ffi::{CStr, CString, c_void};

use jni::objects::JObject;
use jni::refs::Reference;
use jni::sys::{jclass, jobject};
pub use jprof_profile::model::span::PROBE_CLASS_PREFIX;

use super::env::Jni;
use super::natives::{self, Binding};
use super::{Jvm, lookup};
use crate::failure;

const WITHOUT_VIRTUAL_THREADS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/Probes8.class"));
const WITH_VIRTUAL_THREADS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/Probes19.class"));

/// The thread that has reached a probe, and the id that the probe was given.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The thread's environment.
    pub jni: Jni,
    /// `Thread.threadId()` if it is virtual, and else 0.
    pub virtual_id: u64,
    /// The id.
    pub id: u32,
}

/// What the probes do, on the application's threads. A panic is caught, and none is called once the recording has failed,
/// or with a token of 0.
pub trait ProbeHandler {
    /// A traced method begins. This gives its token.
    fn enter(_: Probe) -> u64;

    /// It returns or throws.
    fn exit(_: Probe, token: u64);

    /// A traced constructor begins.
    fn construct(_: Probe) -> u64;

    /// Its call of another constructor has returned.
    fn constructed(_: Probe, token: u64) -> u64;

    /// A hooked method begins.
    fn enter_hook(_: Probe, first: &JObject, second: &JObject) -> u64;

    /// It returns or throws.
    fn exit_hook(_: Probe, token: u64, operand: &JObject);
}

#[inline(always)]
fn run(jni: Jni, virtual_id: u64, id: u32, work: impl FnOnce(Probe) -> u64) -> u64 {
    let mut token = 0;
    failure::observe(|| token = work(Probe { jni, virtual_id, id }));
    token
}

extern "system" fn enter<H: ProbeHandler>(jni: Jni, _: jclass, thread: u64, id: u32) -> u64 {
    run(jni, thread, id, H::enter)
}

extern "system" fn exit<H: ProbeHandler>(jni: Jni, _: jclass, virtual_id: u64, token: u64, id: u32) {
    failure::observe(|| H::exit(Probe { jni, virtual_id, id }, token));
}

extern "system" fn construct<H: ProbeHandler>(jni: Jni, _: jclass, thread: u64, id: u32) -> u64 {
    run(jni, thread, id, H::construct)
}

extern "system" fn constructed<H: ProbeHandler>(
    jni: Jni,
    _: jclass,
    thread: u64,
    token: u64,
    id: u32,
) -> u64 {
    run(jni, thread, id, |probe| H::constructed(probe, token))
}

unsafe extern "system" fn enter_hook<H: ProbeHandler>(
    jni: Jni,
    _: jclass,
    thread: u64,
    first: jobject,
    second: jobject,
    id: u32,
) -> u64 {
    // SAFETY: JNI passes local references or null, which last for the call and are only lent.
    let (first, second) = unsafe { (JObject::kind_from_raw(first), JObject::kind_from_raw(second)) };
    run(jni, thread, id, |probe| H::enter_hook(probe, &first, &second))
}

unsafe extern "system" fn exit_hook<H: ProbeHandler>(
    jni: Jni,
    _: jclass,
    virtual_id: u64,
    operand: jobject,
    token: u64,
    id: u32,
) {
    // SAFETY: as above.
    let operand = unsafe { JObject::kind_from_raw(operand) };
    failure::observe(|| H::exit_hook(Probe { jni, virtual_id, id }, token, &operand));
}

/// The probe class of this copy of the agent.
pub struct ProbeClass(&'static CStr);

impl ProbeClass {
    /// Defines it, under the first name that no other copy of the agent has taken. It is never unloaded.
    pub fn define(jvm: &Jvm, jni: Jni) -> Option<ProbeClass> {
        let mut bytes =
            if jvm.release() >= 19 { WITH_VIRTUAL_THREADS } else { WITHOUT_VIRTUAL_THREADS }.to_vec();
        let prefix = PROBE_CLASS_PREFIX.as_bytes();
        let last = bytes.windows(prefix.len()).position(|window| window == prefix)? + prefix.len();
        let suffix = (b'0'..=b'9').chain(b'A'..=b'Z').find(|&suffix| {
            bytes[last] = suffix;
            jni.frame(|env| lookup::new_class(env, &bytes).map(drop)).is_some()
        })?;
        Some(ProbeClass(Box::leak(CString::new([prefix, &[suffix]].concat()).ok()?.into_boxed_c_str())))
    }

    /// Its internal name.
    pub fn name(&self) -> &'static str {
        self.0.to_str().unwrap_or_default()
    }

    /// Gives its native methods their functions.
    pub fn bind<H: ProbeHandler>(&self, jni: Jni) -> Option<()> {
        let functions = [
            (c"enter0", c"(JI)J", enter::<H> as *mut c_void),
            (c"exit0", c"(JJI)V", exit::<H> as *mut c_void),
            (c"construct0", c"(JI)J", construct::<H> as *mut c_void),
            (c"constructed0", c"(JJI)J", constructed::<H> as *mut c_void),
            (c"enterHook0", c"(JLjava/lang/Object;Ljava/lang/Object;I)J", enter_hook::<H> as *mut c_void),
            (c"exitHook0", c"(JLjava/lang/Object;JI)V", exit_hook::<H> as *mut c_void),
        ];
        functions.into_iter().try_for_each(|(name, descriptor, function)| {
            // SAFETY: each function takes the arguments of a static method with its descriptor.
            unsafe { natives::rebind(jni, Binding { class: self.0, name, descriptor, function }) }
        })
    }
}
