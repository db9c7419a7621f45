//! The tables in which libjvm describes its own structures for debuggers: `gHotSpotVMStructs` and its kin.

use core::ffi::CStr;
use core::fmt;

use crate::memory::{Address, Memory};

/// More rows than any table has; stops the search in one that has lost its end.
const MAX_ROWS: u64 = 20_000;

/// Why this JVM's structures cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayoutError {
    /// libjvm does not export this symbol.
    NoSymbol(&'static CStr),
    /// The tables lack this member of this type.
    NoEntry(&'static str, &'static str),
    /// This structure is not as the tables say.
    Implausible(&'static str),
    /// Its memory cannot be read safely yet.
    NoFaultHandler,
}

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoSymbol(name) => {
                write!(f, "the JVM does not export {}", name.to_str().unwrap_or_default())
            }
            Self::NoEntry(owner, name) => write!(f, "the JVM does not describe {owner}::{name}"),
            Self::Implausible(what) => write!(f, "the JVM's {what} is not laid out as expected"),
            Self::NoFaultHandler => write!(f, "jprof's fault handler is not installed"),
        }
    }
}

impl core::error::Error for LayoutError {}

/// An array of rows that begin with a name and end at a null one.
#[derive(Clone, Copy)]
struct Table {
    rows: Address,
    stride: u64,
    name: u64,
    value: u64,
}

/// Looks up HotSpot's fields, sizes, constants and flags by name.
pub struct Tables<'m, M> {
    pub(super) memory: &'m M,
    fields: Table,
    field_name: u64,
    static_address: u64,
    types: Table,
    constants: Table,
}

impl<'m, M: Memory> Tables<'m, M> {
    /// `symbol` gives the address of a variable that libjvm exports.
    pub fn new(memory: &'m M, symbol: impl Fn(&CStr) -> Option<Address>) -> Result<Self, LayoutError> {
        let read = |name| symbol(name).and_then(|at| memory.u64(at)).ok_or(LayoutError::NoSymbol(name));
        let table = |[rows, stride, name, value]: [&'static CStr; 4]| {
            Ok(Table {
                rows: Address(read(rows)?),
                stride: read(stride)?,
                name: read(name)?,
                value: read(value)?,
            })
        };
        Ok(Tables {
            memory,
            fields: table([
                c"gHotSpotVMStructs",
                c"gHotSpotVMStructEntryArrayStride",
                c"gHotSpotVMStructEntryTypeNameOffset",
                c"gHotSpotVMStructEntryOffsetOffset",
            ])?,
            field_name: read(c"gHotSpotVMStructEntryFieldNameOffset")?,
            static_address: read(c"gHotSpotVMStructEntryAddressOffset")?,
            types: table([
                c"gHotSpotVMTypes",
                c"gHotSpotVMTypeEntryArrayStride",
                c"gHotSpotVMTypeEntryTypeNameOffset",
                c"gHotSpotVMTypeEntrySizeOffset",
            ])?,
            constants: table([
                c"gHotSpotVMIntConstants",
                c"gHotSpotVMIntConstantEntryArrayStride",
                c"gHotSpotVMIntConstantEntryNameOffset",
                c"gHotSpotVMIntConstantEntryValueOffset",
            ])?,
        })
    }

    /// Whether the pointer at this place is to a string that is exactly `name`.
    fn names(&self, pointer: Address, name: &str) -> bool {
        self.memory.address(pointer).is_some_and(|text| {
            self.memory.holds(text, name.as_bytes())
                && self.memory.u8(text.plus(name.len() as u64)) == Some(0)
        })
    }

    fn rows(&self, table: Table, name: &str) -> impl Iterator<Item = Address> {
        (0..MAX_ROWS)
            .map(move |index| table.rows.element(index, table.stride))
            .take_while(move |row| self.memory.u64(row.plus(table.name)).is_some_and(|text| text != 0))
            .filter(move |row| self.names(row.plus(table.name), name))
    }

    fn member(&self, owner: &'static str, name: &'static str, column: u64) -> Result<u64, LayoutError> {
        let row = self.rows(self.fields, owner).find(|row| self.names(row.plus(self.field_name), name));
        row.and_then(|row| self.memory.u64(row.plus(column))).ok_or(LayoutError::NoEntry(owner, name))
    }

    /// The offset of a field in its structure.
    pub fn offset(&self, owner: &'static str, field: &'static str) -> Result<u64, LayoutError> {
        self.member(owner, field, self.fields.value)
    }

    /// The address of a static field.
    pub fn address(&self, owner: &'static str, field: &'static str) -> Result<Address, LayoutError> {
        self.member(owner, field, self.static_address).map(Address)
    }

    /// The value of a static field that is a pointer.
    pub fn pointer(&self, owner: &'static str, field: &'static str) -> Result<Address, LayoutError> {
        self.memory.address(self.address(owner, field)?).ok_or(LayoutError::Implausible(owner))
    }

    /// The value of a static field that is an `int`.
    pub fn int(&self, owner: &'static str, field: &'static str) -> Result<i64, LayoutError> {
        self.memory.int(self.address(owner, field)?).ok_or(LayoutError::Implausible(owner))
    }

    /// The size of a structure.
    pub fn size(&self, name: &'static str) -> Result<u64, LayoutError> {
        let row = self.rows(self.types, name).next();
        row.and_then(|row| self.memory.u64(row.plus(self.types.value)))
            .ok_or(LayoutError::NoEntry(name, "sizeof"))
    }

    /// The value of an integer constant.
    pub fn constant(&self, name: &'static str) -> Result<i64, LayoutError> {
        let row = self.rows(self.constants, name).next();
        row.and_then(|row| self.memory.int(row.plus(self.constants.value)))
            .ok_or(LayoutError::NoEntry("", name))
    }

    /// The address of the value of a `-XX` flag.
    pub fn flag(&self, name: &str) -> Option<Address> {
        let owner = if self.size("JVMFlag").is_ok() { "JVMFlag" } else { "Flag" };
        let flags = Table {
            rows: self.pointer(owner, "flags").ok()?,
            stride: self.size(owner).ok()?,
            name: self.offset(owner, "_name").ok()?,
            value: self.offset(owner, "_addr").ok()?,
        };
        self.memory.address(self.rows(flags, name).next()?.plus(flags.value))
    }

    /// Whether a boolean `-XX` flag exists and is on.
    pub fn is_on(&self, flag: &str) -> bool {
        self.flag(flag).and_then(|value| self.memory.u8(value)).is_some_and(|value| value != 0)
    }

    /// Whether the collector moves objects while threads run, so that only its barriers lead to the valid copy.
    pub fn moves_objects_concurrently(&self) -> bool {
        self.is_on("UseZGC") || self.is_on("UseShenandoahGC")
    }

    /// Whether the collector is ZGC with two generations. JDK 24 dropped the flag, with the older kind.
    pub fn is_generational_zgc(&self) -> bool {
        self.is_on("UseZGC") && (self.is_on("ZGenerational") || self.release().is_ok_and(|it| it >= 24))
    }

    /// The JDK's feature release, such as 8 or 21.
    pub fn release(&self) -> Result<u32, LayoutError> {
        // Up to JDK 8, which is the last with a single code heap, HotSpot had version numbers of its own.
        let major = self.int("Abstract_VM_Version", "_vm_major_version")? as u32;
        Ok(if self.address("CodeCache", "_heap").is_ok() { major.saturating_sub(17) } else { major })
    }
}
