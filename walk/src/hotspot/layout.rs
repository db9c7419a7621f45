//! The offsets of the fields that a walk reads, found by name. What differs between releases ends here.

use super::tables::{LayoutError, Tables};
use crate::memory::{Address, Memory};

/// Where a structure keeps the address of one of its parts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    /// In the pointer at this offset.
    Pointer(u64),
    /// As an `int` at this offset, counted from the structure.
    Inside(u64),
    /// As the `int` at `offset`, counted from the pointer at `base`.
    Outside { base: u64, offset: u64 },
    /// As the 16 bits at `offset`, counted from the section that the `int` at `section` locates in the structure.
    InSection { section: u64, offset: u64 },
}

impl Part {
    pub fn of(self, memory: &impl Memory, structure: Address) -> Option<Address> {
        match self {
            Part::Pointer(field) => memory.address(structure.plus(field)),
            Part::Inside(field) => Some(structure.offset(memory.int(structure.plus(field))?)),
            Part::Outside { base, offset } => {
                Some(memory.address(structure.plus(base))?.offset(memory.int(structure.plus(offset))?))
            }
            Part::InSection { section, offset } => {
                let section = Part::Inside(section).of(memory, structure)?;
                Some(section.plus(memory.u16(structure.plus(offset))?.into()))
            }
        }
    }
}

/// `HeapBlock` and `CodeBlob`.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlobLayout {
    pub block_size: u64,
    pub block_length: u64,
    pub block_used: u64,
    pub name: u64,
    pub frame_size: u64,
    pub frame_complete: u64,
    pub code_start: Part,
    pub code_end: Part,
}

impl BlobLayout {
    pub fn read(tables: &Tables<impl Memory>) -> Result<Self, LayoutError> {
        let blob = |field| tables.offset("CodeBlob", field);
        Ok(BlobLayout {
            block_size: tables.size("HeapBlock")?,
            block_length: tables.offset("HeapBlock::Header", "_length")?,
            block_used: tables.offset("HeapBlock::Header", "_used")?,
            name: blob("_name")?,
            frame_size: blob("_frame_size")?,
            frame_complete: blob("_frame_complete_offset")?,
            code_start: blob("_code_begin")
                .map(Part::Pointer)
                .or_else(|_| blob("_code_offset").map(Part::Inside))?,
            code_end: Part::Inside(blob("_data_offset")?),
        })
    }
}

/// `nmethod` and its debug information.
#[derive(Clone, Copy, Debug)]
pub(super) struct NmethodLayout {
    pub method: u64,
    pub compile_id: u64,
    pub tier: u64,
    pub original_pc: u64,
    pub stubs: Part,
    pub metadata: Part,
    pub scopes: Part,
    pub pcs_start: Part,
    pub pcs_end: Part,
    pub pc_size: u64,
    pub pc_offset: u64,
    pub pc_scope: u64,
    pub oop_maps: u64,
    pub oop_map_count: u64,
}

impl NmethodLayout {
    pub fn read(tables: &Tables<impl Memory>) -> Result<Self, LayoutError> {
        let field = |name| tables.offset("nmethod", name).or_else(|_| tables.offset("CompiledMethod", name));
        let inside = |name| field(name).map(Part::Inside);
        let [metadata, scopes, pcs_start, pcs_end] = match field("_immutable_data") {
            // From JDK 23 on, debug information is outside the code heap.
            Ok(base) => {
                let immutable = |name| field(name).map(|offset| Part::Outside { base, offset });
                let blob = |name| tables.offset("CodeBlob", name);
                let metadata = match blob("_mutable_data") {
                    // From JDK 25 on, so is the metadata, after the relocations.
                    Ok(base) => Part::Outside { base, offset: blob("_relocation_size")? },
                    Err(_) => {
                        Part::InSection { section: blob("_data_offset")?, offset: field("_metadata_offset")? }
                    }
                };
                let scopes = immutable("_scopes_data_offset")?;
                [metadata, scopes, immutable("_scopes_pcs_offset")?, scopes]
            }
            Err(_) => [
                inside("_metadata_offset")?,
                field("_scopes_data_begin").map(Part::Pointer).or_else(|_| inside("_scopes_data_offset"))?,
                inside("_scopes_pcs_offset")?,
                inside("_dependencies_offset")?,
            ],
        };
        Ok(NmethodLayout {
            method: field("_method")?,
            compile_id: field("_compile_id")?,
            tier: field("_comp_level")?,
            original_pc: field("_orig_pc_offset")?,
            stubs: inside("_stub_offset")?,
            metadata,
            scopes,
            pcs_start,
            pcs_end,
            pc_size: tables.size("PcDesc")?,
            pc_offset: tables.offset("PcDesc", "_pc_offset")?,
            pc_scope: tables.offset("PcDesc", "_scope_decode_offset")?,
            oop_maps: tables.offset("CodeBlob", "_oop_maps")?,
            oop_map_count: tables
                .offset("ImmutableOopMapSet", "_count")
                .or_else(|_| tables.offset("OopMapSet", "_om_count"))?,
        })
    }
}

/// Which structure holds the index of a class's source file name, and where.
#[derive(Clone, Copy, Debug)]
pub(super) enum SourceFile {
    InPool(u64),
    InClass(u64),
}

/// `Method`, and what leads from it to its names.
#[derive(Clone, Copy, Debug)]
pub(super) struct MethodLayout {
    pub constant_part: u64,
    pub access_flags: u64,
    pub pool: u64,
    pub flags: u64,
    pub has_lines: u16,
    pub code_size: u64,
    pub name_index: u64,
    pub signature_index: u64,
    /// The size of `ConstMethod`, which the bytecodes follow.
    pub code: u64,
    pub pool_holder: u64,
    pub pool_length: u64,
    /// The size of `ConstantPool`, which the entries follow.
    pub pool_entries: u64,
    pub source_file: SourceFile,
    pub class_name: u64,
    pub symbol_length: u64,
    pub symbol_text: u64,
    /// The 16 random bits of a `Symbol`.
    pub symbol_hash: u64,
}

impl MethodLayout {
    pub fn read(tables: &Tables<impl Memory>) -> Result<Self, LayoutError> {
        let constant_part = |field| tables.offset("ConstMethod", field);
        let source_file = |owner| tables.offset(owner, "_source_file_name_index");
        Ok(MethodLayout {
            constant_part: tables.offset("Method", "_constMethod")?,
            access_flags: tables.offset("Method", "_access_flags")?,
            pool: constant_part("_constants")?,
            flags: constant_part("_flags").or_else(|_| constant_part("_flags._flags"))?,
            has_lines: tables
                .constant("ConstMethod::_has_linenumber_table")
                .or_else(|_| tables.constant("ConstMethodFlags::_misc_has_linenumber_table"))?
                as u16,
            code_size: constant_part("_code_size")?,
            name_index: constant_part("_name_index")?,
            signature_index: constant_part("_signature_index")?,
            code: tables.size("ConstMethod")?,
            pool_holder: tables.offset("ConstantPool", "_pool_holder")?,
            pool_length: tables.offset("ConstantPool", "_length")?,
            pool_entries: tables.size("ConstantPool")?,
            source_file: source_file("ConstantPool")
                .map(SourceFile::InPool)
                .or_else(|_| source_file("InstanceKlass").map(SourceFile::InClass))?,
            class_name: tables.offset("Klass", "_name")?,
            symbol_length: tables.offset("Symbol", "_length")?,
            symbol_text: tables.offset("Symbol", "_body")?,
            symbol_hash: tables.offset("Symbol", "_identity_hash").or_else(|_| {
                tables.offset("Symbol", "_hash_and_refcount").map(|both| both.wrapping_add(2))
            })?,
        })
    }
}

/// `JavaThread`, and the records of its calls between Java and native code.
#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadLayout {
    pub stack_base: u64,
    pub stack_size: u64,
    pub anchor: u64,
    pub anchor_sp: u64,
    pub anchor_pc: u64,
    pub anchor_fp: u64,
    /// In words from an entry frame's frame pointer.
    pub call_wrapper_slot: i64,
    pub call_wrapper_anchor: u64,
}

impl ThreadLayout {
    pub fn read(tables: &Tables<impl Memory>) -> Result<Self, LayoutError> {
        let thread = |field| tables.offset("JavaThread", field).or_else(|_| tables.offset("Thread", field));
        let anchor = |field| tables.offset("JavaFrameAnchor", field);
        Ok(ThreadLayout {
            stack_base: thread("_stack_base")?,
            stack_size: thread("_stack_size")?,
            anchor: thread("_anchor")?,
            anchor_sp: anchor("_last_Java_sp")?,
            anchor_pc: anchor("_last_Java_pc")?,
            anchor_fp: anchor("_last_Java_fp")?,
            call_wrapper_slot: tables.constant("frame::entry_frame_call_wrapper_offset")?,
            call_wrapper_anchor: tables.offset("JavaCallWrapper", "_anchor")?,
        })
    }
}

/// `vframeArray`: what a compiled frame held, while it is being replaced by interpreted ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeoptimizationLayout {
    pub thread_array: u64,
    pub caller: u64,
    pub frame_size: u64,
    pub count: u64,
    pub elements: u64,
    pub element_size: u64,
    pub element_method: u64,
    pub element_bci: u64,
}

impl DeoptimizationLayout {
    pub fn read(tables: &Tables<impl Memory>) -> Result<Self, LayoutError> {
        let element_size = tables.size("vframeArrayElement")?;
        Ok(DeoptimizationLayout {
            thread_array: tables.offset("JavaThread", "_vframe_array_head")?,
            caller: tables.offset("vframeArray", "_caller")?,
            frame_size: tables.size("frame")?,
            count: tables.offset("vframeArray", "_frames")?,
            // The structure ends with its first element.
            elements: tables.size("vframeArray")?.wrapping_sub(element_size),
            element_size,
            element_method: tables.offset("vframeArrayElement", "_method")?,
            element_bci: tables.offset("vframeArrayElement", "_bci")?,
        })
    }
}
