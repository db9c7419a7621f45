//! Writes the probe class, whose methods instrumented code calls. `jvm/probes.rs` has its natives.
//!
//! ```java
//! public final class JprofProbes0 {
//!     public static long enter(int id) { return enter0(virtualId(), id); }
//!     public static void exit(long token, int id) { if (token != 0) exit0(virtualId(), token, id); }
//!     ...
//! }
//! ```

use std::path::Path;

use noak::error::EncodeError;
use noak::writer::attributes::code::{CodeWriter, CodeWriterState};
use noak::writer::{ClassWriter, EncoderContext, cpool};
use noak::{AccessFlags, Version};

const CLASS: &str = "java/lang/JprofProbes0";
const THREAD: &str = "java/lang/Thread";
const OBJECT: &str = "Ljava/lang/Object;";
const LONG: &str = "J";
const INT: &str = "I";
const VOID: &str = "V";

/// Each probe's name, parameters and result. A `long` parameter is a token.
const PROBES: [(&str, &[&str], &str); 6] = [
    ("enter", &[INT], LONG),
    ("exit", &[LONG, INT], VOID),
    ("construct", &[INT], LONG),
    ("constructed", &[LONG, INT], LONG),
    ("enterHook", &[OBJECT, OBJECT, INT], LONG),
    ("exitHook", &[OBJECT, LONG, INT], VOID),
];

/// The instructions that the class needs. A method has at most one jump, with the stack empty and no new local.
enum Step {
    Load(&'static str, u8),
    Zero,
    CompareLongs,
    IsInstance(&'static str),
    CallStatic(&'static str, String, String),
    CallVirtual(&'static str, &'static str, &'static str),
    SkipIfZero,
    Skipped,
    Return(&'static str),
}

/// Writes the class for JDKs without virtual threads, and the one for those with them.
pub fn write(directory: &Path) -> Result<(), Box<dyn std::error::Error>> {
    std::fs::write(directory.join("Probes8.class"), class_file(false)?)?;
    std::fs::write(directory.join("Probes19.class"), class_file(true)?)?;
    Ok(())
}

/// The id of the current thread if it is virtual, and else 0.
fn virtual_id(has_virtual_threads: bool) -> Vec<Step> {
    let current = || Step::CallStatic(THREAD, "currentThread".into(), format!("()L{THREAD};"));
    let mut steps = Vec::new();
    if has_virtual_threads {
        steps.extend([current(), Step::IsInstance("java/lang/VirtualThread"), Step::SkipIfZero, current()]);
        steps.extend([Step::CallVirtual(THREAD, "threadId", "()J"), Step::Return(LONG), Step::Skipped]);
    }
    steps.extend([Step::Zero, Step::Return(LONG)]);
    steps
}

/// Calls the native with the thread's id and the probe's arguments, unless one of them is a token of 0.
fn wrapper(native: Step, parameters: &[&'static str], result: &'static str) -> Vec<Step> {
    let slots = parameters.iter().scan(0, |next, &kind| {
        let slot = std::mem::replace(next, *next + if kind == LONG { 2 } else { 1 });
        Some((kind, slot))
    });
    let token = slots.clone().find(|&(kind, _)| kind == LONG);
    let mut steps = Vec::new();
    if let Some((_, slot)) = token {
        steps.extend([Step::Load(LONG, slot), Step::Zero, Step::CompareLongs, Step::SkipIfZero]);
    }
    steps.push(Step::CallStatic(CLASS, "virtualId".into(), "()J".into()));
    steps.extend(slots.map(|(kind, slot)| Step::Load(kind, slot)).chain([native, Step::Return(result)]));
    if token.is_some() {
        steps.push(Step::Skipped);
        steps.extend((result == LONG).then_some(Step::Zero).into_iter().chain([Step::Return(result)]));
    }
    steps
}

fn class_file(has_virtual_threads: bool) -> Result<Vec<u8>, EncodeError> {
    let (public, private) =
        (AccessFlags::PUBLIC | AccessFlags::STATIC, AccessFlags::PRIVATE | AccessFlags::STATIC);
    let mut methods =
        vec![(private, "virtualId".to_owned(), "()J".to_owned(), virtual_id(has_virtual_threads))];
    for (name, parameters, result) in PROBES {
        let (native, descriptor) = (format!("{name}0"), format!("(J{}){result}", parameters.concat()));
        let steps = wrapper(Step::CallStatic(CLASS, native.clone(), descriptor.clone()), parameters, result);
        methods.push((public, name.to_owned(), format!("({}){result}", parameters.concat()), steps));
        methods.push((private | AccessFlags::NATIVE, native, descriptor, Vec::new()));
    }
    let header = ClassWriter::new()
        .version(Version::V8)?
        .access_flags(AccessFlags::PUBLIC | AccessFlags::FINAL | AccessFlags::SUPER)?
        .this_class(CLASS)?
        .super_class("java/lang/Object")?
        .interfaces(|_| Ok(()))?
        .fields(|_| Ok(()))?;
    let with_methods = header.methods(|list| {
        for (flags, name, descriptor, steps) in &methods {
            list.begin(|method| {
                method.access_flags(*flags)?.name(&**name)?.descriptor(&**descriptor)?.attributes(
                    |attributes| {
                        if !steps.is_empty() {
                            attributes.begin(|attribute| attribute.code(|code| write_code(code, steps)))?;
                        }
                        Ok(())
                    },
                )
            })?;
        }
        Ok(())
    })?;
    with_methods.attributes(|_| Ok(()))?.into_bytes()
}

fn write_code<Context: EncoderContext>(
    code: CodeWriter<Context, CodeWriterState::MaxStack>,
    steps: &[Step],
) -> Result<CodeWriter<Context, CodeWriterState::End>, EncodeError> {
    let mut target = None;
    let code = code.max_stack(6)?.max_locals(4)?.instructions(|body| {
        let mut label = None;
        for step in steps {
            match step {
                Step::Load(LONG, slot) => body.lload(*slot)?,
                Step::Load(INT, slot) => body.iload(*slot)?,
                Step::Load(_, slot) => body.aload(*slot)?,
                Step::Zero => body.lconst0()?,
                Step::CompareLongs => body.lcmp()?,
                Step::IsInstance(class) => body.instanceof(*class)?,
                Step::CallStatic(class, name, descriptor) => {
                    body.invokestatic(cpool::MethodRef::by(*class, (&**name, &**descriptor)))?
                }
                Step::CallVirtual(class, name, descriptor) => {
                    body.invokevirtual(cpool::MethodRef::by(*class, (*name, *descriptor)))?
                }
                Step::SkipIfZero => {
                    let (place, reference) = body.new_label()?;
                    (label, target) = (Some(place), Some(reference));
                    body.ifeq(reference)?
                }
                Step::Skipped => body.label(label.take().expect("a jump comes before its target"))?,
                Step::Return(LONG) => body.lreturn()?,
                Step::Return(_) => body.return_()?,
            };
        }
        Ok(())
    })?;
    code.exceptions(|_| Ok(()))?.attributes(|attributes| {
        if let Some(target) = target {
            attributes.begin(|attribute| attribute.stack_map_table(|frames| frames.same(target)))?;
        }
        Ok(())
    })
}
