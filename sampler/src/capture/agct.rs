//! Calls AsyncGetCallTrace behind the fault guard.

use jprof_walk::Address;

use crate::MAX_DEPTH;
use crate::context::Context;
use crate::fault::SafeMemory;

/// Not one of HotSpot's errors: the call faulted.
const FAULTED: i32 = -100;

/// libjvm's function of that name.
#[derive(Clone, Copy)]
pub struct AsyncGetCallTrace(Address);

impl AsyncGetCallTrace {
    /// The function at this address.
    ///
    /// # Safety
    /// It is libjvm's export.
    pub unsafe fn at(address: Address) -> AsyncGetCallTrace {
        AsyncGetCallTrace(address)
    }
}

/// HotSpot's `ASGCT_CallFrame`.
#[repr(C)]
pub struct Frame {
    /// The bytecode index; negative in a native method or at a method's entry.
    pub bci: i32,
    /// The jmethodID, or 0 if none has been created.
    pub method: u64,
}

/// HotSpot's `ASGCT_CallTrace`.
#[repr(C)]
struct Trace {
    environment: u64,
    count: i32,
    frames: *mut Frame,
}

/// Room for the deepest stack, kept off the thread's own, which may be close to overflow.
pub struct Frames([Frame; MAX_DEPTH + 1]);

impl Frames {
    /// The calling thread's Java frames, leaf first, or HotSpot's negative error.
    pub fn fill(
        &mut self,
        function: AsyncGetCallTrace,
        environment: Address,
        depth: usize,
        context: Context,
        memory: SafeMemory,
        ring: usize,
    ) -> Result<&[Frame], i32> {
        let mut trace = Trace { environment: environment.0, count: 0, frames: self.0.as_mut_ptr() };
        let arguments =
            [&raw mut trace as u64, depth.min(self.0.len()) as u64, core::ptr::from_ref(context.0) as u64];
        // SAFETY: the arguments are AsyncGetCallTrace's, which is made for handlers and takes no lock.
        if !unsafe { memory.call(function.0.0 as *const _, arguments, ring) } {
            return Err(FAULTED);
        }
        usize::try_from(trace.count).ok().and_then(|count| self.0.get(..count)).ok_or(trace.count)
    }
}
