//! What JVMTI knows of a method, by its id.

use std::ptr::null_mut;
use std::sync::OnceLock;

use jni::objects::JClass;
use jprof_profile::model::Function;
use jprof_walk::{Address, Callees, Memory, Span, Vm};
use jvmti_bindings::sys::jni::jmethodID;

use super::env::{Jni, decode_text};
use super::jvmti::{Jvmti, jvmti_call};
use super::references::Local;
use super::{Jvm, layout, lookup};

/// A jmethodID. HotSpot never frees one, and JVMTI refuses one whose class is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MethodId(pub u64);

impl MethodId {
    /// The id as JVMTI takes it.
    pub(super) fn raw(self) -> jmethodID {
        self.0 as jmethodID
    }

    /// Whether JVMTI may be asked about it.
    ///
    /// Up to JDK 25 an id is a pointer, which JVMTI follows unchecked, and that of a redefined method can outlive
    /// it (JDK-8313816). Later it is a key in a table. The id of a method that is always there shows which.
    pub fn is_sound(self, jvm: &Jvm, jni: Jni) -> bool {
        static ARE_POINTERS: OnceLock<bool> = OnceLock::new();
        let (Ok(vm), Ok(memory)) = (layout::vm(jvm), layout::memory()) else { return self.0 != 0 };
        let points_to_method =
            |id| memory.structure(Address(id)).is_some_and(|method| vm.is_method(&memory, method));
        let are_pointers = ARE_POINTERS.get_or_init(|| {
            let known = jni.frame(|env| {
                let object = lookup::class(env, c"java/lang/Object")?;
                lookup::method(env, &object, c"hashCode", c"()I")
            });
            known.is_none_or(|id| points_to_method(id.into_raw() as u64))
        });
        if *are_pointers { points_to_method(self.0) } else { self.0 != 0 }
    }
}

/// Where a method's bytecodes can be had.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// In HotSpot's memory, as it has rewritten them.
    InMemory(Span),
    /// From JVMTI.
    ById(MethodId),
}

/// A copy of a method's bytecodes.
pub struct Bytecodes {
    /// The bytes.
    pub bytes: Vec<u8>,
    /// The way to the names of its callees, which those from JVMTI lack.
    source: Option<(&'static Vm, Callees, Span)>,
}

impl Code {
    /// The bytecodes. Those of a class that has been unloaded are missing or garbage.
    pub fn read(self, jvm: &Jvm, jni: Jni) -> Option<Bytecodes> {
        static CALLEES: OnceLock<Option<Callees>> = OnceLock::new();
        let (vm, memory) = (layout::vm(jvm).ok(), layout::memory().ok()?);
        let span = match self {
            Code::InMemory(span) => span,
            Code::ById(id) => match vm.and_then(|vm| vm.code_of(&memory, memory.structure(Address(id.0))?)) {
                Some(span) => span,
                None => {
                    let bytes = id.is_sound(jvm, jni).then(|| jvm.jvmti.bytecodes(id))??;
                    return Some(Bytecodes { bytes, source: None });
                }
            },
        };
        let callees = CALLEES.get_or_init(|| Callees::read(&layout::tables(jvm).ok()?).ok());
        Some(Bytecodes {
            bytes: copy(span)?,
            source: vm.zip(*callees).map(|(vm, callees)| (vm, callees, span)),
        })
    }
}

impl Bytecodes {
    /// The name and signature of the method that is called at a bytecode index.
    pub fn callee(&self, bci: usize) -> Option<Function> {
        const INVOKEDYNAMIC: u8 = 186;
        let (vm, callees, code) = self.source.filter(|_| self.bytes.get(bci) != Some(&INVOKEDYNAMIC))?;
        let [name, signature] = callees.at(vm, &layout::memory().ok()?, code, bci as u16)?;
        Some(Function {
            name: decode_text(&copy(name)?),
            signature: decode_text(&copy(signature)?),
            ..Function::default()
        })
    }
}

/// Up to 64 KB of the JVM's memory.
fn copy(Span { start, end }: Span) -> Option<Vec<u8>> {
    let memory = layout::memory().ok()?;
    (0..end.since(start).min(u16::MAX.into())).map(|offset| memory.u8(start.plus(offset))).collect()
}

/// A method's names and lines.
pub struct Method {
    /// Its names.
    pub function: Function,
    /// Its bytecodes.
    pub code: Code,
    /// The first bytecode index of each line, with the line.
    pub lines: Vec<(u32, u32)>,
}

impl Method {
    /// The source line of a bytecode index, or 0.
    pub fn line_at(&self, bci: u32) -> u32 {
        self.lines
            .iter()
            .filter(|(start, _)| *start <= bci)
            .max_by_key(|(start, _)| *start)
            .map_or(0, |(_, line)| *line)
    }
}

impl Jvmti {
    /// The methods that a prepared class declares. This creates their ids.
    pub fn methods_of(self, class: &JClass) -> Vec<MethodId> {
        let (mut count, mut ids) = (0, null_mut());
        // SAFETY: the reference is valid, and JVMTI sets both outputs or neither.
        unsafe {
            let _ = jvmti_call!(self, GetClassMethods, class.as_raw().cast(), &mut count, &mut ids);
            self.take_array(ids, count).into_iter().map(|id| MethodId(id as u64)).collect()
        }
    }

    fn bytecodes(self, id: MethodId) -> Option<Vec<u8>> {
        let (mut count, mut bytes) = (0, null_mut());
        // SAFETY: JVMTI checks the id, and sets both outputs or neither.
        unsafe {
            jvmti_call!(self, GetBytecodes, id.raw(), &mut count, &mut bytes).ok()?;
            Some(self.take_array(bytes, count))
        }
    }

    /// A method's names and lines; `None` if its class has been unloaded.
    pub fn method(self, jni: Jni, id: MethodId) -> Option<Method> {
        let (mut class, mut name, mut signature, mut file) = (null_mut(), null_mut(), null_mut(), null_mut());
        let (mut modifiers, mut line_count, mut lines) = (0, 0, null_mut());
        // SAFETY: JVMTI checks the id, the reference to the class keeps it loaded for the other
        // calls, and a failed call leaves its outputs null.
        unsafe {
            jvmti_call!(self, GetMethodDeclaringClass, id.raw(), &mut class).ok()?;
            let declaring = Local::<JClass>::from_raw(jni, class.cast())?;
            let class_name = self.class_name(&declaring)?;
            jvmti_call!(self, GetMethodName, id.raw(), &mut name, &mut signature, null_mut()).ok()?;
            let _ = jvmti_call!(self, GetSourceFileName, class, &mut file);
            let _ = jvmti_call!(self, GetMethodModifiers, id.raw(), &mut modifiers);
            let _ = jvmti_call!(self, GetLineNumberTable, id.raw(), &mut line_count, &mut lines);
            let lines = self.take_array(lines, line_count);
            Some(Method {
                function: Function {
                    class: class_name,
                    name: self.take_text(name),
                    signature: self.take_text(signature),
                    file: self.take_text(file),
                    modifiers: modifiers as u16,
                },
                code: Code::ById(id),
                lines: lines
                    .iter()
                    .map(|entry| (entry.start_location as u32, entry.line_number as u32))
                    .collect(),
            })
        }
    }
}
