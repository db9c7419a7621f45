//! Loads and links classes as the JVM itself would, without initialising them. Any Java thread may do so, also inside
//! `ClassFileLoadHook`, and no exception is left pending.

use std::ffi::{CString, c_char, c_void};

use jni::ids::{JMethodID, JStaticMethodID};
use jni::objects::{JClass, JObject, JObjectArray};
use jni::refs::Reference;
use jni::sys::{jclass, jobject, jvalue};

use super::env::{Jni, jni_call};
use super::jvmti::Jvmti;
use super::references::{Global, Local};
use super::{Jvm, lookup};

type FindInBootLoader = unsafe extern "C" fn(Jni, *const c_char) -> jclass;

/// The methods of `Class` that it takes.
pub struct Linker {
    jvmti: Jvmti,
    classes: Global<JClass<'static>>,
    /// `forName0`, which also takes the caller's class, or else `forName`.
    for_name: JStaticMethodID,
    /// JVMTI's `GetImplementedInterfaces` refuses a class that has not been linked.
    interfaces: JMethodID,
    declared_fields: JMethodID,
    /// `Class.forName` would ask a `SecurityManager` before it used the bootstrap loader.
    find_in_boot_loader: FindInBootLoader,
}

impl Linker {
    /// Looks the methods up, on one of the agent's own threads.
    pub fn new(jvm: &Jvm, jni: Jni) -> Option<Linker> {
        let export = jvm.symbol(c"JVM_FindClassFromBootLoader")?;
        jni.frame(|env| {
            let classes = lookup::class(env, c"java/lang/Class")?;
            let for_name = c"(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;";
            let for_caller =
                c"(Ljava/lang/String;ZLjava/lang/ClassLoader;Ljava/lang/Class;)Ljava/lang/Class;";
            Some(Linker {
                jvmti: jvm.jvmti,
                for_name: lookup::static_method(env, &classes, c"forName0", for_caller)
                    .or_else(|| lookup::static_method(env, &classes, c"forName", for_name))?,
                interfaces: lookup::method(env, &classes, c"getInterfaces0", c"()[Ljava/lang/Class;")?,
                declared_fields: lookup::method(
                    env,
                    &classes,
                    c"getDeclaredFields0",
                    c"(Z)[Ljava/lang/reflect/Field;",
                )?,
                classes: Global::new(jni, &classes)?,
                // SAFETY: the export has this type.
                find_in_boot_loader: unsafe { std::mem::transmute::<*mut c_void, FindInBootLoader>(export) },
            })
        })
    }

    /// Links a class unless it is, and says whether that worked. HotSpot links one before it lists its fields.
    pub fn link(&self, jni: Jni, class: &JClass) -> bool {
        if !self.jvmti.is_prepared(class) {
            let (method, public_only) = (self.declared_fields.into_raw(), jvalue { z: true });
            // SAFETY: the argument fits the descriptor, and the result is a new reference or null.
            unsafe {
                let fields = jni_call!(jni, v1_1.CallObjectMethodA, class.as_raw(), method, &public_only);
                drop(result::<JObject>(jni, fields));
            }
        }
        self.jvmti.is_prepared(class)
    }

    /// Whether a loader, which is null for the bootstrap loader, gives a class for an internal name.
    ///
    /// Unless `caller` is null, a `SecurityManager` is asked now whether that class may use it, and not again when it does.
    pub fn can_load(&self, jni: Jni, loader: &JObject, caller: &JClass, name: &[u8]) -> bool {
        self.load(jni, loader, caller.as_raw(), name).is_some()
    }

    /// The internal names of some classes and of all that they extend or implement, once a loader has loaded them.
    pub fn with_supertypes<'a>(
        &self,
        jni: Jni,
        loader: &JObject,
        direct: impl Iterator<Item = &'a [u8]>,
    ) -> Vec<Vec<u8>> {
        let mut names = Vec::new();
        let classes = direct.filter(|&name| name != b"java/lang/Object");
        classes.filter_map(|name| self.load(jni, loader, std::ptr::null_mut(), name)).for_each(|class| {
            self.add_names(jni, &class, &mut names);
        });
        names
    }

    /// Adds the names of a class and of its supertypes, unless they are there.
    fn add_names(&self, jni: Jni, class: &JClass, names: &mut Vec<Vec<u8>>) {
        let name = self.jvmti.class_name_bytes(class);
        if names.contains(&name) {
            return;
        }
        names.push(name);
        // Each level of the hierarchy holds three references.
        jni.expect_references(0);
        // SAFETY: the reference is valid, the method takes no argument, and both results are new references or null.
        let (interfaces, superclass) = unsafe {
            let method = self.interfaces.into_raw();
            let interfaces = jni_call!(jni, v1_1.CallObjectMethodA, class.as_raw(), method, std::ptr::null());
            (
                result::<JObjectArray>(jni, interfaces),
                Local::<JClass>::from_raw(jni, jni_call!(jni, v1_1.GetSuperclass, class.as_raw())),
            )
        };
        if let Some(interfaces) = interfaces {
            // SAFETY: the array is not null.
            for index in 0..unsafe { jni_call!(jni, v1_1.GetArrayLength, interfaces.as_raw()) } {
                // SAFETY: the array has this index, and holds classes.
                unsafe {
                    jni.with_element(&interfaces, index as usize, |interface| {
                        self.add_names(jni, &JClass::kind_from_raw(interface.as_raw()), names);
                    })
                };
            }
        }
        superclass.inspect(|superclass| self.add_names(jni, superclass, names));
    }

    fn load(
        &self,
        jni: Jni,
        loader: &JObject,
        caller: jclass,
        name: &[u8],
    ) -> Option<Local<JClass<'static>>> {
        // Up to JDK 17, `-Xcheck:jni` counts against a callback the references of the code that has caused it.
        jni.expect_references(0);
        if loader.is_null() {
            let name = CString::new(name).ok()?;
            // SAFETY: the name is a C string, and the result is a new reference or null.
            return unsafe { result(jni, (self.find_in_boot_loader)(jni, name.as_ptr())) };
        }
        let binary: Vec<u8> = name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
        let binary = CString::new(binary).ok()?;
        // SAFETY: the arguments, or the first three, fit the descriptor, and each result is a new reference or null.
        unsafe {
            let name = result::<JObject>(jni, jni_call!(jni, v1_1.NewStringUTF, binary.as_ptr()))?;
            let arguments = [
                jvalue { l: name.as_raw() },
                jvalue { z: false },
                jvalue { l: loader.as_raw() },
                jvalue { l: caller },
            ];
            let (classes, method) = (self.classes.as_raw(), self.for_name.into_raw());
            result(jni, jni_call!(jni, v1_1.CallStaticObjectMethodA, classes, method, arguments.as_ptr()))
        }
    }
}

/// Takes over what a call has returned, and clears its exception.
///
/// # Safety
/// As for [`Local::from_raw`].
pub(super) unsafe fn result<T: Reference<GlobalKind = T>>(jni: Jni, raw: jobject) -> Option<Local<T>> {
    jni.clear_exception();
    // SAFETY: the caller's promise.
    unsafe { Local::from_raw(jni, raw) }
}
