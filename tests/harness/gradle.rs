//! Builds and starts the projects of `gradle-fixtures/`, and builds `java/`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{cached, lock};
use super::maven::{DOWNLOAD_PATIENCE, jars_in};
use super::{Java, Jdk, Run, repository, tool};

/// Compiling Gradle itself with C2 takes more processor time than so short a build wins back.
const SHORT_BUILD: &str = "-Dorg.gradle.jvmargs=-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/// Prepares to run the service as `"orders|slow|slow-virtual SECONDS"`; `None` if Gradle is missing.
pub fn service(jdk: &Jdk, arguments: &str) -> Option<Java> {
    let jars = jars_in(&built("service", "installDist")?.join("build/install/service/lib"));
    Some(Java::main_class(jdk, "shop.Service").jars(jars).args(arguments.split_whitespace()))
}

/// Prepares to run the Spring Boot jar as `"idle|orders|slow|hung|batch|tail SECONDS"`; `None` if Gradle is missing.
///
/// It needs JDK 17 or later.
pub fn spring_shop(jdk: &Jdk, arguments: &str) -> Option<Java> {
    spring_shop_as("jar", jdk, arguments)
}

/// As [`spring_shop`], from the executable war.
pub fn spring_shop_war(jdk: &Jdk, arguments: &str) -> Option<Java> {
    spring_shop_as("war", jdk, arguments)
}

fn spring_shop_as(extension: &str, jdk: &Jdk, arguments: &str) -> Option<Java> {
    let libs = built("spring-shop", "bootJar bootWar")?.join("build/libs");
    Some(server(jdk, libs.join(format!("spring-shop-1.0.{extension}")), arguments))
}

/// Prepares to run the Netty service as `"idle|steady|blocking SECONDS nio|epoll"`; `None` if Gradle is missing.
pub fn netty_service(jdk: &Jdk, arguments: &str) -> Option<Java> {
    let lib = built("netty-service", "installDist")?.join("build/install/netty-service/lib");
    Some(server(jdk, lib.join("netty-service.jar"), arguments))
}

fn server(jdk: &Jdk, archive: PathBuf, arguments: &str) -> Java {
    Java::executable(jdk, archive).with_traffic().args(arguments.split_whitespace())
}

/// Prepares to run every framework that `--requests` knows, as `javax`, `jakarta` or `newest`; `None` if Gradle is missing.
///
/// Only the first runs before JDK 17.
pub fn frameworks(jdk: &Jdk, generation: &str) -> Option<Java> {
    Some(Java::main_class(jdk, "hosted.Frameworks").jars(framework_jars(generation)?))
}

/// The jars of one task of that project, such as `broker` for Kafka's server; `None` if Gradle is missing.
pub fn framework_jars(task: &str) -> Option<Vec<PathBuf>> {
    // Those that every run of the tests needs share one start of Gradle.
    let tasks = if ["javax", "newest"].contains(&task) { "javax newest" } else { task };
    Some(jars_in(&built("frameworks", tasks)?.join("build").join(task)))
}

/// A copy of the build with forked JUnit workers, with its dependencies fetched; `None` if Gradle is missing.
///
/// `gradle test` there runs `PrimesTest.countsPrimes` and `SortingTest.sortsNumbers`, each in a JVM of its own.
pub fn forked_tests() -> Option<PathBuf> {
    built("forked-tests", "testClasses")
}

/// The jar of `java/api` or `java/otel`, whose build fails on any warning; `None` if Gradle is missing.
pub fn java_jar(name: &str) -> Option<PathBuf> {
    let jar = format!("{name}/build/libs/jprof-{name}-{}.jar", env!("CARGO_PKG_VERSION"));
    let jar = built_from(repository().join("java"), "java", "jar")?.join(jar);
    assert!(jar.exists(), "the versions in java/build.gradle and Cargo.toml differ");
    Some(jar)
}

/// A command for Gradle in `project`; `None` if Gradle is missing.
pub fn command(project: &Path) -> Option<Command> {
    let mut command = Command::new(tool("gradle")?);
    command.current_dir(project).env("JAVA_HOME", &Jdk::for_downloads().home);
    Some(command)
}

/// Waits until no other test, in any process, runs Gradle, and keeps them waiting until the result is dropped.
///
/// Of two builds that start at once in an empty Gradle home, one can lose its daemon from the registry.
#[must_use]
pub fn take_turn() -> File {
    lock("gradle")
}

fn built(project: &str, tasks: &str) -> Option<PathBuf> {
    built_from(repository().join("gradle-fixtures").join(project), project, tasks)
}

/// Builds a copy, so that the checkout stays clean.
fn built_from(root: PathBuf, project: &str, tasks: &str) -> Option<PathBuf> {
    let mut gradle = command(&root)?;
    let mut sources = BTreeMap::new();
    read_tree(&root, Path::new(""), &mut sources);
    Some(cached(project, (&sources, tasks), |directory| {
        for (path, content) in &sources {
            fs::create_dir_all(directory.join(path).parent().unwrap()).unwrap();
            fs::write(directory.join(path), content).unwrap();
        }
        let _turn = take_turn();
        gradle.current_dir(directory).args(["--no-daemon", "--quiet", SHORT_BUILD]).args(tasks.split(' '));
        gradle.start().finish_within(DOWNLOAD_PATIENCE).success();
    }))
}

fn read_tree(root: &Path, folder: &Path, sources: &mut BTreeMap<PathBuf, Vec<u8>>) {
    for entry in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_file() {
            sources.insert(path, fs::read(entry.path()).unwrap());
        } else if path.iter().any(|part| part == "src") || entry.path().join("build.gradle").exists() {
            read_tree(root, &path, sources);
        }
    }
}
