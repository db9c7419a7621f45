//! References to Java objects, in the forms that the collectors give them.

use super::tables::Tables;
use crate::arch::uncoloured;
use crate::memory::{Address, Memory};

/// How a field of a Java object refers to another.
#[derive(Clone, Copy, Debug)]
pub enum References {
    /// A whole address.
    Plain,
    /// 32 bits.
    Compressed {
        /// What they are counted from.
        base: Address,
        /// How far they are shifted.
        shift: u32,
    },
    /// Generational ZGC: the address is shifted left, past the highest of four bits of which one is set.
    Coloured,
}

impl References {
    /// The form that this JVM uses.
    pub fn read(tables: &Tables<impl Memory>) -> Option<References> {
        const COMPRESSION: [(&str, &str, &str); 3] = [
            ("CompressedOops", "_base", "_shift"),
            ("CompressedOops", "_narrow_oop._base", "_narrow_oop._shift"),
            ("Universe", "_narrow_oop._base", "_narrow_oop._shift"),
        ];
        if tables.is_on("UseCompressedOops") {
            return COMPRESSION.into_iter().find_map(|(owner, base, shift)| {
                let (base, shift) = (tables.pointer(owner, base).ok()?, tables.int(owner, shift).ok()?);
                Some(References::Compressed { base, shift: shift as u32 })
            });
        }
        Some(if tables.is_generational_zgc() { References::Coloured } else { References::Plain })
    }

    /// The object in a reference field, which may be null.
    #[inline]
    pub fn load(self, memory: &impl Memory, field: Address) -> Option<Address> {
        Some(match self {
            References::Plain => memory.address(field)?,
            References::Compressed { base, shift } => match memory.u32(field)? {
                0 => Address::NULL,
                narrow => base.plus(u64::from(narrow).wrapping_shl(shift)),
            },
            References::Coloured => uncoloured(memory.u64(field)?),
        })
    }

    /// The object in a reference that is outside the heap, where none is compressed.
    pub fn load_root(self, memory: &impl Memory, root: Address) -> Option<Address> {
        match self {
            References::Compressed { .. } => memory.address(root),
            _ => self.load(memory, root),
        }
    }
}
