//! The offsets of Java fields in the classes that the JVM loads for itself, from JDK 21 on.
//!
//! JNI would give them too, but it initialises a class that it is asked about.

use super::tables::Tables;
use crate::memory::{Address, Memory, Reader};

/// More classes than the JVM knows by name.
const MAX_CLASSES: i64 = 256;

/// An `InstanceKlass`.
pub(super) struct Class<'a, M> {
    tables: &'a Tables<'a, M>,
    address: Address,
}

fn symbol_is(tables: &Tables<impl Memory>, symbol: Address, text: &str) -> Option<bool> {
    let length = tables.memory.u16(symbol.plus(tables.offset("Symbol", "_length").ok()?))?;
    Some(
        usize::from(length) == text.len()
            && tables.memory.holds(symbol.plus(tables.offset("Symbol", "_body").ok()?), text.as_bytes()),
    )
}

impl<'a, M: Memory> Class<'a, M> {
    pub fn well_known(tables: &'a Tables<'a, M>, name: &str) -> Option<Self> {
        let all =
            tables.address("vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]").ok()?;
        let (memory, name_field) = (tables.memory, tables.offset("Klass", "_name").ok()?);
        let is_wanted = |class: &Address| symbol_is(tables, memory.structure(class.plus(name_field))?, name);
        let mut classes = (0..MAX_CLASSES).filter_map(|index| memory.structure(all.words(index)));
        classes.find(|class| is_wanted(class) == Some(true)).map(|address| Class { tables, address })
    }

    fn member(&self, owner: &'static str, name: &'static str) -> Option<Address> {
        Some(self.address.plus(self.tables.offset(owner, name).ok()?))
    }

    /// The bytes of an instance.
    pub fn size(&self) -> Option<u64> {
        Some(u64::from(self.tables.memory.u32(self.member("Klass", "_layout_helper")?)?) & !7)
    }

    /// The offset of a field that the class file declares, or that the JVM has added for itself.
    pub fn field(&self, wanted: &str) -> Option<u64> {
        let (tables, memory) = (self.tables, self.tables.memory);
        let entries = memory
            .structure(self.member("InstanceKlass", "_constants")?)?
            .plus(tables.size("ConstantPool").ok()?);
        let stream = memory.structure(self.member("InstanceKlass", "_fieldinfo_stream")?)?;
        let release = tables.release().ok()?;
        let mut reader = Reader::new(memory, stream.plus(tables.offset("Array<u1>", "_data").ok()?));
        let mut next = || reader.unsigned5(release);
        // Each of these flags adds a number to a field's record.
        let mut optional = 0;
        for flag in [
            "FieldInfo::FieldFlags::_ff_initialized",
            "FieldInfo::FieldFlags::_ff_generic",
            "FieldInfo::FieldFlags::_ff_contended",
        ] {
            optional |= 1u32.wrapping_shl(tables.constant(flag).ok()? as u32);
        }
        let (declared, injected) = (next()?, next()?);
        for index in 0..declared.saturating_add(injected).min(u16::MAX.into()) {
            let (name, _signature, offset, _access, flags) = (next()?, next()?, next()?, next()?, next()?);
            let names =
                if index < declared { entries } else { tables.address("Symbol", "_vm_symbols[0]").ok()? };
            if symbol_is(tables, memory.structure(names.words(name.into()))?, wanted)? {
                return Some(offset.into());
            }
            for _ in 0..(flags & optional).count_ones() {
                next()?;
            }
        }
        None
    }
}
