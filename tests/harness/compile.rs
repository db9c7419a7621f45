//! Compiles the Java and C programs of `jvm-tests/` on demand.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::cached;
use super::{JDK_VERSIONS, Jdk, Run, repository};

/// The directory of classes for `jvm-tests/PROGRAM.java`.
///
/// A program at the top is compiled for Java 8. One in a folder is compiled by `jdk`, against `jars`.
pub(super) fn classes(jdk: &Jdk, program: &str, jars: &[PathBuf]) -> PathBuf {
    let source = repository().join(format!("jvm-tests/{program}.java"));
    let portable = !program.contains('/');
    let javac = if portable { JDK_VERSIONS.into_iter().find_map(Jdk::installed).unwrap() } else { jdk };
    let mut sources = BTreeMap::new();
    gather(&source, &mut sources);
    cached(program, (Vec::from_iter(sources.values()), &javac.home, jars), |directory| {
        let mut command = javac.tool("javac");
        command
            .args(["-J-XX:TieredStopAtLevel=1", "-g", "-parameters", "-encoding", "UTF-8", "-d"])
            .arg(directory);
        if portable {
            command.args(["-source", "8", "-target", "8"]);
        } else {
            // `scripts/test` lints the others. The last two are about the jars, not the source.
            command.args(["-Werror", "-Xlint:all,-path,-classfile"]);
        }
        command.arg("-cp").arg(env::join_paths(jars).unwrap());
        command.arg("-sourcepath").arg(source.parent().unwrap()).arg(&source).run().success();
    })
}

/// Reads `source` and, transitively, each file beside it whose name it mentions.
fn gather(source: &Path, sources: &mut BTreeMap<PathBuf, String>) {
    let text = fs::read_to_string(source).unwrap_or_else(|error| panic!("{}: {error}", source.display()));
    sources.insert(source.to_owned(), text.clone());
    for sibling in fs::read_dir(source.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path()) {
        let mentioned = text.contains(&*sibling.file_stem().unwrap().to_string_lossy());
        if mentioned && sibling.is_file() && !sources.contains_key(&sibling) {
            gather(&sibling, sources);
        }
    }
}

/// `libNAME.so`, built from `jvm-tests/native/NAME.c` or `NAME.cpp` with `-O2` and then `flags`.
pub fn jni_library(name: &str, flags: &[&str]) -> PathBuf {
    let include = Jdk::any().home.join("include");
    let includes = [format!("-I{}", include.display()), format!("-I{}/linux", include.display())];
    let flags = [&["-shared", "-fPIC", &includes[0], &includes[1]], flags].concat();
    compile_c(name, &format!("lib{name}.so"), &flags)
}

/// An executable, built from `jvm-tests/native/NAME.c` with `-O2` and then `flags`.
pub fn c_program(name: &str, flags: &[&str]) -> PathBuf {
    compile_c(name, name, flags)
}

fn compile_c(name: &str, product: &str, flags: &[&str]) -> PathBuf {
    let source = |extension| repository().join(format!("jvm-tests/native/{name}.{extension}"));
    let (source, compiler) = if source("c").exists() { (source("c"), "cc") } else { (source("cpp"), "c++") };
    let mut sources = BTreeMap::new();
    gather(&source, &mut sources);
    let directory = cached(product, (Vec::from_iter(sources.values()), flags), |directory| {
        let mut command = Command::new(compiler);
        command.args(["-O2", "-Wall", "-Werror", "-pthread", "-o"]).arg(directory.join(product));
        command.arg(&source).args(flags).arg("-ldl").run().success();
    });
    directory.join(product)
}
