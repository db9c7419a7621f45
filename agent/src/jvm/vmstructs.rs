//! Single look-ups in the tables by which HotSpot describes its own structures.

use std::ffi::CStr;

use jprof_walk::{Address, Memory};

use super::Jvm;
use crate::signal::fault::SafeMemory;

fn exported(jvm: &Jvm, name: &CStr) -> Option<u64> {
    SafeMemory.u64(Address(jvm.symbol(name)? as u64))
}

/// Whether the pointer at `at` leads to this C string.
pub fn points_to_text(at: Address, text: &str) -> bool {
    SafeMemory.u64(at).filter(|&start| start != 0).is_some_and(|start| {
        text.bytes().chain([0]).zip(start..).all(|(byte, at)| SafeMemory.u8(Address(at)) == Some(byte))
    })
}

fn entries(
    jvm: &Jvm,
    table: &CStr,
    stride: &CStr,
    name: u64,
) -> Option<impl Iterator<Item = Address> + use<>> {
    let (first, stride) = (Address(exported(jvm, table)?), exported(jvm, stride)?);
    let all = std::iter::successors(Some(first), move |entry| Some(entry.plus(stride)));
    Some(all.take_while(move |entry| SafeMemory.u64(entry.plus(name)).is_some_and(|text| text != 0)))
}

fn field_column(jvm: &Jvm, types: &[&str], field: &str, column: &CStr) -> Option<u64> {
    let type_name = exported(jvm, c"gHotSpotVMStructEntryTypeNameOffset")?;
    let field_name = exported(jvm, c"gHotSpotVMStructEntryFieldNameOffset")?;
    let entry = entries(jvm, c"gHotSpotVMStructs", c"gHotSpotVMStructEntryArrayStride", type_name)?.find(
        |entry| {
            points_to_text(entry.plus(field_name), field)
                && types.iter().any(|name| points_to_text(entry.plus(type_name), name))
        },
    )?;
    SafeMemory.u64(entry.plus(exported(jvm, column)?))
}

/// The offset of a field in whichever of these types has it.
pub fn offset(jvm: &Jvm, types: &[&str], field: &str) -> Option<u64> {
    field_column(jvm, types, field, c"gHotSpotVMStructEntryOffsetOffset")
}

/// The address of a static field of whichever of these types has it.
pub fn address(jvm: &Jvm, types: &[&str], field: &str) -> Option<Address> {
    field_column(jvm, types, field, c"gHotSpotVMStructEntryAddressOffset").map(Address)
}

/// The size of whichever of these types exists.
pub fn size(jvm: &Jvm, types: &[&str]) -> Option<u64> {
    let type_name = exported(jvm, c"gHotSpotVMTypeEntryTypeNameOffset")?;
    let entry = entries(jvm, c"gHotSpotVMTypes", c"gHotSpotVMTypeEntryArrayStride", type_name)?
        .find(|entry| types.iter().any(|name| points_to_text(entry.plus(type_name), name)))?;
    SafeMemory.u64(entry.plus(exported(jvm, c"gHotSpotVMTypeEntrySizeOffset")?))
}
