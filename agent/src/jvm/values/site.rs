//! Remembers where each class has the field that one place in the agent reads, without keeping the class loaded.

use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use jni::ids::JFieldID;
use jni::objects::JClass;
use jni::refs::Reference;

use super::{STRING, Value};
use crate::jvm::env::{Jni, jni_call};
use crate::jvm::jvmti::{Jvmti, jvmti_call};
use crate::jvm::{Jvm, Weak};

const STATIC: i32 = 8;

/// A field's name, and a list of what it has been resolved to.
pub struct Site {
    name: &'static str,
    first: AtomicPtr<Resolved>,
}

/// An instance field.
pub(super) struct Member {
    pub id: JFieldID,
    pub descriptor: String,
}

/// The objects that an answer holds for.
enum Scope {
    /// Those of exactly this class.
    Class(Weak),
    /// Those in this field, whose declared class has the member. They need no check, which saves two calls of three.
    Field(&'static Resolved),
}

/// An answer. It is never freed, since any thread may be reading it: a class that is unloaded leaves about 100 bytes.
pub(super) struct Resolved {
    scope: Scope,
    pub member: Option<Member>,
    pub is_string: bool,
    next: AtomicPtr<Resolved>,
}

#[inline(always)]
fn follow(link: &AtomicPtr<Resolved>) -> Option<&'static Resolved> {
    // SAFETY: a link is null or points to an answer, and those are never freed.
    unsafe { link.load(Ordering::Acquire).as_ref() }
}

impl Resolved {
    fn is_unloaded(&self, jni: Jni) -> bool {
        match &self.scope {
            Scope::Class(class) => class.is_cleared(jni),
            Scope::Field(source) => source.is_unloaded(jni),
        }
    }
}

impl Site {
    /// A site for the instance field of this name.
    pub const fn new(name: &'static str) -> Site {
        Site { name, first: AtomicPtr::new(null_mut()) }
    }

    /// The answer for an object, unless it is null. The agent is built for size, which leaves iterators as calls.
    pub(super) fn resolve(&'static self, value: Value) -> Option<&'static Resolved> {
        let (source, mut next) = (value.some()?.source, follow(&self.first));
        while let (Some(source), Some(known)) = (source, next) {
            if matches!(known.scope, Scope::Field(field) if ptr::eq(field, source)) {
                return next;
            }
            next = follow(&known.next);
        }
        let (class, mut next) = (value.class()?, follow(&self.first));
        while let Some(known) = next {
            if matches!(&known.scope, Scope::Class(its) if its.is_of(value.jni, &class)) {
                return next;
            }
            next = follow(&known.next);
        }
        self.add(value, class)
    }

    #[cold]
    fn add(&'static self, value: Value, class: JClass<'static>) -> Option<&'static Resolved> {
        let (jni, jvmti) = (value.jni, Jvm::get()?.jvmti);
        value.expect_many_references();
        let lineage: Vec<_> = std::iter::successors(Some(class), |class| superclass(jni, class)).collect();
        let is = |class: &JClass, descriptor: &str| {
            jvmti.with_signature(class, |own| own == descriptor.as_bytes())
        };
        let find = |classes: &[JClass]| classes.iter().find_map(|class| declared(jvmti, class, self.name));
        let in_declared_class = value.source.zip(value.declared_type()).and_then(|(source, descriptor)| {
            let position = lineage.iter().rposition(|class| is(class, descriptor))?;
            Some((Scope::Field(source), Some(find(&lineage[position..])?)))
        });
        let (scope, member) = match in_declared_class {
            Some(found) => found,
            None => (Scope::Class(Weak::new(jni, &lineage[0])?), find(&lineage)),
        };
        self.forget_unloaded(jni);
        let (is_string, next) = (is(&lineage[0], STRING), AtomicPtr::default());
        let resolved: &Resolved = Box::leak(Box::new(Resolved { scope, member, is_string, next }));
        let _ = self.first.fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
            resolved.next.store(first, Ordering::Release);
            Some(ptr::from_ref(resolved).cast_mut())
        });
        Some(resolved)
    }

    /// Keeps the list short across redeployments. A race can only leave an answer in it for longer.
    fn forget_unloaded(&'static self, jni: Jni) {
        let mut link = &self.first;
        while let Some(resolved) = follow(link) {
            let (own, next) = (ptr::from_ref(resolved).cast_mut(), resolved.next.load(Ordering::Acquire));
            if !resolved.is_unloaded(jni)
                || link.compare_exchange(own, next, Ordering::AcqRel, Ordering::Relaxed).is_err()
            {
                link = &resolved.next;
            }
        }
    }
}

fn superclass(jni: Jni, class: &JClass) -> Option<JClass<'static>> {
    // SAFETY: the reference is valid, and JNI gives null or one to a class. No caller keeps it.
    let parent = unsafe { JClass::global_kind_from_raw(jni_call!(jni, v1_1.GetSuperclass, class.as_raw())) };
    (!parent.is_null()).then_some(parent)
}

/// An instance field that a class declares. JNI's look-up needs its type, throws, and waits for the class's initialiser.
fn declared(jvmti: Jvmti, class: &JClass, name: &str) -> Option<Member> {
    let (class, mut count, mut ids) = (class.as_raw().cast(), 0, null_mut());
    // SAFETY: the reference is valid, the ids are of its fields, and JVMTI sets all of its outputs or none.
    unsafe {
        jvmti_call!(jvmti, GetClassFields, class, &mut count, &mut ids).ok()?;
        jvmti.take_array(ids, count).into_iter().find_map(|id| {
            let (mut own_name, mut descriptor, mut modifiers) = (null_mut(), null_mut(), STATIC);
            jvmti_call!(jvmti, GetFieldName, class, id, &mut own_name, &mut descriptor, null_mut()).ok()?;
            let [own_name, descriptor] = [own_name, descriptor].map(|text| jvmti.take_text(text));
            let _ = jvmti_call!(jvmti, GetFieldModifiers, class, id, &mut modifiers);
            (own_name == name && modifiers & STATIC == 0)
                .then(|| Member { id: JFieldID::from_raw(id.cast()), descriptor })
        })
    }
}
