//! The `bytecode` crate's classes, verified, run and compiled by real JVMs, and read by ASM.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use jprof_bytecode::{AccessFlags, ClassFile, HookProbe, Method, Operand, Probes, Refusal};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::harness::{Java, Jdk, maven, scratch};

const PROBE_CLASS: &str = "Probed";

/// Class files with their names. `jvm-tests/Probed.java` reads and writes the same form.
#[derive(Clone)]
struct Pack(Vec<(String, Vec<u8>)>);

impl Pack {
    fn of(jdk: &Jdk, sources: impl IntoIterator<Item: AsRef<OsStr>>) -> Pack {
        let directory = scratch();
        let path = directory.path().join("pack");
        quick(jdk.java("Probed pack")).arg(&path).args(sources).run().success();
        let bytes = fs::read(path).unwrap();
        let mut rest = &bytes[..];
        let mut sized = |width: usize| {
            let length = rest.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
            rest.split_off(..length).map(<[u8]>::to_vec)
        };
        let mut classes: Vec<_> =
            std::iter::from_fn(|| Some((String::from_utf8(sized(2)?).unwrap(), sized(4)?))).collect();
        classes.sort();
        Pack(classes)
    }

    fn save(&self, path: PathBuf) -> PathBuf {
        let entry = |(name, bytes): &(String, Vec<u8>)| {
            [&(name.len() as u16).to_be_bytes(), name.as_bytes(), &(bytes.len() as u32).to_be_bytes(), bytes]
                .concat()
        };
        fs::write(&path, self.0.iter().flat_map(entry).collect::<Vec<_>>()).unwrap();
        path
    }

    fn class(&self, name: &str) -> &[u8] {
        &self.0.iter().find(|(each, _)| each == name).unwrap().1
    }

    /// With probes in every method that has code, and the methods that were refused.
    fn probed(&self, choose: Choice) -> (Pack, Vec<(String, Refusal)>) {
        let (mut id, mut refused) = (0, Vec::new());
        let rewrite = |(name, bytes): &(String, Vec<u8>)| {
            let class = ClassFile::parse(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
            let rewritten = class.rewrite(PROBE_CLASS, |method| {
                id += 1;
                // Ids of each size, since each has its own instruction.
                if method.has_code() { choose(method, id << (id % 4 * 5)) } else { Probes::default() }
            });
            for (index, refusal) in rewritten.refused {
                refused.push((format!("{name}.{}", class.methods()[index].name().escape_ascii()), refusal));
            }
            (name.clone(), rewritten.bytes.unwrap_or_else(|| bytes.clone()))
        };
        (Pack(self.0.iter().map(rewrite).collect()), refused)
    }

    /// What `Probed MODE` prints about this pack and the probed one, none of which may be a complaint.
    fn judge(&self, probed: &Pack, java: Java) -> String {
        let directory = scratch();
        let paths =
            [self.save(directory.path().join("original")), probed.save(directory.path().join("probed"))];
        let output = java.args(paths).run().success().stdout;
        let complaint =
            output.find("WRONG").map(|start| output[start..].lines().take(60).collect::<Vec<_>>());
        assert!(complaint.is_none(), "{}", complaint.unwrap().join("\n"));
        output
    }
}

type Choice = fn(&Method, u32) -> Probes;

fn traced(_: &Method, id: u32) -> Probes {
    Probes { hooks: Vec::new(), trace: Some(id) }
}

/// Two hooks, with each operand that the method has, around a trace.
fn hooked(method: &Method, id: u32) -> Probes {
    let only_if = |has: bool, operand| if has { operand } else { Operand::None };
    let descriptor = method.descriptor();
    let this = only_if(!method.access().contains(AccessFlags::STATIC), Operand::This);
    let argument = match descriptor {
        [b'(', b'L' | b'[', ..] => Operand::Argument(0),
        [b'(', b'J' | b'D' | b'I', b'L', ..] => Operand::Argument(1),
        _ => Operand::None,
    };
    let hooks = vec![
        HookProbe {
            id: id + 1,
            entry: [this, argument],
            exit: only_if(descriptor.ends_with(b";"), Operand::Result),
        },
        HookProbe {
            id: id + 2,
            entry: [Operand::None; 2],
            exit: if method.name() == b"<init>" { this } else { argument },
        },
    ];
    Probes { hooks, trace: Some(id) }
}

fn quick(java: Java) -> Java {
    java.flags(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
}

fn with_asm(program: &str) -> Option<Java> {
    Some(quick(Jdk::any().java(program)).jars(maven::jars(maven::ASM)?))
}

fn shapes() -> Option<&'static Pack> {
    static SHAPES: OnceLock<Option<Pack>> = OnceLock::new();
    let assemble = || {
        let directory = scratch();
        with_asm("bytecode/OddShapes")?.arg(directory.path()).run().success();
        Some(Pack::of(Jdk::any(), [directory.path(), &Jdk::any().java("JavacShapes").classes()]))
    };
    SHAPES.get_or_init(assemble).as_ref()
}

fn probed_code_does_the_same_and_exits_once(jdk: &Jdk) {
    let Some(shapes) = shapes() else { return };
    let run = || jdk.java("Probed run");
    let (once, _) = shapes.probed(traced);
    // The second rewrite stands for an agent that came earlier, whose handlers would rightly see a probe's failure.
    once.judge(&once.probed(hooked).0, quick(jdk.java("Probed verify")));
    let output = shapes.judge(&shapes.probed(hooked).0, quick(run()));
    for expected in [
        "JavacShapes.operands(1) 19 [null,null, null,null, JavacShapes,made, null,null, JavacShapes, null, \
         JavacShapes,given, null,null, given, returned 2, null, returned 2]",
        "JavacShapes.operands(0) 19 [null,null, null,null, JavacShapes,made, null,null, JavacShapes, null, \
         JavacShapes,given, null,null, null, null, null, null]",
        // It throws before `this()`.
        "JavacShapes(0) 1 []",
        "Odd52(0) 7 [Odd52,null, null,null, Odd52, null]",
        "Odd48(1) 7 [Odd48,null, null,null, Odd48, null]",
        "Odd48.subroutine(0) 6",
        "OddFar52.farBranches(3) 6",
    ] {
        assert!(output.contains(expected), "no {expected} in {output}");
    }

    let only_shapes = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,JavacShapes::*"];
    let output = shapes.judge(&once, run().flags(["-Xcomp", "-XX:+PrintCompilation"]).flags(only_shapes));
    assert!(!output.contains("SKIPPED") && !output.contains("not compilable"), "{output}");
    let class = ClassFile::parse(once.class("JavacShapes")).unwrap();
    for method in class.methods().iter().filter(|method| method.name().starts_with(b"locks")) {
        let name = format!("JavacShapes::{} ({} bytes)", method.name().escape_ascii(), method.code_length());
        for tier in [3, 4] {
            let is_compiled = |line: &str| line.contains(&name) && line.contains(&format!(" {tier}   "));
            assert!(output.lines().any(is_compiled), "tier {tier} did not compile {name}: {output}");
        }
    }
}
on_jdks!(probed_code_does_the_same_and_exits_once: jdk8, jdk25; others);

/// With `JPROF_JARS`, a class path, this checks those jars too.
fn every_method_of_the_compiler_passes_the_verifier(jdk: &Jdk) {
    let compiler = if jdk.version == 8 { jdk.home.join("lib/tools.jar") } else { "jrt:/jdk.compiler".into() };
    let jars = env::var_os("JPROF_JARS");
    let original = Pack::of(jdk, [compiler].into_iter().chain(jars.iter().flat_map(env::split_paths)));
    let mixed: Choice = |method, id| if id % 3 == 0 { hooked(method, id) } else { traced(method, id) };
    let (probed, refused) = original.probed(mixed);
    let output = original.judge(&probed, quick(jdk.java("Probed verify")));
    println!("{} classes, {output}refused: {refused:?}", original.0.len());
    let is_right = |why: &Refusal| matches!(why, Refusal::TooLargeToCompile | Refusal::EmptyFinalizer);
    assert!(refused.iter().all(|(_, why)| is_right(why)), "{refused:?}");
    assert!(output.trim().strip_prefix("LINKED ").unwrap().parse::<usize>().unwrap() > 1000, "{output}");
}
on_jdks!(every_method_of_the_compiler_passes_the_verifier: jdk25; others);

#[test]
fn lines_locals_and_type_annotations_follow_their_instructions() {
    let Some((shapes, reader)) = shapes().zip(with_asm("bytecode/CodeTables")) else { return };
    let directory = scratch();
    let tables =
        |pack: &Pack| reader.clone().arg(pack.save(directory.path().join("pack"))).run().success().stdout;
    let original = tables(shapes);
    for kind in ["line ", "typed instruction ", "typed local ", "typed catch ", "list Ljava/util/List<"] {
        assert!(original.contains(kind), "no {kind} in {original}");
    }
    assert_eq!(tables(&shapes.probed(hooked).0), original);
}

#[test]
fn a_method_at_a_limit_is_left_alone_with_the_reason() {
    let Some(shapes) = shapes() else { return };
    let expected = [
        ("OddLimits.finalize".to_owned(), Refusal::EmptyFinalizer),
        ("OddLimits.almostHuge".to_owned(), Refusal::TooLargeToCompile),
        ("OddLimits.full".to_owned(), Refusal::TooLarge),
        ("OddPool.small".to_owned(), Refusal::PoolFull),
    ];
    assert_eq!(shapes.probed(traced).1, expected);
    for operand in [Operand::This, Operand::Argument(0), Operand::Argument(1), Operand::Result] {
        let hook = HookProbe { id: 1, entry: [Operand::None; 2], exit: operand };
        let class = ClassFile::parse(shapes.class("OddFar52")).unwrap();
        let rewritten = class.rewrite(PROBE_CLASS, |_| Probes { hooks: vec![hook], trace: None });
        assert_eq!((rewritten.bytes, rewritten.refused), (None, vec![(0, Refusal::NoSuchOperand)]));
    }
}

#[test]
fn a_class_is_described_and_only_the_chosen_method_grows() {
    let Some(shapes) = shapes() else { return };
    let bytes = shapes.class("JavacShapes");
    let class = ClassFile::parse(bytes).unwrap();
    assert_eq!((class.name(), class.superclass()), (&b"JavacShapes"[..], Some(&b"java/lang/Object"[..])));
    assert_eq!(Vec::from_iter(class.interfaces()), [b"java/lang/Cloneable"]);
    assert_eq!(Vec::from_iter(class.annotations()), [b"JavacShapes$Hidden"]);
    let empty = class.methods().iter().find(|method| method.name() == b"empty").unwrap();
    assert_eq!(Vec::from_iter(empty.annotations()), [&b"JavacShapes$Shown"[..], b"JavacShapes$Hidden"]);

    // Entry and exit are 7 bytes each and the handler 8, or one more past local 3. Three returns become jumps to a fourth.
    for (name, growth) in [("empty", 14), ("loopsToTheStart", 22), ("catchesEverything", 25 + 3 * 2 + 1)] {
        let is_chosen = |method: &Method| method.name() == name.as_bytes();
        let choose =
            |method: &Method| if is_chosen(method) { traced(method, 1 << 20) } else { Probes::default() };
        let probed = class.rewrite(PROBE_CLASS, choose).bytes.unwrap();
        for (old, new) in class.methods().iter().zip(ClassFile::parse(&probed).unwrap().methods()) {
            assert_eq!(
                new.code_length() - old.code_length(),
                if is_chosen(old) { growth } else { 0 },
                "{name}"
            );
        }
    }
}

#[test]
fn damaged_classes_cause_no_panic() {
    let Some(shapes) = shapes() else { return };
    let seeds = ["JavacShapes", "Odd48", "Odd52"].map(|name| shapes.class(name));
    let cases = env::var("PROPTEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let byte = prop_oneof![any::<u8>(), 0..8_u8, 153..202_u8, Just(255)];
    let damage = (0..seeds.len(), prop::collection::vec((any::<Index>(), byte), 1..4));
    let result = TestRunner::new(config).run(&damage, |(seed, changes)| {
        let mut bytes = seeds[seed].to_vec();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        let Ok(class) = ClassFile::parse(&bytes) else { return Ok(()) };
        _ = (class.superclass(), class.interfaces().count(), class.annotations().count());
        if let Some(probed) = class.rewrite(PROBE_CLASS, |method| hooked(method, 1 << 20)).bytes {
            prop_assert_eq!(
                ClassFile::parse(&probed).map(|new| new.methods().len()),
                Ok(class.methods().len())
            );
        }
        Ok(())
    });
    result.unwrap();
}
