//! The instructions and locals of a method's probes. Each probe is a layer around those that follow it.

use crate::bytes::Put;
use crate::class::Method;
use crate::descriptor::{self, ValueType};
use crate::frames::Type;
use crate::opcodes::*;
use crate::pool::Pool;
use crate::probes::{Operand, ProbeMethod, Probes};
use crate::refusal::{Refusal, Result};

/// The most that a probe puts on the operand stack: an object, a token and an id.
pub const STACK_SLOTS: usize = 4;

/// One probe's straight-line code. Each piece leaves the operand stack as it found it.
#[derive(Default)]
pub struct Layer {
    /// At the start of the method, or after a constructor's `super()` call.
    pub enter: Vec<u8>,
    /// Before a return, with the result on the stack.
    pub on_return: Vec<u8>,
    /// In its handler, with the exception on the stack.
    pub on_throw: Vec<u8>,
}

/// All of a method's probes.
pub struct Layers {
    /// Comes first in the method. With the layers' `enter`, or alone in a constructor, it sets all of `locals`.
    pub setup: Vec<u8>,
    /// Outermost first.
    pub layers: Vec<Layer>,
    /// The locals after the method's own: a token for each layer, then copies of operands.
    pub locals: Vec<Type<'static>>,
    /// Whether a constructor's probes read `this` from local 0.
    pub needs_this: bool,
    /// The new `max_locals`.
    pub max_locals: usize,
}

impl Layers {
    pub fn new(method: &Method, probes: &Probes, max_locals: usize, pool: &mut Pool) -> Result<Self> {
        let count = probes.hooks.len() + usize::from(probes.trace.is_some());
        let mut all = Self {
            setup: Vec::new(),
            layers: Vec::with_capacity(count),
            locals: vec![Type::LONG; count],
            needs_this: false,
            max_locals: max_locals + 2 * count,
        };
        let mut tokens = (max_locals..).step_by(2);
        for (hook, token) in probes.hooks.iter().zip(&mut tokens) {
            let mut layer = Layer::default();
            if method.is_constructor() {
                all.setup.push(LCONST_0);
                local(&mut all.setup, LSTORE, token)?;
            }
            for operand in hook.entry {
                all.load_at_entry(method, operand, &mut layer)?;
            }
            call(&mut layer.enter, ProbeMethod::ENTER_HOOK, hook.id, pool)?;
            local(&mut layer.enter, LSTORE, token)?;
            all.load_at_exit(method, hook.exit, &mut layer)?;
            layer.on_throw.push(ACONST_NULL);
            for exit in [&mut layer.on_return, &mut layer.on_throw] {
                local(exit, LLOAD, token)?;
                call(exit, ProbeMethod::EXIT_HOOK, hook.id, pool)?;
            }
            all.layers.push(layer);
        }
        if let Some((id, token)) = probes.trace.zip(tokens.next()) {
            let mut layer = Layer::default();
            if method.is_constructor() {
                call(&mut all.setup, ProbeMethod::CONSTRUCT, id, pool)?;
                local(&mut all.setup, LSTORE, token)?;
                local(&mut layer.enter, LLOAD, token)?;
                call(&mut layer.enter, ProbeMethod::CONSTRUCTED, id, pool)?;
            } else {
                call(&mut layer.enter, ProbeMethod::ENTER, id, pool)?;
            }
            local(&mut layer.enter, LSTORE, token)?;
            local(&mut layer.on_return, LLOAD, token)?;
            call(&mut layer.on_return, ProbeMethod::EXIT, id, pool)?;
            layer.on_throw = layer.on_return.clone();
            all.layers.push(layer);
        }
        Ok(all)
    }

    fn load_at_entry(&mut self, method: &Method, operand: Operand, layer: &mut Layer) -> Result<()> {
        let slot = match operand {
            Operand::None => {
                layer.enter.push(ACONST_NULL);
                return Ok(());
            }
            Operand::Argument(_) if method.is_constructor() => self.copy(slot_of(method, operand)?)?,
            _ => slot_of(method, operand)?,
        };
        self.needs_this |= operand == Operand::This;
        local(&mut layer.enter, ALOAD, slot)
    }

    fn load_at_exit(&mut self, method: &Method, operand: Operand, layer: &mut Layer) -> Result<()> {
        match operand {
            Operand::None => layer.on_return.push(ACONST_NULL),
            Operand::Result if descriptor::split(method.descriptor(), drop)?.is_reference() => {
                layer.on_return.push(DUP);
            }
            Operand::This if method.is_constructor() => {
                // An uninitialized `this` is no Object to the verifier, so it is copied after `super()`.
                let copy = self.add_local();
                self.needs_this = true;
                self.setup.push(ACONST_NULL);
                local(&mut self.setup, ASTORE, copy)?;
                let mut enter = Vec::new();
                local(&mut enter, ALOAD, 0)?;
                local(&mut enter, ASTORE, copy)?;
                layer.enter.splice(..0, enter);
                local(&mut layer.on_return, ALOAD, copy)?;
            }
            _ => local(&mut layer.on_return, ALOAD, self.copy(slot_of(method, operand)?)?)?,
        }
        Ok(())
    }

    /// Copies a parameter at the start, since the method may overwrite it and its frames may drop it.
    fn copy(&mut self, slot: usize) -> Result<usize> {
        let copy = self.add_local();
        local(&mut self.setup, ALOAD, slot)?;
        local(&mut self.setup, ASTORE, copy)?;
        Ok(copy)
    }

    fn add_local(&mut self) -> usize {
        self.locals.push(Type::Named(b"java/lang/Object"));
        self.max_locals += 1;
        self.max_locals - 1
    }
}

/// The local in which a method gets its receiver, or an argument that is a reference.
fn slot_of(method: &Method, operand: Operand) -> Result<usize> {
    let mut parameters: Vec<ValueType> = Vec::new();
    descriptor::split(method.descriptor(), |parameter| parameters.push(parameter))?;
    match operand {
        Operand::This if !method.is_static() => Ok(0),
        Operand::Argument(rank) if parameters.get(usize::from(rank)).is_some_and(|it| it.is_reference()) => {
            let before = parameters[..rank.into()].iter().map(|parameter| parameter.slots());
            Ok(usize::from(!method.is_static()) + before.sum::<usize>())
        }
        _ => Err(Refusal::NoSuchOperand),
    }
}

/// Loads or stores a local, with the shortest form of the opcode.
fn local(out: &mut Vec<u8>, opcode: u8, slot: usize) -> Result<()> {
    let (general, short) = if opcode < ISTORE { (ILOAD, ILOAD_0) } else { (ISTORE, ISTORE_0) };
    match u8::try_from(slot) {
        Ok(slot @ ..4) => out.push(short + 4 * (opcode - general) + slot),
        Ok(slot) => out.extend([opcode, slot]),
        Err(_) => {
            out.extend([WIDE, opcode]);
            out.put_usize(slot)?;
        }
    }
    Ok(())
}

/// Pushes the id, and calls the probe class.
fn call(out: &mut Vec<u8>, method: ProbeMethod, id: u32, pool: &mut Pool) -> Result<()> {
    match id {
        ..6 => out.push(ICONST_0 + id as u8),
        6..128 => out.extend([BIPUSH, id as u8]),
        128..32768 => out.extend([SIPUSH, (id >> 8) as u8, id as u8]),
        // Never `ldc`: a retransformation renumbers new entries, and HotSpot would have to move code to widen it.
        _ => {
            out.push(LDC_W);
            out.put_u16(pool.integer(id)?);
        }
    }
    out.push(INVOKESTATIC);
    out.put_u16(pool.probe_method(method)?);
    Ok(())
}
