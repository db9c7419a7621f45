//! What HotSpot keeps about a method's compiled code. No lock is taken, so the code is known by its compile id.

use std::sync::atomic::{AtomicU64, Ordering};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Compilation, LayoutError, Memory, Vm};

use super::methods::MethodId;
use super::{Jvm, layout};

/// The entry of code that is entered by a call. An on-stack replacement has a loop's bytecode index there.
pub const ON_CALL: i32 = -1;
/// No class has more on-stack replacements; this ends a list that changed while it was read.
const MAX_REPLACEMENTS: usize = 10_000;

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
    memory: SafeMemory,
    vm: &'static Vm,
    method: u64,
    tier: u64,
    entry: u64,
    size: u64,
    next_replacement: u64,
    code: u64,
    constant_part: u64,
    number: u64,
    pool: u64,
    pool_holder: u64,
    class_pool: u64,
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
            memory: layout::memory()?,
            vm: layout::vm(jvm)?,
            method: nmethod("_method")?,
            tier: nmethod("_comp_level")?,
            entry: nmethod("_entry_bci")?,
            size: tables.offset("CodeBlob", "_data_offset")?,
            next_replacement: nmethod("_osr_link")?,
            code: tables.offset("Method", "_code")?,
            constant_part: tables.offset("Method", "_constMethod")?,
            number: tables.offset("ConstMethod", "_method_idnum")?,
            pool: tables.offset("ConstMethod", "_constants")?,
            pool_holder: tables.offset("ConstantPool", "_pool_holder")?,
            class_pool: tables.offset("InstanceKlass", "_constants")?,
            replacements: tables.offset("InstanceKlass", "_osr_nmethods_head")?,
            method_ids: tables.offset("InstanceKlass", "_methods_jmethod_ids")?,
        })
    }

    fn follow(&self, structure: Address, fields: &[u64]) -> Option<Address> {
        fields.iter().try_fold(structure, |structure, &field| self.memory.structure(structure.plus(field)))
    }

    fn compilation_at(&self, nmethod: Address) -> Option<Compilation> {
        let (id, tier) =
            (self.vm.compile_id(&self.memory, nmethod)?, self.memory.u8(nmethod.plus(self.tier))?);
        Some(Compilation { nmethod, id, tier })
    }

    fn source_at(&self, nmethod: Address) -> Option<Source> {
        let entry = self.memory.int(nmethod.plus(self.entry))? as i32;
        (ON_CALL..=u16::MAX.into()).contains(&entry).then_some(())?;
        Some(Source { method: self.memory.structure(nmethod.plus(self.method))?, entry })
    }

    /// What the code was compiled from, unless it has been freed.
    pub fn source_of(&self, code: Compilation) -> Option<Source> {
        self.source_at(code.nmethod).filter(|_| self.compilation_at(code.nmethod) == Some(code))
    }

    /// The bytes of the code, with its header.
    pub fn size_of(&self, code: Compilation) -> u64 {
        self.memory.u32(code.nmethod.plus(self.size)).unwrap_or(0).into()
    }

    fn class_of(&self, method: Address) -> Option<Address> {
        self.follow(method, &[self.constant_part, self.pool, self.pool_holder])
    }

    /// Whether the method's class still has it. A class that is redefined gets a new constant pool.
    pub fn is_current(&self, method: Address) -> bool {
        let pool = self.follow(method, &[self.constant_part, self.pool]);
        pool.is_some_and(|pool| self.follow(pool, &[self.pool_holder, self.class_pool]) == Some(pool))
    }

    /// The code that a thread would enter now, the newest first.
    pub fn entrant(&self, source: Source) -> Vec<Compilation> {
        let first = match source.entry {
            ON_CALL => self.memory.structure(source.method.plus(self.code)),
            _ => self
                .class_of(source.method)
                .and_then(|class| self.memory.structure(class.plus(self.replacements))),
        };
        let next = |nmethod: &Address| {
            self.memory.structure(nmethod.plus(self.next_replacement)).filter(|_| source.entry != ON_CALL)
        };
        let listed = std::iter::successors(first, next).take(MAX_REPLACEMENTS);
        listed
            .filter(|&nmethod| self.source_at(nmethod) == Some(source))
            .filter_map(|nmethod| self.compilation_at(nmethod))
            .collect()
    }

    /// The id that the method's class has given it, if any. It may be passed on only if JVMTI has given it too.
    pub fn id_of(&self, method: Address) -> Option<MethodId> {
        let number =
            self.memory.u16(self.memory.structure(method.plus(self.constant_part))?.plus(self.number))?;
        // The array begins with its length.
        let ids = self.memory.structure(self.class_of(method)?.plus(self.method_ids))?;
        self.memory.u64(ids.words(i64::from(number) + 1)).map(MethodId)
    }

    /// Runs `work` while HotSpot does not see that the method has this code, since it would refuse to compile it.
    ///
    /// A method's code claims to be of the tier below. HotSpot then replaces it as at every promotion: it runs until
    /// the new code is ready. A loop's code claims another loop instead, because HotSpot would put code of a lower tier
    /// out of reach while a frame still runs it. All that reads the fields meanwhile is the compilation policy,
    /// which can conclude only that the method should be compiled.
    pub fn hiding<T>(&self, codes: &[Compilation], source: Source, work: impl FnOnce() -> T) -> T {
        let disguise = |code: &Compilation| match source.entry {
            ON_CALL => (self.tier, code.tier, code.tier.saturating_sub(1)),
            // The third byte of a bytecode index is 0.
            _ => (self.entry + 2, 0, 1),
        };
        let mut hidden: Vec<_> = codes.iter().map(|code| (*code, disguise(code))).collect();
        hidden.retain(|&(code, (field, real, false_value))| {
            self.change(code, field, real, false_value).is_some()
        });
        let result = work();
        for (code, (field, real, false_value)) in hidden {
            self.change(code, field, false_value, real);
        }
        result
    }

    /// Changes one byte of the header. Fails if the code has been freed: the write compares a whole word of it.
    fn change(&self, code: Compilation, field: u64, from: u8, to: u8) -> Option<()> {
        let field = code.nmethod.plus(field).0;
        let (word, position) = (Address(field & !7), (field & 7) as usize);
        loop {
            let old = self.memory.u64(word)?;
            let mut new = old.to_ne_bytes();
            let is_same = self.vm.compile_id(&self.memory, code.nmethod) == Some(code.id);
            if !is_same || std::mem::replace(&mut new[position], to) != from {
                return None;
            }
            // SAFETY: the word is aligned and in the code cache, which stays mapped and writable.
            let word = unsafe { AtomicU64::from_ptr(word.0 as *mut u64) };
            if word.compare_exchange(old, u64::from_ne_bytes(new), Ordering::SeqCst, Ordering::SeqCst).is_ok()
            {
                return Some(());
            }
        }
    }
}
