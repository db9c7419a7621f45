//! Finds a function's entry in `.eh_frame` as it is mapped, through the search table in `.eh_frame_hdr`.

use crate::memory::{Address, Memory, Reader, Span, partition_point};

/// The only encoding that linkers give the search table: signed four-byte offsets from the header.
const TABLE_ENCODING: u8 = 0x3b;
const PC_RELATIVE: u8 = 0x10;

/// A common information entry: what the FDEs of one compilation unit share.
pub(super) struct Cie {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_register: u64,
    pub instructions: Span,
    pointer_encoding: u8,
    has_augmentation_data: bool,
}

/// A frame description entry: one function's call frame information.
pub(super) struct Fde {
    pub cie: Cie,
    pub function: Address,
    pub instructions: Span,
}

impl<M: Memory> Reader<'_, M> {
    /// A LEB128 number, and how many bits it was written with.
    fn leb128(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f).wrapping_shl(shift);
            if byte < 0x80 {
                return Some((value, shift.wrapping_add(7)));
            }
        }
        None
    }

    pub(super) fn unsigned(&mut self) -> Option<u64> {
        Some(self.leb128()?.0)
    }

    pub(super) fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb128()?;
        let unused = 64u32.saturating_sub(bits);
        Some((value as i64).wrapping_shl(unused).wrapping_shr(unused))
    }

    /// A number in one of the `DW_EH_PE` formats, whatever it is relative to.
    fn encoded(&mut self, encoding: u8) -> Option<u64> {
        match encoding & 0x0f {
            0x00 | 0x04 | 0x0c => self.u64(),
            0x01 => self.unsigned(),
            0x02 => self.u16().map(u64::from),
            0x03 => self.u32().map(u64::from),
            0x09 => self.signed().map(|value| value as u64),
            0x0a => self.u16().map(|value| value as i16 as u64),
            0x0b => self.i32().map(|value| value as u64),
            _ => None,
        }
    }

    /// Reads an entry's length, and gives its end.
    fn entry_end(&mut self) -> Option<Address> {
        let length = self.u32().filter(|length| (1..1 << 20).contains(length))?;
        Some(self.at.plus(length.into()))
    }
}

/// The FDE of the function that holds `pc`.
pub(super) fn find(memory: &impl Memory, header: Address, pc: Address) -> Option<Fde> {
    if header == Address::NULL {
        return None;
    }
    let mut reader = Reader::new(memory, header);
    let [1, section_encoding, count_encoding, TABLE_ENCODING] = reader.u32()?.to_le_bytes() else {
        return None;
    };
    reader.encoded(section_encoding)?;
    let count = reader.encoded(count_encoding)?;
    let column = |row: u64, column: u64| {
        Some(header.offset(memory.int(reader.at.element(row, 8).element(column, 4))?))
    };
    let row = partition_point(count, |row| Some(column(row, 0)? <= pc))?.checked_sub(1)?;
    fde(memory, column(row, 1)?, pc)
}

fn fde(memory: &impl Memory, at: Address, pc: Address) -> Option<Fde> {
    let mut reader = Reader::new(memory, at);
    let end = reader.entry_end()?;
    let cie = cie(memory, reader.at.offset(reader.i32()?.wrapping_neg()))?;
    let base = match cie.pointer_encoding & 0xf0 {
        0 => Address::NULL,
        PC_RELATIVE => reader.at,
        _ => return None,
    };
    let function = base.plus(reader.encoded(cie.pointer_encoding)?);
    let length = reader.encoded(cie.pointer_encoding)?;
    if cie.has_augmentation_data {
        let size = reader.unsigned()?;
        reader.skip(size);
    }
    let instructions = Span { start: reader.at, end };
    (pc.since(function) < length).then_some(Fde { cie, function, instructions })
}

fn cie(memory: &impl Memory, at: Address) -> Option<Cie> {
    let mut reader = Reader::new(memory, at);
    let end = reader.entry_end()?;
    let (0, version @ (1 | 3)) = (reader.u32()?, reader.u8()?) else { return None };
    let mut letters = [0; 8];
    let augmentation = memory.c_string(reader.at, &mut letters);
    reader.skip((augmentation.len() as u64).wrapping_add(1));
    let (code_alignment, data_alignment) = (reader.unsigned()?, reader.signed()?);
    let return_register = if version == 1 { reader.u8()?.into() } else { reader.unsigned()? };
    let mut pointer_encoding = 0;
    if let Some((&first, rest)) = augmentation.split_first() {
        let size = reader.unsigned().filter(|_| first == b'z')?;
        let data_end = reader.at.plus(size);
        for letter in rest {
            match letter {
                b'R' => pointer_encoding = reader.u8()?,
                b'L' => _ = reader.u8()?,
                b'P' => _ = reader.u8().and_then(|encoding| reader.encoded(encoding))?,
                _ => {}
            }
        }
        reader.at = data_end;
    }
    Some(Cie {
        code_alignment,
        data_alignment,
        return_register,
        instructions: Span { start: reader.at, end },
        pointer_encoding,
        has_augmentation_data: !augmentation.is_empty(),
    })
}
