//! Names addresses in libraries that the C compiler has just built, against what `nm` and `objdump` say.

use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tempfile::TempDir;

use super::elf::{Elf, Image};
use super::{Library, TargetFiles};
use crate::wire::LibraryRecord;

const SOURCE: &str = "
    int puts(const char *);
    int exported(int x) { return x + 1; }
    int __exported_alias(int) __attribute__((alias(\"exported\")));
    static int hidden(int x) { return x * 3; }
    int caller(int x) { return puts(\"x\") + hidden(x); }";

/// A directory with `libx.so` in it.
struct Built(TempDir);

impl Built {
    fn new(flags: &str) -> Built {
        let built = Built(tempfile::tempdir().unwrap());
        std::fs::write(built.0.path().join("x.c"), SOURCE).unwrap();
        built.run(&format!("cc -shared -fPIC -O0 {flags} -o libx.so x.c && cp libx.so whole.so"));
        built
    }

    fn run(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-c", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// An address inside a function or a stub.
    fn address(&self, label: &str) -> u64 {
        let line =
            self.run(&format!("(nm whole.so | grep ' {label}$' || objdump -d whole.so | grep '<{label}>:')"));
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap() + 2
    }

    fn record(&self) -> LibraryRecord {
        let bytes = std::fs::read(self.0.path().join("whole.so")).unwrap();
        let path = self.0.path().join("libx.so").as_os_str().as_bytes().to_vec();
        LibraryRecord {
            path,
            build_id: Elf::parse(Image::Bytes(bytes)).unwrap().build_id(),
            ..Default::default()
        }
    }

    fn names(&self, record: LibraryRecord, files: &TargetFiles, labels: &[&str]) -> Vec<String> {
        let mut library = Library::load(record, files);
        library.close();
        labels.iter().map(|label| name_at(&mut library, self.address(label), files)).collect()
    }

    fn own_names(&self, labels: &[&str]) -> Vec<String> {
        self.names(self.record(), &TargetFiles::own(), labels)
    }
}

fn name_at(library: &mut Library, address: u64, files: &TargetFiles) -> String {
    let entry = library.entry_at(address, files);
    library.function(entry, files).name
}

#[test]
fn functions_and_stubs_are_named_with_every_kind_of_linkage_table() {
    for flags in ["", "-fcf-protection=full -Wl,-z,ibtplt", "-Wl,-z,now"] {
        let labels = ["exported", "hidden", "puts@plt", "__cxa_finalize@plt"];
        assert_eq!(Built::new(flags).own_names(&labels), labels, "{flags}");
    }
}

#[test]
fn a_stripped_function_is_its_library_and_not_its_neighbour() {
    let built = Built::new("");
    built.run("strip libx.so");
    assert_eq!(built.own_names(&["exported", "hidden", "caller"]), ["exported", "[libx.so]", "caller"]);
}

#[test]
fn a_debug_link_is_followed_only_to_the_right_file() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let built = Built::new(flags);
        built.run("mkdir .debug && objcopy --only-keep-debug libx.so .debug/x.debug");
        built.run("objcopy --strip-all --add-gnu-debuglink=.debug/x.debug libx.so");
        assert_eq!(built.own_names(&["hidden", "puts@plt"]), ["hidden", "puts@plt"]);
        built.run(&format!("cc -shared -fPIC -Dhidden=other -g {flags} -o .debug/x.debug x.c"));
        assert_eq!(built.own_names(&["hidden"]), ["[libx.so]"]);
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_under_the_targets_root() {
    let built = Built::new("-Wl,--build-id=0x0123abcd");
    built.run(
        "d=usr/lib/debug/.build-id/01 && mkdir -p $d && objcopy --only-keep-debug libx.so $d/23abcd.debug",
    );
    built.run("strip libx.so");
    let record = LibraryRecord { path: b"/libx.so".to_vec(), ..built.record() };
    assert_eq!(built.names(record, &TargetFiles::under(built.0.path()), &["hidden"]), ["hidden"]);
}

#[test]
fn a_replaced_file_gives_no_names() {
    let built = Built::new("-Wl,--build-id");
    built.run("cc -shared -fPIC -Dcaller=wrong -Wl,--build-id -o libx.so x.c");
    assert_eq!(built.own_names(&["caller"]), ["[libx.so]"]);
}

#[test]
fn a_deleted_library_is_named_from_the_process_that_loaded_it() {
    for flags in ["-Wl,--build-id,--hash-style=gnu", "-Wl,--build-id=none,--hash-style=sysv"] {
        let built = Built::new(flags);
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo loaded; read line"]).env("LD_PRELOAD", built.0.path().join("libx.so"));
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        built.run("rm libx.so && cp /bin/sh libx.so");
        let start = built.run(&format!("grep -m1 libx.so /proc/{}/maps | cut -d- -f1", process.id()));
        let record =
            LibraryRecord { start: u64::from_str_radix(start.trim(), 16).unwrap(), ..built.record() };
        let files = TargetFiles::of_process(process.id()).unwrap();
        assert_eq!(built.names(record.clone(), &files, &["exported", "caller"]), ["exported", "caller"]);

        // Only root may open `map_files`; everyone else is left with the process's memory.
        let memory = Elf::parse(Image::Mapped(files.open_in_proc("mem").unwrap(), record.start)).unwrap();
        assert_eq!(memory.build_id(), record.build_id);
        let table = super::table::SymbolTable::read(
            &memory,
            super::symbol_array::SymbolArray::exported(&memory).unwrap(),
        );
        for label in ["exported", "caller"] {
            assert_eq!(
                table.name(table.start_of(built.address(label)).unwrap(), &memory.image).unwrap(),
                label
            );
        }
        process.wait().unwrap();
    }
}

#[test]
fn a_damaged_image_never_panics() {
    let built = Built::new("");
    let (image, addresses) =
        (built.0.path().join("libx.so"), ["hidden", "puts@plt"].map(|label| built.address(label)));
    let (image, files) = (std::fs::read(image).unwrap(), TargetFiles::under(Path::new("/dev")));
    let load = |image| {
        Library::load(LibraryRecord { path: b"[vdso]".to_vec(), image, ..Default::default() }, &files)
    };
    assert_eq!(name_at(&mut load(image.clone()), addresses[0], &files), "hidden");
    assert_eq!(name_at(&mut load(image.clone()), 1, &files), "[vdso]");

    // The headers and tables are at the two ends of the file.
    let position = prop_oneof![0..1500usize, image.len() - 3000..image.len() - 8];
    let damage = prop::collection::vec((position, prop_oneof![Just(0xff), any::<u8>()], 1..=8usize), 1..40);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    };
    let outcome = TestRunner::new(config).run(&damage, |damage| {
        let mut image = image.clone();
        damage.into_iter().for_each(|(position, byte, length)| image[position..position + length].fill(byte));
        let mut library = load(image);
        prop_assert!(addresses.iter().all(|&address| !name_at(&mut library, address, &files).is_empty()));
        Ok(())
    });
    outcome.unwrap();
}
