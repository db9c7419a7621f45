//! The walk: from a thread's registers, frame by frame, to its first frame.
//!
//! Most frames are regular: they wait for a call to return, and the JVM or `.eh_frame` says where their caller
//! is (`java`, `native`). The interrupted frame, and stubs, may be in any state. For those, `irregular` proposes
//! callers in order of trust, and `verify` takes the first that regular frames continue from.

mod chunks;
mod describe;
mod inexact;
mod irregular;
mod java;
mod native;
mod verify;

use crate::arch::{FrameState, RED_ZONE, Register, Registers, return_address, slot};
use crate::caches::Caches;
use crate::hotspot::{Anchor, OopMaps, Vm};
use crate::memory::{Address, Memory, Span};
use crate::native::Objects;
use crate::trace::{Break, Definer, End, Frame, Trace};

/// How many frames that are not shown a walk may pass, beyond the depth limit.
const MAX_HIDDEN_FRAMES: usize = 1 << 14;

/// The process whose stacks are walked.
pub struct Process<'a, M> {
    /// Its memory.
    pub memory: &'a M,
    /// Its JVM; `None` if that is not ready or not understood, and then only native frames are found.
    pub vm: Option<&'a Vm>,
    /// Its ELF objects.
    pub objects: Objects<'a>,
}

/// Which stack to walk, and how far.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Where the thread was interrupted; `None` to begin at its last Java frame.
    pub registers: Option<&'a Registers>,
    /// Its `JavaThread`, if it has one.
    pub thread: Option<Address>,
    /// Whether native frames are wanted in a stack that has Java frames.
    pub native_frames: bool,
    /// How [`Trace::other_top`] is found, if it is wanted.
    pub second_opinion: Option<Opinion<'a>>,
    /// The depth limit. Inlined methods count, and the last physical frame may go past it with them.
    pub depth: usize,
}

/// Another way to name the top Java frame, if that is compiled.
#[derive(Clone, Copy, Debug)]
pub enum Opinion<'a> {
    /// As AsyncGetCallTrace does: by the instruction after the one that ran or made the call, which may belong to
    /// another inlined method.
    NextInstruction,
    /// As if exact code described only its safepoints, like the code that a late attach finds.
    Safepoints(&'a OopMaps),
}

/// Where a walk writes.
pub struct Output<'a> {
    /// A word for each frame up to the depth limit.
    pub frames: &'a mut [u64],
    /// Names seen for the first time.
    pub definitions: &'a mut [u8],
}

/// How the walk came to a frame, which decides what may be assumed of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arrival {
    /// A signal stopped it at any instruction, and every register is known.
    Interrupted,
    /// It called a stub or native code, perhaps with extra words pushed and without debug information.
    Return,
    /// The JVM recorded it as the last Java frame.
    Anchor,
    /// It called a Java method.
    Call,
}

/// A frame that has not been described yet. `sp` is what HotSpot calls the unextended stack pointer.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    pc: Address,
    sp: Address,
    fp: Address,
    arrival: Arrival,
}

impl Cursor {
    fn of_registers(registers: &Registers) -> Cursor {
        let (sp, fp) = (registers.get(Register::SP), registers.get(Register::FP));
        Cursor { pc: registers.pc(), sp, fp, arrival: Arrival::Interrupted }
    }

    fn of(FrameState { pc, sp, fp }: FrameState, arrival: Arrival) -> Cursor {
        Cursor { pc, sp, fp, arrival }
    }

    fn of_anchor(anchor: Anchor) -> Cursor {
        Cursor::of(anchor, Arrival::Anchor)
    }

    /// An address inside the instruction that is running.
    fn instruction(self) -> Address {
        if self.arrival == Arrival::Interrupted { self.pc } else { self.pc.offset(-1) }
    }
}

/// The frame to go on with, or how the walk ends.
type Next = Result<Cursor, End>;

struct Walker<'a, 'o, M> {
    memory: &'a M,
    objects: Objects<'a>,
    request: Request<'a>,
    caches: &'a mut Caches,
    definer: Definer<'o>,
    frames: &'o mut [u64],
    count: usize,
    depth: usize,
    /// Where frames can be.
    stack: Span,
    /// Those of the latest frame that was interrupted.
    registers: Registers,
    /// The Java frame that the native frames being walked lead to.
    anchor: Option<Anchor>,
    has_java_frames: bool,
    other_top: Option<Frame>,
}

/// Walks a stack that stays still meanwhile, such as the caller's own from a signal handler.
pub fn walk<'o, M: Memory>(
    process: &Process<M>,
    request: Request,
    caches: &mut Caches,
    output: Output<'o>,
) -> Trace<'o> {
    caches.walks = caches.walks.wrapping_add(1);
    let java_thread = process.vm.zip(request.thread);
    let mut walker = Walker {
        memory: process.memory,
        objects: process.objects,
        request,
        caches,
        definer: Definer::new(output.definitions),
        frames: output.frames,
        count: 0,
        depth: 0,
        stack: Span::ALL,
        registers: request.registers.copied().unwrap_or_default(),
        anchor: java_thread.and_then(|(vm, thread)| vm.anchor_of(process.memory, thread)),
        has_java_frames: false,
        other_top: None,
    };
    let end = match request.registers.map(Cursor::of_registers).or(walker.anchor.map(Cursor::of_anchor)) {
        None => End::Root,
        Some(first) => {
            // Native code may run on a stack of its own, whose extent is not known.
            let stack = java_thread.and_then(|(vm, thread)| vm.stack_of(process.memory, thread));
            if let Some(stack) = stack.filter(|stack| stack.contains(first.sp)) {
                walker.stack = Span { start: first.sp.offset(RED_ZONE.wrapping_neg()), end: stack.end };
            }
            walker.run(process.vm, first)
        }
    };
    let end = if walker.definer.is_full { End::Broken(Break::NoRoom) } else { end };
    Trace {
        frames: walker.frames.get(..walker.count).unwrap_or_default(),
        other_top: walker.other_top,
        definitions: walker.definer.finish(),
        end,
    }
}

impl<M: Memory> Walker<'_, '_, M> {
    fn run(&mut self, vm: Option<&Vm>, mut at: Cursor) -> End {
        for _ in 0..self.request.depth.saturating_add(MAX_HIDDEN_FRAMES) {
            let next = match vm.filter(|vm| vm.code.bounds.contains(at.pc)) {
                Some(vm) if at.arrival == Arrival::Call => self.java_frames(vm, at),
                Some(vm) => self.irregular_frame(vm, at),
                None => self.native_frame(vm, at),
            };
            match next {
                Ok(caller) => at = caller,
                Err(end) => return end,
            }
            if self.definer.is_full {
                break;
            }
        }
        End::Truncated
    }

    /// A word of the stack.
    #[inline]
    fn load(&self, at: Address) -> Option<Address> {
        if self.stack.contains(at) { self.memory.address(at) } else { None }
    }

    /// The return address of the complete frame that ends at its caller's stack pointer.
    #[inline]
    fn return_address_below(&self, caller_sp: Address) -> Option<Address> {
        self.load(caller_sp.words(slot::RETURN_ADDRESS_FROM_CALLER)).map(return_address)
    }

    /// The frame pointer that such a frame has saved.
    #[inline]
    fn saved_fp_below(&self, caller_sp: Address) -> Option<Address> {
        self.load(caller_sp.words(slot::SAVED_FP_FROM_CALLER))
    }

    /// Adds a frame that stands for `depth` methods or functions.
    #[inline]
    fn push(&mut self, frame: Frame, depth: u32) -> Result<(), End> {
        let slot = self.frames.get_mut(self.count).filter(|_| self.depth < self.request.depth);
        *slot.ok_or(End::Truncated)? = frame.word();
        self.count = self.count.wrapping_add(1);
        self.depth = self.depth.saturating_add(depth as usize);
        Ok(())
    }

    /// Adds a frame that is no Java method, if such frames are wanted.
    fn push_native(&mut self, frame: Frame) -> Result<(), End> {
        if self.has_java_frames && !self.request.native_frames { Ok(()) } else { self.push(frame, 1) }
    }

    /// Only now is it known that the native frames so far are on a Java stack.
    fn begin_java_frames(&mut self) {
        self.has_java_frames = true;
        if !self.request.native_frames {
            (self.count, self.depth) = (0, 0);
        }
    }

    #[inline]
    fn push_java(&mut self, frame: Frame, depth: u32) -> Result<(), End> {
        if !self.has_java_frames {
            self.begin_java_frames();
        }
        self.anchor = None;
        self.push(frame, depth)
    }

    /// Goes on at the last Java frame, when the frames between cannot be found.
    fn skip_to_anchor(&mut self, reason: Break) -> Next {
        let anchor = self.anchor.take().ok_or(End::Broken(reason))?;
        self.push_native(Frame::Gap)?;
        Ok(Cursor::of_anchor(anchor))
    }
}
