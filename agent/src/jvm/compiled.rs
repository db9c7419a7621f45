//! What HotSpot keeps about a method's compiled code. No lock is taken, so the code is known by its compile id.

use std::sync::atomic::{AtomicU64, Ordering};

use jprof_walk::{Address, Compilation, LayoutError, Memory};

use super::methods::MethodId;
use super::{Jvm, layout};
use crate::signal::fault::SafeMemory;

/// The entry of code that is entered by a call. An on-stack replacement has a loop's bytecode index there.
pub const ON_CALL: i32 = -1;
/// No class has more on-stack replacements; this ends a list that changed while it was read.
const MOST_REPLACEMENTS: usize = 10_000;

/// What a piece of code was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The `Method*`.
    pub method: Address,
    /// [`ON_CALL`], or a loop's bytecode index.
    pub entry: i32,
}

/// The offsets of the fields that lead from code to its method, and back.
#[derive(Clone, Copy)]
pub struct CompiledCode {
    method: u64,
    compile_id: u64,
    tier: u64,
    entry: u64,
    size: u64,
    next_replacement: u64,
    code: u64,
    constant_part: u64,
    number: u64,
    pool: u64,
    pool_holder: u64,
    replacements: u64,
    method_ids: u64,
}

impl CompiledCode {
    /// Looks the fields up.
    pub fn find(jvm: &Jvm) -> Result<CompiledCode, LayoutError> {
        let tables = layout::tables(jvm)?;
        let nmethod =
            |name| tables.offset("nmethod", name).or_else(|_| tables.offset("CompiledMethod", name));
        Ok(CompiledCode {
            method: nmethod("_method")?,
            compile_id: nmethod("_compile_id")?,
            tier: nmethod("_comp_level")?,
            entry: nmethod("_entry_bci")?,
            size: tables.offset("CodeBlob", "_data_offset")?,
            next_replacement: nmethod("_osr_link")?,
            code: tables.offset("Method", "_code")?,
            constant_part: tables.offset("Method", "_constMethod")?,
            number: tables.offset("ConstMethod", "_method_idnum")?,
            pool: tables.offset("ConstMethod", "_constants")?,
            pool_holder: tables.offset("ConstantPool", "_pool_holder")?,
            replacements: tables.offset("InstanceKlass", "_osr_nmethods_head")?,
            method_ids: tables.offset("InstanceKlass", "_methods_jmethod_ids")?,
        })
    }

    fn compilation_at(&self, nmethod: Address) -> Option<Compilation> {
        let (id, tier) =
            (SafeMemory.u32(nmethod.plus(self.compile_id))?, SafeMemory.u8(nmethod.plus(self.tier))?);
        Some(Compilation { nmethod, id, tier })
    }

    fn source_at(&self, nmethod: Address) -> Option<Source> {
        let entry = SafeMemory.int(nmethod.plus(self.entry))? as i32;
        Some(Source { method: SafeMemory.structure(nmethod.plus(self.method))?, entry })
    }

    /// What the code was compiled from, unless it has been freed.
    pub fn source_of(&self, code: Compilation) -> Option<Source> {
        self.source_at(code.nmethod).filter(|_| self.compilation_at(code.nmethod) == Some(code))
    }

    /// The bytes of the code, with its header.
    pub fn size_of(&self, code: Compilation) -> u64 {
        SafeMemory.u32(code.nmethod.plus(self.size)).unwrap_or(0).into()
    }

    fn class_of(&self, method: Address) -> Option<Address> {
        [self.constant_part, self.pool, self.pool_holder]
            .into_iter()
            .try_fold(method, |structure, field| SafeMemory.structure(structure.plus(field)))
    }

    /// The code that a thread would enter now, the newest first.
    pub fn entrant(&self, source: Source) -> Vec<Compilation> {
        let first = match source.entry {
            ON_CALL => SafeMemory.structure(source.method.plus(self.code)),
            _ => self
                .class_of(source.method)
                .and_then(|class| SafeMemory.structure(class.plus(self.replacements))),
        };
        let next = |nmethod: &Address| {
            SafeMemory.structure(nmethod.plus(self.next_replacement)).filter(|_| source.entry != ON_CALL)
        };
        let listed = std::iter::successors(first, next).take(MOST_REPLACEMENTS);
        listed
            .filter(|&nmethod| self.source_at(nmethod) == Some(source))
            .filter_map(|nmethod| self.compilation_at(nmethod))
            .collect()
    }

    /// The id that the method's class has given it, if any. It may be passed on only if JVMTI has given it too.
    pub fn id_of(&self, method: Address) -> Option<MethodId> {
        let number =
            SafeMemory.u16(SafeMemory.structure(method.plus(self.constant_part))?.plus(self.number))?;
        // The array begins with its length.
        let ids = SafeMemory.structure(self.class_of(method)?.plus(self.method_ids))?;
        SafeMemory.u64(ids.words(i64::from(number) + 1)).map(MethodId)
    }

    /// Runs `work` while the code claims to be of the tier below its own.
    ///
    /// HotSpot refuses to compile a method at the tier that it has. From another tier it replaces the code as it does
    /// at every promotion: the old code runs until the new is ready. All that reads the field meanwhile is the
    /// policy, which can conclude only that the method should be compiled.
    pub fn as_lower_tier<T>(&self, code: Compilation, work: impl FnOnce() -> T) -> Option<T> {
        let lowered = Compilation { tier: code.tier.checked_sub(1)?, ..code };
        self.change_tier(code, lowered.tier)?;
        let result = work();
        self.change_tier(lowered, code.tier);
        Some(result)
    }

    /// Fails if the code has been freed. The write compares the whole word, which holds other fields of the header.
    fn change_tier(&self, code: Compilation, tier: u8) -> Option<()> {
        let field = code.nmethod.plus(self.tier).0;
        let (word, position) = (Address(field & !7), (field & 7) as usize);
        loop {
            let old = SafeMemory.u64(word)?;
            self.compilation_at(code.nmethod).filter(|found| *found == code)?;
            let mut new = old.to_ne_bytes();
            new[position] = tier;
            // SAFETY: the word is aligned and in the code cache, which stays mapped and writable.
            let word = unsafe { AtomicU64::from_ptr(word.0 as *mut u64) };
            if word.compare_exchange(old, u64::from_ne_bytes(new), Ordering::SeqCst, Ordering::SeqCst).is_ok()
            {
                return Some(());
            }
        }
    }
}
