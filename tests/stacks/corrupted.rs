//! The walker on a real JVM's memory, read from outside and damaged on the way: it ends, and never panics.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use jprof_walk::{
    Address, Caches, Definitions, End, Frame, Memory, Objects, OopMaps, Opinion, Output, Process, Registers,
    Request, Tables, Vm, walk,
};
use object::{Object, ObjectSymbol};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::harness::{Java, Jdk, Signal};

const PAGE: u64 = 4096;
/// More reads than any walk of at most `DEPTH` frames can need.
const MAX_READS: u64 = 50_000_000;
const DEPTH: usize = 256;

/// `Stacks parked`, which reads a private field of `Thread`.
pub fn parked(jdk: &Jdk) -> Java {
    let opens = (jdk.version > 8).then_some("--add-opens=java.base/java.lang=ALL-UNNAMED");
    jdk.java("Stacks parked").flag("-XX:+UnlockDiagnosticVMOptions").flags(opens)
}

/// A stopped process's memory, in which about one word in `rarity` is damaged.
struct Damaged {
    file: File,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
    seed: Cell<u64>,
    rarity: Cell<u64>,
    reads: Cell<u64>,
}

impl Damaged {
    fn intact_word(&self, at: u64) -> Option<u64> {
        let mut pages = self.pages.borrow_mut();
        let page = pages.entry(at / PAGE).or_insert_with(|| {
            let mut page = vec![0; PAGE as usize];
            self.file.read_exact_at(&mut page, at / PAGE * PAGE).ok().map(|()| page)
        });
        Some(u64::from_le_bytes(*page.as_ref()?[(at % PAGE) as usize..].first_chunk().unwrap()))
    }

    /// The damage is of the kinds that keep a walk going: near misses, neighbours, and pointers to themselves.
    fn word(&self, at: u64) -> Option<u64> {
        let word = self.intact_word(at)?;
        let random = (at ^ self.seed.get())
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(31)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9);
        if (random >> 32).checked_rem(self.rarity.get()) != Some(0) {
            return Some(word);
        }
        match random >> 24 & 7 {
            0 => None,
            1 => Some(0),
            2 => Some(u64::MAX),
            3 => Some(at),
            4 => Some(word ^ 1 << (random >> 16 & 63)),
            5 => Some(word.wrapping_add(random >> 16 & 0xf8).wrapping_sub(128)),
            6 => self.intact_word(at ^ random >> 16 & 0xf8),
            _ => Some(random),
        }
    }

    fn read(&self, at: Address, size: u64) -> Option<u64> {
        self.reads.set(self.reads.get() + 1);
        assert!(self.reads.get() < MAX_READS, "the walk does not end");
        let (start, skipped) = (at.0 & !7, at.0 & 7);
        let next = if skipped + size > 8 { self.word(start.checked_add(8)?)? } else { 0 };
        Some(((u128::from(next) << 64 | u128::from(self.word(start)?)) >> (8 * skipped)) as u64)
    }
}

impl Memory for Damaged {
    fn u64(&self, at: Address) -> Option<u64> {
        self.read(at, 8)
    }

    fn u32(&self, at: Address) -> Option<u32> {
        self.read(at, 4).map(|value| value as u32)
    }

    fn u16(&self, at: Address) -> Option<u16> {
        self.read(at, 2).map(|value| value as u16)
    }

    fn u8(&self, at: Address) -> Option<u8> {
        self.read(at, 1).map(|value| value as u8)
    }
}

/// The addresses of libjvm's exports in a process.
fn exports(pid: u32) -> HashMap<Vec<u8>, Address> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let first = maps.lines().find(|line| line.ends_with("/libjvm.so")).unwrap();
    let base = Address(u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap());
    let bytes = std::fs::read(&first[first.find('/').unwrap()..]).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    file.dynamic_symbols()
        .map(|symbol| (symbol.name_bytes().unwrap().to_vec(), base.plus(symbol.address())))
        .collect()
}

fn a_walk_of_damaged_memory_ends_without_a_panic(jdk: &Jdk) {
    let jvm = parked(jdk).start();
    jvm.signal(Signal::STOP);
    let threads: Vec<Address> = jvm
        .stdout()
        .lines()
        .filter_map(|line| Some(Address(line.strip_prefix("THREAD ")?.parse().unwrap())))
        .collect();
    let file = File::open(format!("/proc/{}/mem", jvm.id())).unwrap();
    let memory =
        Damaged { file, pages: RefCell::default(), seed: 0.into(), rarity: 0.into(), reads: 0.into() };
    let exports = exports(jvm.id());
    let tables = Tables::new(&memory, |name| exports.get(name.to_bytes()).copied()).unwrap();
    let (vm, oop_maps) = (Vm::read(&tables).unwrap(), OopMaps::read(&tables).unwrap());
    let blobs: Vec<_> = vm.blobs(&memory).collect();
    let process = Process { memory: &memory, vm: Some(&vm), objects: Objects::default() };

    let caches = RefCell::new(Box::<Caches>::default());
    let walk_from = |thread, registers: Option<&Registers>| {
        let (mut frames, mut definitions) = ([0; DEPTH], vec![0; 1 << 16]);
        let opinions = [Opinion::NextInstruction, Opinion::Safepoints(&oop_maps)];
        let second_opinion = Some(opinions[(memory.seed.get() & 1) as usize]);
        let request =
            Request { registers, thread: Some(thread), native_frames: true, second_opinion, depth: DEPTH };
        memory.reads.set(0);
        caches.borrow_mut().forget();
        let trace = walk(
            &process,
            request,
            &mut caches.borrow_mut(),
            Output { frames: &mut frames, definitions: &mut definitions },
        );
        assert!(trace.frames.iter().all(|&word| Frame::of_word(word).is_some()));
        let mut definitions = Definitions(trace.definitions);
        definitions.by_ref().for_each(drop);
        assert!(definitions.0.is_empty(), "a definition is half written");
        trace.end
    };
    assert!(threads.iter().all(|&thread| walk_from(thread, None) == End::Root));

    let config =
        Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let any_place = (prop::sample::select(blobs), any::<u64>(), 0..700i64, 0..40i64);
    proptest!(config, |(thread in prop::sample::select(threads), seed: u64, rarity in 2..11u32, place in prop::option::of(any_place))| {
        memory.rarity.set(0);
        let top = vm.stack_of(&memory, thread).unwrap().end;
        let registers = place.map(|(blob, offset, depth, frame)| {
            let pc = blob.code.start.plus(offset % (blob.code.end.since(blob.code.start) + 1));
            Registers::new(pc, top.words(-400 - depth), top.words(frame - 400 - depth))
        });
        memory.seed.set(seed);
        memory.rarity.set(1 << rarity);
        walk_from(thread, registers.as_ref());
    });
}
on_jdks!(a_walk_of_damaged_memory_ends_without_a_panic: jdk8, jdk25; others);
