//! The rules read from real libraries, against gimli's.

use std::path::Path;

use gimli::{CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule, UnwindSection, X86_64};
use object::{Object as _, ObjectSection};
use proptest::prelude::*;

use super::*;
use crate::testing::{Image, system_library};

const BIAS: u64 = 0x7f00_0000_0000;

/// The library's unwinding sections as they would be mapped: `.eh_frame`, then its header.
fn load(path: &Path) -> (Image, Object) {
    let bytes = std::fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mut image = Image::default();
    for name in [".eh_frame", ".eh_frame_hdr"] {
        let section = file.section_by_name(name).unwrap();
        image.add(Address(BIAS + section.address()), section.data().unwrap().to_vec());
    }
    let object = Object { eh_frame_hdr: image.regions[1].0, ..Object::default() };
    (image, object)
}

/// Compares the first and last address of every row, and gives the number of rows.
fn compare_with_gimli(path: &Path) -> usize {
    let (image, object) = load(path);
    let (start, bytes) = &image.regions[0];
    let section = EhFrame::new(bytes, LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(start.0);
    let (mut entries, mut context, mut rows) = (section.entries(&bases), gimli::UnwindContext::new(), 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let description = partial.parse(EhFrame::cie_from_offset).unwrap();
        let mut table = description.rows(&section, &bases, &mut context).unwrap();
        while let Some(row) = table.next_row().unwrap() {
            let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { continue };
            let (saved_fp, fp_offset) = match row.register(X86_64::RBP) {
                None | Some(RegisterRule::SameValue) => (SavedFp::Unchanged, 0),
                Some(RegisterRule::Offset(offset)) => (SavedFp::FromBase, offset as i32),
                Some(RegisterRule::Expression(_)) => continue,
                Some(_) => (SavedFp::Lost, 0),
            };
            let (register, offset) = (register.0 as u8, offset as i32);
            let expected = match row.register(X86_64::RA) {
                Some(RegisterRule::Offset(-8)) => {
                    Rule { base: Base::Register, register, offset, addend: 0, saved_fp, fp_offset }
                }
                Some(RegisterRule::Undefined) => Rule { base: Base::Root, ..Rule::default() },
                _ => Rule::default(),
            };
            let addresses = row.start_address()..row.end_address();
            for pc in [addresses.clone().next(), addresses.clone().next_back()].into_iter().flatten() {
                assert_eq!(
                    object.rule(&image, Address(pc)),
                    expected,
                    "{} at {:#x}",
                    path.display(),
                    pc - BIAS
                );
            }
            rows += 1;
        }
    }
    rows
}

#[test]
fn rules_are_those_that_gimli_finds_in_c_and_rust_code() {
    assert!(compare_with_gimli(&system_library("libc.so")) > 10_000);
    assert!(compare_with_gimli(&system_library("ld-linux")) > 500);
    assert!(compare_with_gimli(&std::env::current_exe().unwrap()) > 10_000);
}

#[test]
fn a_plt_entry_has_one_more_word_on_the_stack_after_its_push() {
    let path = system_library("libc.so");
    let (image, object) = load(&path);
    let bytes = std::fs::read(path).unwrap();
    let plt = object::File::parse(&*bytes).unwrap().section_by_name(".plt").unwrap().address();
    let offset_at = |byte: u64| object.rule(&image, Address(BIAS + plt + 16 + byte)).offset;
    assert_eq!([offset_at(0), offset_at(15)], [8, 16]);
}

#[test]
fn damaged_sections_give_a_rule_or_none_and_never_a_panic() {
    let (image, object) = load(&system_library("ld-linux"));
    let damage = prop::collection::vec((0..2usize, any::<prop::sample::Index>(), any::<u8>()), 1..400);
    proptest!(crate::testing::seeded(100), |(damage in damage)| {
        let mut image = image.clone();
        for (region, index, byte) in damage {
            *index.get_mut(&mut image.regions[region].1) = byte;
        }
        for pc in (0..0x30000).step_by(499) {
            object.rule(&image, Address(BIAS + pc));
        }
    });
}
