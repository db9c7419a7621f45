//! Follows a method's control flow, for the depth of the operand stack and for a constructor's `super()` calls.
//!
//! In valid code, all paths to an instruction agree on the depth and on every value that is used later. So each
//! instruction is visited once.

use crate::class::ClassFile;
use crate::code::{Code, Instruction};
use crate::opcodes::*;
use crate::refusal::{Refusal, Result};

/// Bounds the slots copied and the handlers tested before a `super()` call, which could otherwise be quadratic.
const PROLOGUE_BUDGET: usize = 1 << 22;

/// What is known just before an instruction runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    Unreachable,
    /// In a constructor, with `this` uninitialized.
    Prologue,
    /// The `super()` or `this()` call that ends a prologue. There may be one on each path.
    SuperCall {
        is_this_in_local_0: bool,
    },
    /// Anywhere else, with this many slots on the operand stack.
    Body {
        depth: usize,
    },
}

impl Point {
    pub fn is_body(self) -> bool {
        matches!(self, Self::Body { .. })
    }
}

/// One point for each instruction.
pub fn analyse(class: &ClassFile, code: &Code, is_constructor: bool) -> Result<Vec<Point>> {
    let mut points = vec![Point::Unreachable; code.instructions.len()];
    let mut pending = if is_constructor { follow_prologue(class, code, &mut points)? } else { vec![(0, 0)] };
    let (early, late): (Vec<_>, Vec<_>) =
        code.handlers.iter().partition(|handler| points[handler.target] != Point::Unreachable);
    pending.extend(late.iter().map(|handler| (handler.target, 1)));
    while let Some((index, depth)) = pending.pop() {
        match points.get_mut(index).ok_or(Refusal::Malformed)? {
            point @ Point::Unreachable => *point = Point::Body { depth },
            Point::Body { .. } => continue,
            _ => return Err(Refusal::UnusualConstructor),
        }
        let (pops, pushes) = code.instructions[index].stack_effect(class)?;
        let depth = depth.saturating_sub(pops) + pushes;
        successors(code, index, |next, extra| pending.push((next, depth + extra)))?;
    }
    if !early.is_empty() {
        let body: Vec<_> = (0..points.len()).filter(|&index| points[index].is_body()).collect();
        let before = |end: usize| body.partition_point(|&index| index < end);
        if early.iter().any(|handler| before(handler.covers.start) != before(handler.covers.end)) {
            return Err(Refusal::UnusualConstructor);
        }
    }
    Ok(points)
}

/// Visits the instructions that may run next, each with the slots that the jump itself pushes.
fn successors(code: &Code, index: usize, mut visit: impl FnMut(usize, usize)) -> Result<()> {
    let instruction = code.instructions[index];
    let is_jsr = matches!(instruction.opcode(), JSR | JSR_W);
    // A subroutine need not return, so its call may be the last instruction.
    if instruction.continues() && !(is_jsr && index + 1 == code.instructions.len()) {
        visit(index + 1, 0);
    }
    code.branches(instruction, |_, target| visit(target, is_jsr.into()))
}

/// Where the uninitialized `this` is.
#[derive(Clone)]
struct Places {
    locals: Vec<usize>,
    stack: Vec<bool>,
}

/// Marks a constructor's prologue. Returns the instructions at which its body begins, with their depths.
fn follow_prologue(class: &ClassFile, code: &Code, points: &mut [Point]) -> Result<Vec<(usize, usize)>> {
    let mut body = Vec::new();
    let mut pending = vec![(0, Places { locals: vec![0], stack: Vec::new() })];
    let mut work = 0;
    while let Some((index, mut places)) = pending.pop() {
        let point = points.get_mut(index).ok_or(Refusal::Malformed)?;
        if *point != Point::Unreachable {
            continue;
        }
        let instruction = code.instructions[index];
        let size = 1 + places.locals.len() + places.stack.len();
        // A switch has a successor for every few of its bytes.
        work += size * instruction.bytes.len() + (1 + places.locals.len()) * code.handlers.len();
        if work > PROLOGUE_BUDGET || instruction.is_return() {
            return Err(Refusal::UnusualConstructor);
        }
        for handler in code.handlers.iter().filter(|handler| handler.covers.contains(&index)) {
            pending.push((handler.target, Places { locals: places.locals.clone(), stack: vec![false] }));
        }
        let receiver_was_this = places.execute(instruction, class)?;
        if receiver_was_this && instruction.opcode() == INVOKESPECIAL {
            *point = Point::SuperCall { is_this_in_local_0: places.locals == [0] };
            body.push((index + 1, places.stack.len()));
        } else {
            *point = Point::Prologue;
            successors(code, index, |next, extra| {
                let mut places = places.clone();
                places.stack.resize(places.stack.len() + extra, false);
                pending.push((next, places));
            })?;
        }
    }
    Ok(body)
}

impl Places {
    /// Returns whether the deepest slot that the instruction pops held `this`.
    fn execute(&mut self, instruction: Instruction, class: &ClassFile) -> Result<bool> {
        let (pops, pushes) = instruction.stack_effect(class)?;
        let base = self.stack.len().checked_sub(pops).ok_or(Refusal::Malformed)?;
        let popped = self.stack.split_off(base);
        let was_this = popped.first() == Some(&true);
        match (instruction.opcode(), instruction.local()) {
            (_, Some((ALOAD, local))) => self.stack.push(self.locals.contains(&local)),
            (_, Some((ISTORE..=ASTORE, local))) => {
                self.locals.retain(|held| !(local..local + pops).contains(held));
                self.locals.extend(was_this.then_some(local));
            }
            (DUP..=DUP2_X2, _) => {
                let copied = pushes - pops;
                self.stack.extend(popped[pops - copied..].iter().chain(&popped));
            }
            (SWAP, _) => self.stack.extend(popped.iter().rev()),
            _ => self.stack.resize(base + pushes, false),
        }
        Ok(was_this)
    }
}
