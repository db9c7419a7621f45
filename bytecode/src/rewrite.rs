//! Makes a new `Code` attribute for each chosen method, and splices them into the class file.

use crate::assembler::{self, Assembly, Source};
use crate::bytes::Put;
use crate::class::{ClassFile, Method};
use crate::code::{Code, Instruction};
use crate::descriptor;
use crate::flow::{self, Point};
use crate::frames::{self, Frame, Type};
use crate::layers::{Layers, STACK_SLOTS};
use crate::opcodes::ASTORE;
use crate::pool::Pool;
use crate::probes::Probes;
use crate::refusal::{Refusal, Result};
use crate::tables::Moves;

const STACK_MAP_TABLE: &[u8] = b"StackMapTable";
/// From this version a class may have frames. From the next it must, and may not have subroutines.
const FIRST_VERSION_WITH_FRAMES: u16 = 50;
/// HotSpot compiles no method with more bytecode than this.
const HUGE_METHOD_LIMIT: usize = 8000;

/// The outcome of [`ClassFile::rewrite`].
#[derive(Debug, Default)]
pub struct Rewritten {
    /// The new class file, if any method has changed.
    pub bytes: Option<Vec<u8>>,
    /// The chosen methods that are left as they were, by their index in [`ClassFile::methods`].
    pub refused: Vec<(usize, Refusal)>,
}

impl<'a> ClassFile<'a> {
    /// Gives each method the probes that `choose` returns for it, in the order of [`Self::methods`].
    /// They call the class with the internal name `probe_class`.
    pub fn rewrite(&self, probe_class: &str, mut choose: impl FnMut(&Method<'a>) -> Probes) -> Rewritten {
        let mut pool = Pool::new(self, probe_class);
        let (mut changes, mut refused) = (Vec::new(), Vec::new());
        for (index, method) in self.methods().iter().enumerate() {
            let probes = choose(method);
            if !probes.is_empty() {
                match self.probed_code(method, &probes, &mut pool) {
                    Ok(new) => changes.extend(method.code.as_ref().map(|old| (old.content(), new))),
                    Err(refusal) => refused.push((index, refusal)),
                }
            }
        }
        Rewritten { bytes: (!changes.is_empty()).then(|| self.splice(&pool, &changes)), refused }
    }

    /// Replaces the contents of attributes, which are slices of the file in its order.
    fn splice(&self, pool: &Pool, changes: &[(&[u8], Vec<u8>)]) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes.len() + 256 * (1 + changes.len()));
        let mut copied = pool.write(self, &mut out);
        for (old, new) in changes {
            let start = old.as_ptr().addr() - self.bytes.as_ptr().addr();
            out.extend(&self.bytes[copied..start - size_of::<u32>()]);
            out.put_sized(new);
            copied = start + old.len();
        }
        out.extend(&self.bytes[copied..]);
        out
    }

    fn probed_code(&self, method: &Method<'a>, probes: &Probes, pool: &mut Pool) -> Result<Vec<u8>> {
        let code = &Code::read(self, method)?;
        if (method.name(), method.descriptor(), code.length()) == (b"finalize", b"()V", 1) {
            return Err(Refusal::EmptyFinalizer);
        }
        let points = &flow::analyse(self, code, method.is_constructor())?;
        let layers = &Layers::new(method, probes, code.max_locals, pool)?;
        let (first_frame, result) = self.signature(method, layers)?;
        let has_frames = self.major_version() >= FIRST_VERSION_WITH_FRAMES;
        let parameters: usize = first_frame.locals.iter().copied().map(Type::slots).sum();
        let replaces = |it: &Instruction| matches!(it.local(), Some((ASTORE, local)) if local < parameters);
        if !has_frames && code.instructions.iter().any(replaces) {
            return Err(Refusal::ReplacesParameter);
        }
        // HotSpot drops the frames of a class that it does not verify, so a retransformation may bring none.
        let frames = &match code.attributes.iter().find(|attribute| attribute.name == STACK_MAP_TABLE) {
            Some(table) if has_frames => frames::read(table.content, &first_frame, code)?,
            _ => Vec::new(),
        };
        if method.is_constructor() {
            check_constructor(points, frames, layers)?;
        }
        let may_share_exit = self.major_version() > FIRST_VERSION_WITH_FRAMES;
        let source =
            Source { code, points, first_frame: &first_frame, frames, result, layers, may_share_exit };
        let assembly = assembler::assemble(&source)?;
        let runs_once = method.name() == b"<clinit>";
        if (code.length()..assembly.bytes.len()).contains(&HUGE_METHOD_LIMIT) && !runs_once {
            return Err(Refusal::TooLargeToCompile);
        }

        let mut out = Vec::new();
        // A handler has the exception under its probe's operands.
        out.put_usize(code.max_stack.max(1) + STACK_SLOTS)?;
        out.put_usize(layers.max_locals)?;
        out.put_sized(&assembly.bytes);
        let earlier_handlers = write_exception_table(&source, &assembly, &mut out)?;
        let moves = Moves { code, starts: &assembly.starts, earlier_handlers };
        let mut attributes = Vec::new();
        for attribute in code.attributes.iter().filter(|attribute| attribute.name != STACK_MAP_TABLE) {
            attributes.push((attribute.name_index, moves.apply(attribute)?));
        }
        if has_frames && !assembly.frames.is_empty() {
            let table =
                frames::write(&assembly.frames, code.max_locals, &layers.locals, &assembly.starts, pool)?;
            attributes.push((pool.text(STACK_MAP_TABLE)?, table));
        }
        out.put_usize(attributes.len())?;
        for (name, content) in attributes {
            out.put_u16(name);
            out.put_sized(&content);
        }
        Ok(out)
    }

    /// The frame at which a method's own code begins, and the type of its result.
    fn signature(&self, method: &Method<'a>, layers: &Layers) -> Result<(Frame<'a>, Option<Type<'a>>)> {
        let mut locals = Vec::new();
        if method.is_constructor() {
            locals.push(Type::UNINITIALIZED_THIS);
        } else if !method.is_static() {
            locals.push(Type::Class(self.reader.this_class().as_u16()));
        }
        let result = descriptor::split(method.descriptor(), |parameter| locals.extend(Type::of(parameter)))?;
        Ok((Frame { locals: locals.into(), added: layers.locals.len(), stack: Vec::new() }, Type::of(result)))
    }
}

fn check_constructor(points: &[Point], frames: &[(usize, Frame)], layers: &Layers) -> Result<()> {
    // No handler can cover code whose frame calls `this` uninitialized, even if only a dead handler leads there.
    let disagrees = |(index, frame): &(usize, Frame)| {
        points[*index].is_body() && frame.locals.contains(&Type::UNINITIALIZED_THIS)
    };
    let has_lost_this = layers.needs_this && points.contains(&Point::SuperCall { is_this_in_local_0: false });
    if has_lost_this || frames.iter().any(disagrees) { Err(Refusal::UnusualConstructor) } else { Ok(()) }
}

/// Returns how many entries precede the method's own.
fn write_exception_table(source: &Source, assembly: &Assembly, out: &mut Vec<u8>) -> Result<usize> {
    let Assembly { starts, catches, .. } = assembly;
    let added = |is_first: bool| {
        let chosen = catches.iter().filter(move |catch| catch.is_first == is_first);
        chosen.map(|catch| [catch.covers.start, catch.covers.end, catch.handler, 0])
    };
    let own = source.code.handlers.iter().map(|handler| {
        let last = handler.covers.end - 1;
        // A range that ends with the `super()` call has a frame that the probes after the call would not match.
        let end = match source.points[last] {
            Point::SuperCall { .. } => starts[last] + source.code.instructions[last].bytes.len(),
            _ => starts[last + 1],
        };
        [starts[handler.covers.start], end, starts[handler.target], handler.catch_type.into()]
    });
    out.put_usize(catches.len() + own.len())?;
    added(true).chain(own).chain(added(false)).flatten().try_for_each(|field| out.put_usize(field))?;
    Ok(added(true).count())
}
