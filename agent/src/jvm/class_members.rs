//! Binds a class's native methods and finds its static fields, without initialising it.

use std::ffi::CStr;
use std::ptr::null_mut;

use jni::ids::JStaticFieldID;
use jni::objects::JClass;
use jni::sys::{JNI_OK, JNINativeMethod};

use super::api_natives::Native;
use super::env::{Jni, jni_call};
use super::jvmti::{Jvmti, jvmti_call};

/// `ACC_STATIC`.
const STATIC: i32 = 8;

/// Binds one method, if the class has it.
pub(super) fn register(jni: Jni, class: &JClass, &(name, descriptor, function): &Native) -> bool {
    let text = |text: &CStr| text.as_ptr().cast_mut();
    let method = JNINativeMethod { name: text(name), signature: text(descriptor), fnPtr: function as *mut _ };
    // SAFETY: the function takes what JNI passes to a method of this descriptor, and ignores its class or receiver.
    let is_bound = unsafe { jni_call!(jni, v1_1.RegisterNatives, class.as_raw(), &method, 1) } == JNI_OK;
    if !is_bound {
        jni.clear_exception();
    }
    is_bound
}

/// JNI's look-up would initialise the class, which may be in the middle of being linked.
pub(super) fn static_field(
    jvmti: Jvmti,
    class: &JClass,
    name: &str,
    descriptor: &str,
) -> Option<JStaticFieldID> {
    let (class, mut count, mut fields) = (class.as_raw().cast(), 0, null_mut());
    // SAFETY: the reference is valid, the ids are of its fields, and JVMTI sets all of its outputs or none.
    unsafe {
        jvmti_call!(jvmti, GetClassFields, class, &mut count, &mut fields).ok()?;
        let found = jvmti.take_array(fields, count).into_iter().find(|&field| {
            let (mut own_name, mut own_descriptor, mut modifiers) = (null_mut(), null_mut(), 0);
            let _ = jvmti_call!(
                jvmti,
                GetFieldName,
                class,
                field,
                &mut own_name,
                &mut own_descriptor,
                null_mut()
            );
            let _ = jvmti_call!(jvmti, GetFieldModifiers, class, field, &mut modifiers);
            let own = [own_name, own_descriptor].map(|text| jvmti.take_text(text));
            own == [name, descriptor] && modifiers & STATIC != 0
        });
        found.map(|field| JStaticFieldID::from_raw(field.cast()))
    }
}
