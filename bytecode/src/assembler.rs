//! Lays out a method's instructions with its probes, and makes their handlers and frames.
//!
//! ```text
//! enter probes | trampolines | the method's code | shared exit | trampolines | the probes' handlers
//! ```
//!
//! Returns jump to the shared exit, which is smaller than a copy of the exit probes at each. A branch that no longer
//! fits 16 bits goes through a trampoline, a `goto_w` with its target's frame. Code has at most 65,535 bytes, so a
//! branch that far forward can reach the start, and one that far back can reach the end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::code::{Code, Instruction};
use crate::flow::Point;
use crate::frames::{Frame, Type};
use crate::layers::Layers;
use crate::opcodes::*;
use crate::refusal::{Refusal, Result};

/// Trampolines and wide jumps can push other branches out of range, so the layout is repeated.
const MOST_LAYOUTS: usize = 8;

/// A method, analysed.
pub struct Source<'s, 'a> {
    pub code: &'s Code<'a>,
    pub points: &'s [Point],
    /// The frame at entry.
    pub first_frame: &'s Frame<'a>,
    /// The others, in order, by the index of their instruction.
    pub frames: &'s [(usize, Frame<'a>)],
    pub result: Option<Type<'a>>,
    pub layers: &'s Layers,
    /// Whether returns may be merged. The verifier of old classes would load classes to merge their types.
    pub may_share_exit: bool,
}

/// An entry of the exception table that catches everything.
pub struct Catch {
    pub covers: Range<usize>,
    pub handler: usize,
    /// Whether it precedes the method's own entries, to keep a probe's exception from them.
    pub is_first: bool,
}

/// The new code. All offsets are in it.
#[derive(Default)]
pub struct Assembly<'a> {
    pub bytes: Vec<u8>,
    /// Where each of the method's instructions begins, and then where the last ends.
    pub starts: Vec<usize>,
    pub catches: Vec<Catch>,
    pub frames: Vec<(usize, Frame<'a>)>,
}

/// Where an exception goes: to the handler of the innermost of this many layers.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cover {
    layers: usize,
    is_first: bool,
}

impl Cover {
    const NONE: Self = Self { layers: 0, is_first: false };
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Instruction(usize),
    SharedExit,
    Trampoline { target: usize, is_forward: bool },
}

/// A branch offset that is still to be filled in.
struct Jump {
    from: usize,
    field: Range<usize>,
    to: Label,
}

struct Assembler<'s, 'a> {
    source: &'s Source<'s, 'a>,
    /// The labels that an earlier layout could not reach with 16 bits.
    far: &'s BTreeSet<Label>,
    out: Assembly<'a>,
    covers: Vec<(Range<usize>, Cover)>,
    labels: BTreeMap<Label, usize>,
    jumps: Vec<Jump>,
}

pub fn assemble<'a>(source: &Source<'_, 'a>) -> Result<Assembly<'a>> {
    let mut far = BTreeSet::new();
    for _ in 0..MOST_LAYOUTS {
        let (out, covers, labels, jumps) = Default::default();
        let mut assembler = Assembler { source, far: &far, out, covers, labels, jumps };
        assembler.lay_out()?;
        let too_far = assembler.link();
        if too_far.is_empty() {
            return Ok(assembler.out);
        }
        far.extend(too_far);
    }
    Err(Refusal::TooLarge)
}

impl<'a> Source<'_, 'a> {
    fn frame_at(&self, index: usize) -> Option<&Frame<'a>> {
        self.frames.binary_search_by_key(&index, |(at, _)| *at).ok().map(|found| &self.frames[found].1)
    }

    /// Whether an instruction returns with nothing but the result on the stack. Only javac's always do.
    fn is_plain_return(&self, index: usize) -> bool {
        let depth = self.result.map_or(0, Type::slots);
        self.code.instructions[index].is_return() && self.points[index] == Point::Body { depth }
    }
}

impl<'a> Assembler<'_, 'a> {
    fn lay_out(&mut self) -> Result<()> {
        let source @ Source { code, points, layers, .. } = self.source;
        let all = Cover { layers: layers.layers.len(), is_first: false };
        let covered = code.covered();
        let mut plain_returns = (0..points.len()).filter(|&index| source.is_plain_return(index));
        let shared_return = plain_returns.nth(1).filter(|_| source.may_share_exit);

        self.emit(&layers.setup, Cover::NONE);
        if points[0].is_body() {
            self.enter(false);
        }
        self.leading_trampolines()?;
        let mut frames = source.frames.iter().peekable();
        for (index, &instruction) in code.instructions.iter().enumerate() {
            self.out.starts.push(self.here());
            let frame = frames.next_if(|(at, _)| *at == index);
            self.out.frames.extend(frame.map(|(_, frame)| (self.out.bytes.len(), frame.clone())));
            match points[index] {
                _ if shared_return.is_some() && source.is_plain_return(index) => {
                    if index + 1 < points.len() {
                        let opcode = if self.far.contains(&Label::SharedExit) { GOTO_W } else { GOTO };
                        self.jump(opcode, Label::SharedExit, all);
                    } else if frame.is_some() || covered[index] {
                        // It runs into the exit. Two frames cannot share an offset, and a range cannot be empty.
                        self.emit(&[NOP], all);
                    }
                }
                Point::Body { .. } if instruction.is_return() => self.exit(instruction, covered[index]),
                Point::Body { .. } => self.copy(index, all)?,
                Point::Prologue | Point::Unreachable => self.copy(index, Cover::NONE)?,
                Point::SuperCall { .. } => {
                    self.copy(index, Cover::NONE)?;
                    self.enter(covered[index]);
                }
            }
            if self.here() > u16::MAX.into() {
                return Err(Refusal::TooLarge);
            }
        }
        self.out.starts.push(self.here());
        if let Some(index) = shared_return {
            self.labels.insert(Label::SharedExit, self.here());
            self.frame(layers.locals.len(), source.result);
            self.exit(code.instructions[index], false);
        }
        self.trampolines(false)?;
        self.handlers();
        if self.here() > u16::MAX.into() { Err(Refusal::TooLarge) } else { Ok(()) }
    }

    fn here(&self) -> usize {
        self.out.bytes.len()
    }

    fn emit(&mut self, bytes: &[u8], cover: Cover) {
        let range = self.here()..self.here() + bytes.len();
        self.out.bytes.extend(bytes);
        match self.covers.last_mut() {
            Some((last, same)) if *same == cover && last.end == range.start => last.end = range.end,
            _ if cover != Cover::NONE => self.covers.push((range, cover)),
            _ => {}
        }
    }

    fn jump(&mut self, opcode: u8, to: Label, cover: Cover) {
        let from = self.here();
        self.emit(&[opcode, 0, 0, 0, 0][..if opcode == GOTO_W { 5 } else { 3 }], cover);
        self.jumps.push(Jump { from, field: from + 1..self.here(), to });
    }

    /// Adds a frame that has none of the method's own locals.
    fn frame(&mut self, added: usize, stack: Option<Type<'a>>) {
        self.out.frames.push((self.here(), Frame { locals: [].into(), added, stack: Vec::from_iter(stack) }));
    }

    /// Each layer's probes are covered only by the layers outside it, so that each exit runs once.
    fn enter(&mut self, is_first: bool) {
        for (layers, layer) in self.source.layers.layers.iter().enumerate() {
            self.emit(&layer.enter, Cover { layers, is_first });
        }
    }

    fn exit(&mut self, instruction: Instruction, is_first: bool) {
        for (layers, layer) in self.source.layers.layers.iter().enumerate().rev() {
            self.emit(&layer.on_return, Cover { layers, is_first });
        }
        self.emit(instruction.bytes, Cover { layers: 0, is_first });
    }

    fn copy(&mut self, index: usize, cover: Cover) -> Result<()> {
        let code = self.source.code;
        let instruction = code.instructions[index];
        let from = self.here();
        let is_switch = matches!(instruction.opcode(), TABLESWITCH | LOOKUPSWITCH);
        if is_switch {
            self.emit(&[instruction.opcode(), 0, 0, 0][..4 - from % 4], cover);
            self.emit(&instruction.bytes[instruction.switch_table()..], cover);
        } else {
            self.emit(instruction.bytes, cover);
        }
        let width = if is_switch { 4 } else { instruction.bytes.len() - 1 };
        let end = self.here();
        code.branches(instruction, |at, target| {
            let field = end - (instruction.bytes.len() - at);
            let trampoline = Label::Trampoline { target, is_forward: target > index };
            let may_be_far = width == 2 && self.far.contains(&trampoline);
            // Other branches to the same target may be near it, and far from the trampoline.
            let is_nearer = (from < 1 << 15) == (target > index);
            let to = if may_be_far && is_nearer { trampoline } else { Label::Instruction(target) };
            self.jumps.push(Jump { from, field: field..field + width, to });
        })
    }

    fn leading_trampolines(&mut self) -> Result<()> {
        if self.far.iter().any(|label| matches!(label, Label::Trampoline { is_forward: true, .. })) {
            self.jump(GOTO, Label::Instruction(0), Cover::NONE);
            self.trampolines(true)?;
            if self.source.frame_at(0).is_none() {
                self.out.frames.push((self.here(), self.source.first_frame.clone()));
            }
        }
        Ok(())
    }

    fn trampolines(&mut self, for_forward_branches: bool) -> Result<()> {
        for &label in self.far {
            let Label::Trampoline { target, is_forward } = label else { continue };
            if is_forward != for_forward_branches {
                continue;
            }
            // A verifier may refuse an uninitialized object on a branch backwards, which one of the two jumps is.
            let frame = self.source.frame_at(target);
            let may_be_uninitialized = match (self.source.points[target], frame) {
                (Point::Body { depth }, None) => depth > 1,
                (Point::Body { .. }, Some(frame)) => {
                    frame.locals.iter().chain(&frame.stack).any(|value| value.is_uninitialized())
                }
                _ => true,
            };
            if may_be_uninitialized {
                return Err(Refusal::TooLarge);
            }
            self.labels.insert(label, self.here());
            self.out.frames.extend(frame.map(|frame| (self.out.bytes.len(), frame.clone())));
            self.jump(GOTO_W, Label::Instruction(target), Cover::NONE);
        }
        Ok(())
    }

    /// Each handler throws on to the next. C1 refuses a method in which code runs into a handler.
    fn handlers(&mut self) {
        let layers = &self.source.layers.layers;
        let mut offsets = vec![0; layers.len() + 1];
        for count in (0..=layers.len()).rev() {
            if self.covers.iter().any(|(_, cover)| cover.layers == count) {
                offsets[count] = self.here();
                self.frame(count, Some(Type::Named(b"java/lang/Throwable")));
                let outer = Cover { layers: count.saturating_sub(1), is_first: false };
                if let Some(layer) = layers[..count].last() {
                    self.emit(&layer.on_throw, outer);
                }
                self.emit(&[ATHROW], outer);
            }
        }
        let catch =
            |(covers, Cover { layers, is_first })| Catch { covers, handler: offsets[layers], is_first };
        self.out.catches = self.covers.drain(..).map(catch).collect();
    }

    /// Fills in the branch offsets. Returns the labels that the next layout needs for those that do not fit.
    fn link(&mut self) -> Vec<Label> {
        let mut too_far = Vec::new();
        for Jump { from, field, to } in self.jumps.drain(..) {
            let target = match to {
                Label::Instruction(index) => self.out.starts[index],
                _ => self.labels[&to],
            };
            let distance = target as i32 - from as i32;
            if field.len() == 2 && i16::try_from(distance).is_err() {
                too_far.push(match to {
                    Label::Instruction(target) => Label::Trampoline { target, is_forward: distance > 0 },
                    _ => to,
                });
            }
            let width = field.len();
            self.out.bytes[field].copy_from_slice(&distance.to_be_bytes()[4 - width..]);
        }
        too_far
    }
}
