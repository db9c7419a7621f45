//! Reads the parts of a 64-bit little-endian ELF file that lead to its symbols, and no others.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader, NoteIterator};

use super::MAX_NAME_BYTES;

/// A file may be sparse, so its length bounds nothing.
const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_NOTES_BYTES: u64 = 64 << 10;

pub(super) type Section = SectionHeader64<LE>;
pub(super) type Segment = ProgramHeader64<LE>;

/// The bytes of an ELF object.
pub(super) enum Image {
    File(File),
    Bytes(Vec<u8>),
    /// A process's memory, and the address at which the object's header is mapped.
    Mapped(File, u64),
}

impl Image {
    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> Option<usize> {
        match self {
            Image::File(file) => file.read_at(buffer, offset).ok(),
            Image::Mapped(memory, start) => memory.read_at(buffer, start.checked_add(offset)?).ok(),
            Image::Bytes(bytes) => {
                std::io::Read::read(&mut bytes.get(usize::try_from(offset).ok()?..)?, buffer).ok()
            }
        }
    }

    /// Exactly `length` bytes.
    pub(super) fn bytes(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(length).filter(|&length| length <= MAX_READ_BYTES)? as usize];
        (self.read_at(&mut bytes, offset)? == bytes.len()).then_some(bytes)
    }

    /// Exactly `count` structures.
    pub(super) fn array<T: Pod>(&self, offset: u64, count: u64) -> Option<Vec<T>> {
        let bytes = self.bytes(offset, count.checked_mul(size_of::<T>() as u64)?)?;
        pod::slice_from_all_bytes(&bytes).ok().map(<[T]>::to_vec)
    }

    /// The bytes up to a NUL, cut at the longest name.
    pub(super) fn string(&self, offset: u64) -> Option<Vec<u8>> {
        let mut buffer = [0; MAX_NAME_BYTES];
        let length = self.read_at(&mut buffer, offset)?;
        buffer.get(..length)?.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
    }
}

/// An ELF object with its headers read.
pub(super) struct Elf {
    pub(super) image: Image,
    pub(super) sections: Vec<Section>,
    pub(super) segments: Vec<Segment>,
    pub(super) machine: elf::Machine,
    section_names: u64,
}

impl Elf {
    pub(super) fn parse(image: Image) -> Option<Elf> {
        let bytes = image.bytes(0, size_of::<FileHeader64<LE>>() as u64)?;
        let header = FileHeader64::<LE>::parse(bytes.as_slice()).ok()?;
        header.endian().ok()?;
        let segments = image.array(header.e_phoff(LE), header.e_phnum(LE).into()).unwrap_or_default();
        let sections: Vec<Section> = match image {
            // Section headers are not loaded.
            Image::Mapped(..) => Vec::new(),
            _ => image.array(header.e_shoff(LE), header.e_shnum(LE).into()).unwrap_or_default(),
        };
        let names = sections.get(usize::from(header.e_shstrndx(LE).0));
        let section_names = names.map_or(0, |section| section.sh_offset.get(LE));
        Some(Elf { image, sections, segments, machine: header.e_machine(LE), section_names })
    }

    pub(super) fn section_of_type(&self, kind: elf::SectionType) -> Option<&Section> {
        self.sections.iter().find(|section| section.sh_type.get(LE) == kind)
    }

    pub(super) fn section_named(&self, name: &str) -> Option<&Section> {
        let wanted = [name.as_bytes(), b"\0"].concat();
        self.sections.iter().filter(|section| section.sh_type.get(LE) == elf::SHT_PROGBITS).find(|section| {
            let offset = self.section_names.saturating_add(section.sh_name.get(LE).into());
            self.image.bytes(offset, wanted.len() as u64).is_some_and(|found| found == wanted)
        })
    }

    /// The whole of a section, as structures.
    pub(super) fn contents<T: Pod>(&self, section: &Section) -> Option<Vec<T>> {
        self.image.array(section.sh_offset.get(LE), section.sh_size.get(LE) / size_of::<T>() as u64)
    }

    /// Where in the image a virtual address is.
    pub(super) fn offset_of(&self, address: u64) -> Option<u64> {
        let mut loads = self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD);
        let within = |load: &Segment| address.checked_sub(load.p_vaddr.get(LE));
        let first = loads.clone().next()?;
        let load = loads.find(|load| within(load).is_some_and(|within| within < load.p_filesz.get(LE)))?;
        let base = if matches!(self.image, Image::Mapped(..)) { first } else { load };
        base.p_offset.get(LE).checked_add(within(base)?)
    }

    /// The GNU build id; empty if there is none.
    pub(super) fn build_id(&self) -> Vec<u8> {
        let sections = self.sections.iter().filter(|section| section.sh_type.get(LE) == elf::SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_NOTE);
        let mut places = sections
            .map(|notes| (notes.sh_offset.get(LE), notes.sh_size.get(LE), notes.sh_addralign.get(LE)))
            .chain(segments.filter_map(|notes| {
                Some((self.offset_of(notes.p_vaddr.get(LE))?, notes.p_filesz.get(LE), notes.p_align.get(LE)))
            }));
        let found = places.find_map(|(offset, size, alignment)| {
            let bytes = self.image.bytes(offset, size.min(MAX_NOTES_BYTES))?;
            let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, alignment, &bytes).ok()?;
            std::iter::from_fn(|| notes.next().ok()?)
                .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
                .map(|note| note.desc().to_vec())
        });
        found.unwrap_or_default()
    }

    /// The name of the separate debug file, and its CRC-32.
    pub(super) fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let offset = self.section_named(".gnu_debuglink")?.sh_offset.get(LE);
        let name = self.image.string(offset)?;
        let checksum =
            self.image.bytes(offset.checked_add((name.len() as u64 + 1).next_multiple_of(4))?, 4)?;
        Some((name, u32::from_le_bytes(checksum.try_into().ok()?)))
    }

    /// The CRC-32 of the whole image, as a debug link gives it; `None` if that is too much to read.
    pub(super) fn checksum(&self) -> Option<u32> {
        const MAX_FILE_BYTES: u64 = 1 << 30;
        let (mut crc, mut buffer, mut offset) = (flate2::Crc::new(), vec![0; 64 << 10], 0);
        while offset < MAX_FILE_BYTES {
            match self.image.read_at(&mut buffer, offset)? {
                0 => return Some(crc.sum()),
                length => {
                    crc.update(buffer.get(..length)?);
                    offset += length as u64;
                }
            }
        }
        None
    }
}
