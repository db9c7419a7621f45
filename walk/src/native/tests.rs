//! The rules read from real libraries, against gimli's.

use std::path::Path;

use gimli::{CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule, UnwindSection};
use proptest::prelude::*;

use super::*;
use crate::arch::dwarf::{self, ReturnAddress};
use crate::testing::{BIAS, load, system_library};

/// Compares the first and last address of every row, and gives the number of rows.
fn compare_with_gimli(path: &Path) -> usize {
    let (image, object) = load(path);
    let (start, bytes) = &image.regions[0];
    let section = EhFrame::new(bytes, LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(start.0);
    let (mut entries, mut context, mut rows) = (section.entries(&bases), gimli::UnwindContext::new(), 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
        let mut table = fde.rows(&section, &bases, &mut context).unwrap();
        while let Some(row) = table.next_row().unwrap() {
            let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { continue };
            let (saved_fp, fp_offset) = match row.register(gimli::Register(dwarf::FP.into())) {
                None | Some(RegisterRule::SameValue) => (SavedFp::Unchanged, 0),
                Some(RegisterRule::Offset(offset)) => (SavedFp::FromBase, offset as i32),
                Some(RegisterRule::Expression(_)) => continue,
                Some(_) => (SavedFp::Lost, 0),
            };
            let (register, offset) = (register.0 as u8, offset as i32);
            let rule_with = |found: Option<ReturnAddress>| {
                let rule = |return_address| Rule {
                    base: Base::Register,
                    register,
                    offset,
                    addend: 0,
                    saved_fp,
                    fp_offset,
                    return_address,
                };
                found.map(rule).unwrap_or_default()
            };
            let expected = match row.register(fde.cie().return_address_register()) {
                Some(RegisterRule::Offset(at)) => rule_with(ReturnAddress::saved_at(at as i32)),
                None | Some(RegisterRule::SameValue) => rule_with(ReturnAddress::IN_ITS_REGISTER),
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
