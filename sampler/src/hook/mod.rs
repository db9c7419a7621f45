//! Functions that stand in for libraries' imports, and the samples that they take. The agent's `imports` installs them.
//!
//! A hook can be called at any time after its first use: a library may have copied its address.

mod event;

use core::sync::atomic::{AtomicUsize, Ordering};

pub use self::event::HookedEvent;
pub use crate::hooked_call::HookedCall;

/// How many different functions one name can stand for in a process, such as libc's `malloc` and a library's own.
pub const VARIANTS: usize = 8;

/// What replaces one imported function. It has a variant for each function that some slot of that name has led to.
pub struct Hook {
    /// The symbol.
    pub name: &'static str,
    variants: [*const (); VARIANTS],
    /// The function that each variant calls, or 0. It never changes once it is set.
    originals: [AtomicUsize; VARIANTS],
}

// SAFETY: the pointers are to code, and never change.
unsafe impl Sync for Hook {}

/// Defines a static [`Hook`] for a symbol, from a function that is generic over the number of its variant.
#[macro_export]
macro_rules! hook {
    ($visibility:vis static $hook:ident = $name:literal, $function:ident $(,)?) => {
        #[doc = concat!("The hook of `", $name, "`.")]
        $visibility static $hook: $crate::hook::Hook = $crate::hook::Hook::new(
            $name,
            [
                $function::<0> as *const (),
                $function::<1> as *const (),
                $function::<2> as *const (),
                $function::<3> as *const (),
                $function::<4> as *const (),
                $function::<5> as *const (),
                $function::<6> as *const (),
                $function::<7> as *const (),
            ],
        );
    };
}

impl Hook {
    /// For [`hook!`].
    pub const fn new(name: &'static str, variants: [*const (); VARIANTS]) -> Hook {
        Hook { name, variants, originals: [const { AtomicUsize::new(0) }; VARIANTS] }
    }

    /// The function that the caller of this variant would have reached.
    ///
    /// # Safety
    /// That variant is running, and `F` is a pointer to a function with the symbol's signature.
    #[inline(always)]
    pub unsafe fn original<F: Copy>(&self, variant: usize) -> F {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let address = self.originals.get(variant).map_or(0, |original| original.load(Ordering::Acquire));
        // SAFETY: a variant's address is given out only once it has a function; the type is the caller's promise.
        unsafe { *(&raw const address).cast::<F>() }
    }

    /// The address of the variant that calls `original`; `None` if all have other functions.
    pub fn variant_for(&self, original: u64) -> Option<u64> {
        let takes = |known: &AtomicUsize| {
            let former = known.compare_exchange(0, original as usize, Ordering::AcqRel, Ordering::Acquire);
            former.is_ok() || former == Err(original as usize)
        };
        self.originals.iter().zip(self.variants).find(|(known, _)| takes(known)).map(|(_, code)| code as u64)
    }

    /// The function that the variant at this address calls, if it is a variant's.
    pub fn original_of(&self, address: u64) -> Option<u64> {
        let (known, _) =
            self.originals.iter().zip(self.variants).find(|&(_, code)| code as u64 == address)?;
        Some(known.load(Ordering::Acquire) as u64)
    }
}

impl PartialEq for Hook {
    fn eq(&self, other: &Hook) -> bool {
        core::ptr::eq(self, other)
    }
}
