//! Memory made of byte vectors, for tests.

use std::path::{Path, PathBuf};

use object::{Object as _, ObjectSection};

use crate::memory::{Address, Memory};
use crate::native::Object;

/// Some readable regions.
#[derive(Clone, Debug, Default)]
pub struct Image {
    pub regions: Vec<(Address, Vec<u8>)>,
}

impl Image {
    pub fn of(start: Address, bytes: Vec<u8>) -> Image {
        Image { regions: vec![(start, bytes)] }
    }

    pub fn add(&mut self, start: Address, bytes: Vec<u8>) {
        self.regions.push((start, bytes));
    }

    fn read<const N: usize>(&self, at: Address) -> Option<[u8; N]> {
        self.regions
            .iter()
            .find_map(|(start, bytes)| bytes.get(at.since(*start) as usize..)?.first_chunk().copied())
    }
}

impl Memory for Image {
    fn u64(&self, at: Address) -> Option<u64> {
        self.read(at).map(u64::from_le_bytes)
    }

    fn u32(&self, at: Address) -> Option<u32> {
        self.read(at).map(u32::from_le_bytes)
    }

    fn u16(&self, at: Address) -> Option<u16> {
        self.read(at).map(u16::from_le_bytes)
    }

    fn u8(&self, at: Address) -> Option<u8> {
        self.read(at).map(u8::from_le_bytes)
    }
}

/// The file of a library that this process has loaded.
pub fn system_library(name: &str) -> PathBuf {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let path =
        maps.lines().filter_map(|line| line.split_whitespace().nth(5)).find(|path| path.contains(name));
    path.unwrap_or_else(|| panic!("{name} is not loaded")).into()
}

/// Where [`load`] puts a library.
pub const BIAS: u64 = 0x7f00_0000_0000;

/// The library's unwinding sections as they would be mapped: `.eh_frame`, then its header.
pub fn load(path: &Path) -> (Image, Object) {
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

/// Settings for a property test that tries the same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
