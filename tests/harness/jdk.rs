//! Finds the supported JDKs, and runs a test on each.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::cache::user_cache;
use super::{Java, Run, skip};

/// The supported feature releases.
pub const JDK_VERSIONS: [u32; 10] = [8, 11, 17, 21, 22, 23, 24, 25, 26, 27];
/// Those with long-term support.
const LTS_VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];

/// Makes one test of `fn name(jdk: &Jdk)` for each JDK listed: `on_jdks!(name: jdk21, jdk25)`.
///
/// `; others` after the list adds the JDKs without long-term support, which run only with
/// `JPROF_ALL_JDKS=1 scripts/test` or `--include-ignored`. `; newest` is the same, but the newest always runs.
macro_rules! on_jdks {
    ($test:ident: $($jdk:ident),+; others) => {
        on_jdks!($test: $($jdk),+; ignored jdk22, jdk23, jdk24, jdk26, jdk27);
    };
    ($test:ident: $($jdk:ident),+; newest) => {
        on_jdks!($test: $($jdk),+, jdk27; ignored jdk22, jdk23, jdk24, jdk26);
    };
    ($test:ident: $($jdk:ident),* $(; ignored $($other:ident),+)?) => {
        mod $test {
            fn run(name: &str) {
                if let Some(jdk) = crate::harness::Jdk::find(name.trim_start_matches("jdk").parse().unwrap()) {
                    super::$test(jdk);
                }
            }
            $(
                #[test]
                fn $jdk() {
                    run(stringify!($jdk));
                }
            )*
            $($(
                #[test]
                #[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
                fn $other() {
                    run(stringify!($other));
                }
            )+)?
        }
    };
}

/// Makes one test of `fn name(jdk: &Jdk)` for each JDK with long-term support, and on request for the others.
macro_rules! on_every_jdk {
    ($test:ident) => {
        on_jdks!($test: jdk8, jdk11, jdk17, jdk21, jdk25; others);
    };
}

/// For a long test that depends little on the JDK: the oldest and the latest JDK with long-term support, and on request the rest.
macro_rules! on_two_jdks {
    ($test:ident) => {
        on_jdks!($test: jdk8, jdk25; ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27);
    };
}

/// As `on_every_jdk!`, but the newest JDK always runs too.
macro_rules! on_every_jdk_and_newest {
    ($test:ident) => {
        on_jdks!($test: jdk8, jdk11, jdk17, jdk21, jdk25; newest);
    };
}

/// An installed JDK.
#[derive(Clone, Debug)]
pub struct Jdk {
    /// The feature release, such as 17.
    pub version: u32,
    /// The directory that holds `bin/` and `include/`.
    pub home: PathBuf,
}

impl Jdk {
    /// That release; if it is missing, [`skip`] says so.
    pub fn find(version: u32) -> Option<&'static Jdk> {
        Jdk::installed(version)
            .or_else(|| skip(&format!("JDK {version} is missing; run scripts/test or set JDK{version}_HOME")))
    }

    /// Every supported release that [`Jdk::find`] finds, oldest first.
    pub fn all() -> Vec<&'static Jdk> {
        JDK_VERSIONS.into_iter().filter_map(Jdk::find).collect()
    }

    /// A JDK for tests in which the release does not matter: if possible, the newest with long-term support.
    pub fn any() -> &'static Jdk {
        let newest = JDK_VERSIONS.into_iter().chain(LTS_VERSIONS).rev().find_map(Jdk::installed);
        newest.expect("no JDK was found; run scripts/test")
    }

    /// The JDK for Maven and Gradle: the system's if possible, which trusts the system's certificates.
    pub(super) fn for_downloads() -> &'static Jdk {
        let mut recent = [17, 21, 25].into_iter().filter_map(Jdk::installed);
        recent.find(|jdk| !jdk.home.starts_with(user_cache())).unwrap_or_else(Jdk::any)
    }

    pub(super) fn installed(version: u32) -> Option<&'static Jdk> {
        static FOUND: [OnceLock<Option<Jdk>>; JDK_VERSIONS.len()] =
            [const { OnceLock::new() }; JDK_VERSIONS.len()];
        let index = JDK_VERSIONS.iter().position(|&known| known == version).expect("an unsupported JDK");
        FOUND[index].get_or_init(|| locate(version).map(|home| Jdk { version, home })).as_ref()
    }

    /// A command for one of this JDK's programs, such as `jcmd` or `jfr`.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.home.join("bin").join(name));
        // Either would add a line to the program's output, and options that the test did not choose.
        command.env_remove("JAVA_TOOL_OPTIONS").env_remove("_JAVA_OPTIONS");
        command
    }

    /// Prepares to run `jvm-tests/PROGRAM.java`, given as `"PROGRAM ARGUMENTS..."`.
    pub fn java(&self, program_and_arguments: &str) -> Java {
        Java::program(self, program_and_arguments)
    }

    /// The flags that select each collector that this build has, such as `-XX:+UseG1GC`.
    ///
    /// Some need `-XX:+UnlockExperimentalVMOptions`, which [`Java::collector`] adds.
    pub fn collectors(&self) -> Vec<&'static str> {
        let mut collectors = vec!["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseSerialGC"];
        // Vendors differ in which of these they build.
        collectors.extend(["-XX:+UseZGC", "-XX:+UseShenandoahGC"].into_iter().filter(|flag| {
            let probe = ["-XX:+UnlockExperimentalVMOptions", flag, "-Xmx64m", "-version"];
            self.tool("java").args(probe).run().status.success()
        }));
        collectors
    }
}

fn locate(version: u32) -> Option<PathBuf> {
    let variable = format!("JDK{version}_HOME");
    if let Some(named) = env::var_os(&variable) {
        let home = home_of(Path::new(&named)).filter(|home| release_of(home) == Some(version));
        return Some(home.unwrap_or_else(|| panic!("{variable} does not name a JDK {version}")));
    }
    let user = PathBuf::from(env::var_os("HOME").unwrap_or_default());
    let shelves =
        ["/usr/lib/jvm".into(), "/usr/java".into(), user.join(".sdkman/candidates/java"), user.join(".jdks")];
    let mut places: Vec<PathBuf> =
        shelves.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()).collect();
    places.sort();
    places.extend(env::var_os("JAVA_HOME").map(PathBuf::from));
    let cached = home_of(&user_cache().join(format!("jdk{version}")));
    cached.or_else(|| {
        places.iter().filter_map(|place| home_of(place)).find(|home| release_of(home) == Some(version))
    })
}

/// A conda prefix holds only links to the programs; the JDK itself is where they lead.
fn home_of(place: &Path) -> Option<PathBuf> {
    let javac = place.join("bin/javac").canonicalize().ok()?;
    Some(javac.parent()?.parent()?.to_owned())
}

fn release_of(home: &Path) -> Option<u32> {
    // Some builds have no `release` file.
    let text = match fs::read_to_string(home.join("release")) {
        Ok(release) => release.split_once("JAVA_VERSION=\"")?.1.to_owned(),
        Err(_) => {
            let banner = Command::new(home.join("bin/java")).arg("-version").run().stderr;
            banner.split_once("version \"")?.1.to_owned()
        }
    };
    text.strip_prefix("1.").unwrap_or(&text).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
