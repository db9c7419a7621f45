//! Finds the subtasks of each `StructuredTaskScope` that a thread has open, by reading fields.
//!
//! A scope keeps them in a `ThreadFlock`. No list has the flocks: each is on its owner's stack of `StackableScope`s.

use std::ffi::CStr;

use jni::ids::JFieldID;
use jni::objects::{JClass, JObject, JThread};

use super::env::{Jni, jni_call};
use super::jvmti::Jvmti;
use super::lookup;
use super::references::Global;

const SCOPE: &CStr = c"Ljdk/internal/vm/StackableScope;";
/// The most entries of a thread's stack that are read. Each binding of a `ScopedValue` has one too.
const MAX_STACKED: usize = 256;

struct Fields {
    head: JFieldID,
    previous: JFieldID,
    container: Global<JClass<'static>>,
    flock: JFieldID,
    threads: JFieldID,
    count: JFieldID,
}

/// The way from a thread to its subtasks.
pub struct TaskScopes {
    jvmti: Jvmti,
    /// `ThreadFlock`, until it has been initialised. Before that, no thread has a scope.
    unused_class: Option<Global<JClass<'static>>>,
    fields: Option<Fields>,
}

impl TaskScopes {
    /// One that finds nothing, if this JDK has no such class.
    pub fn new(jvmti: Jvmti, jni: Jni) -> TaskScopes {
        let unused_class = jni.frame(|env| {
            Global::new(jni, &lookup::uninitialised_class(env, c"jdk.internal.misc.ThreadFlock")?)
        });
        TaskScopes { jvmti, unused_class, fields: None }
    }

    /// Calls [`Self::each_of`] for every platform thread, once the application has had a scope.
    pub fn each_of_platform_threads(&mut self, jni: Jni, mut visit: impl FnMut(&JObject, f64)) {
        if let Some(flock) = self.unused_class.take_if(|class| self.jvmti.is_initialised(class)) {
            self.fields = Fields::find(jni, &flock);
        }
        if self.fields.is_some() {
            self.jvmti
                .with_all_threads(jni, |all| all.iter().for_each(|it| self.each_of(jni, it, &mut visit)));
        }
    }

    /// Visits the set of subtasks of each scope that a thread owns, with its size, unless it is empty.
    pub fn each_of(&self, jni: Jni, thread: &JThread, mut visit: impl FnMut(&JObject, f64)) {
        let Some(Fields { head, previous, container, flock, threads, count }) = &self.fields else { return };
        // SAFETY: `head` is a field of `Thread`, and it and `previous` hold a `StackableScope`, which has `previous`.
        let scopes = unsafe {
            std::iter::successors(jni.field::<JObject>(thread, *head), |scope| jni.field(scope, *previous))
        };
        for scope in scopes.take(MAX_STACKED).filter(|scope| jni.is_instance(scope, container)) {
            // SAFETY: the scope is a flock's container, and a flock has that `int` and that reference.
            unsafe {
                jni.with_field(&scope, *flock, |flock| {
                    let size = jni_call!(jni, v1_1.GetIntField, flock.as_raw(), count.into_raw());
                    (size > 0).then(|| jni.with_field(flock, *threads, |set| visit(set, size.into())))
                })
            };
        }
    }
}

impl Fields {
    fn find(jni: Jni, flock: &JClass) -> Option<Fields> {
        jni.frame(|env| {
            let thread = lookup::class(env, c"java/lang/Thread")?;
            let scope = lookup::class(env, c"jdk/internal/vm/StackableScope")?;
            let container = lookup::class(env, c"jdk/internal/misc/ThreadFlock$ThreadContainerImpl")?;
            Some(Fields {
                head: lookup::field(env, &thread, c"headStackableScopes", SCOPE)?,
                previous: lookup::field(env, &scope, c"previous", SCOPE)?,
                flock: lookup::field(env, &container, c"flock", c"Ljdk/internal/misc/ThreadFlock;")?,
                threads: lookup::field(env, flock, c"threads", c"Ljava/util/Set;")?,
                count: lookup::field(env, flock, c"threadCount", c"I")?,
                container: Global::new(jni, &container)?,
            })
        })
    }
}
