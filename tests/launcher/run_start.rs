//! `jprof run` never changes whether or how a JVM starts.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSymbol};

use super::host;
use crate::harness::{Collapsed, Jdk, Output, Run, jprof, jprof_binary, scratch};

/// `jprof run -f out.collapsed -- sh -c SCRIPT`, in which `$0` is `java` and `app.jar` holds `Obedient`.
fn run_java(jdk: &Jdk, directory: &Path, script: &str) -> Command {
    if !directory.join("app.jar").exists() {
        let mut jar = jdk.tool("jar");
        jar.args(["cfe", "app.jar", "Obedient", "-C"]).arg(jdk.java("Obedient").classes()).arg(".");
        jar.current_dir(directory).run().success();
    }
    let mut command = jprof("run -i 2ms -f out.collapsed -- sh -c");
    command.arg(format!("{script}; exit $?")).arg(jdk.home.join("bin/java")).current_dir(directory);
    command
}

/// `Obedient work` spends 300 ms in `labour`, which is 150 samples.
#[track_caller]
fn assert_recorded(directory: &Path) {
    let file = directory.join("out.collapsed");
    assert!(Collapsed::read(&file).count("Obedient.labour") >= 75);
    fs::remove_file(file).unwrap();
}

fn a_jvm_that_writes_a_class_data_archive_runs_and_is_recorded(jdk: &Jdk) {
    let directory = scratch();
    let (writes, reads) = match jdk.version {
        ..25 => ("-XX:ArchiveClassesAtExit=app.jsa", "-Xshare:on -XX:SharedArchiveFile=app.jsa"),
        _ => ("-XX:AOTCacheOutput=app.aot", "-XX:AOTMode=on -XX:AOTCache=app.aot"),
    };
    fs::write(directory.path().join("options"), writes).unwrap();
    for options in ["@options", reads] {
        let script = format!(r#""$0" {options} -jar app.jar work exit=0"#);
        run_java(jdk, directory.path(), &script).run().success();
        assert_recorded(directory.path());
    }
}
on_jdks!(a_jvm_that_writes_a_class_data_archive_runs_and_is_recorded: jdk17, jdk25; others);

fn a_static_archive_is_written_without_the_agent(jdk: &Jdk) {
    let directory = scratch();
    fs::write(directory.path().join("classes"), "sun/launcher/LauncherHelper\nObedient\n").unwrap();
    let script =
        r#""$0" -Xshare:dump -XX:SharedClassListFile=classes -XX:SharedArchiveFile=app.jsa -cp app.jar"#;
    let output = run_java(jdk, directory.path(), script).run().success();
    // Another test's Gradle daemon may be at work, and is then rightly named.
    let cause = ["no process of the command was seen", "GradleDaemon was already running, and worked"];
    assert!(cause.iter().any(|cause| output.stderr.contains(cause)), "{output}");
    assert!(directory.path().join("app.jsa").exists());
}
on_jdks!(a_static_archive_is_written_without_the_agent: jdk11, jdk25);

fn the_longest_options_that_jdk_8_takes_are_kept(jdk: &Jdk) {
    let directory = scratch();
    let options = format!("-Dmine={}", "x".repeat(1016));
    let mut command = run_java(jdk, directory.path(), r#""$0" -jar app.jar work exit=0"#);
    let output = command.env("JAVA_TOOL_OPTIONS", &options).run().success();
    assert_eq!(output.stderr.lines().next().unwrap(), format!("Picked up JAVA_TOOL_OPTIONS: {options}"));
    assert_recorded(directory.path());
}
on_jdks!(the_longest_options_that_jdk_8_takes_are_kept: jdk8);

fn a_jvm_prints_nothing_more_and_starts_without_the_agents_file(jdk: &Jdk) {
    let directory = scratch();
    let script =
        r#""$0" -Xcheck:jni -version 2> recorded; rm "$JPROF_RUN_AGENT"; "$0" -version 2> unrecorded"#;
    let mut command = run_java(jdk, directory.path(), script);
    command.env("JPROF_AGENT_DIR", directory.path().join("agent")).run().success();
    let plain = jdk.tool("java").arg("-version").run().success().stderr;
    for name in ["recorded", "unrecorded"] {
        assert_eq!(fs::read_to_string(directory.path().join(name)).unwrap(), plain);
    }
}
on_jdks!(a_jvm_prints_nothing_more_and_starts_without_the_agents_file: jdk8, jdk25; others);

/// Under `-Xcomp`, the JDK's own code is compiled long before the agent can start.
fn code_that_is_compiled_while_the_jvm_starts_is_exact(jdk: &Jdk) {
    let directory = scratch();
    let mut command = jprof("run -i 1ms --no-recompile -f out.collapsed --");
    let java = jdk.java("Obedient text exit=0").flags(["-Xcomp", "-XX:TieredStopAtLevel=1"]);
    command.args(java.argv()).current_dir(&directory).run().success();
    let profile = Collapsed::read(directory.path().join("out.collapsed"));
    assert!(profile.count("Obedient.text") >= 20 && profile.count("[inlined code]") == 0, "{profile:?}");
}
on_jdks!(code_that_is_compiled_while_the_jvm_starts_is_exact: jdk25; others);

fn an_embedded_jvm_is_recorded(jdk: &Jdk) {
    let (directory, host) = (scratch(), host(jdk));
    let mut command = jprof("run -i 2ms -f out.collapsed --");
    let mut launcher = command.arg(host.get_program()).args(host.get_args()).current_dir(&directory).start();
    launcher.wait_for_line("READY");
    launcher.finish().success();
    assert_recorded(directory.path());
}
on_jdks!(an_embedded_jvm_is_recorded: jdk8, jdk25; others);

#[test]
fn a_jvm_that_lost_the_variables_is_named() {
    let directory = scratch();
    let script = r#"env -i "$0" -jar app.jar work work work work exit=0"#;
    let output = run_java(Jdk::any(), directory.path(), script).run().success();
    assert!(output.stderr.contains("was started without LD_PRELOAD"), "{output}");
}

#[test]
fn the_command_inherits_signals_and_descriptors_as_without_jprof() {
    let launcher = format!("'{}' run --", jprof_binary().display());
    for signals in ["--default-signal", "--ignore-signal=PIPE,CHLD,XFSZ,INT --block-signal=USR1"] {
        for probe in ["grep -E ^Sig[BI] /proc/self/status", "ls /proc/self/fd"] {
            let run = |launcher: &str| -> Output {
                let script = format!("exec env {signals} {launcher} {probe} <&- 7< /dev/null");
                Command::new("sh").args(["-c", &script]).run().success()
            };
            assert_eq!(run(&launcher).stdout, run("").stdout);
        }
    }
}

#[test]
fn the_preloaded_library_needs_nothing_and_runs_nothing() {
    let output = jprof("run -- printenv LD_PRELOAD").env("LD_PRELOAD", "libm.so.6").run().success();
    let bytes = fs::read(output.stdout.trim_end().strip_prefix("libm.so.6:").unwrap()).unwrap();
    let library = object::File::parse(&bytes[..]).unwrap();
    assert!(library.dynamic_symbols().all(|symbol| symbol.is_definition() || symbol.is_weak()));
    let mut exports: Vec<&str> =
        library.dynamic_symbols().filter(|it| it.is_definition()).map(|it| it.name().unwrap()).collect();
    exports.sort();
    assert_eq!(exports, ["JVM_FindClassFromBootLoader", "JVM_FindPrimitiveClass", "__asan_default_options"]);
    assert!([".init", ".init_array"].iter().all(|name| library.section_by_name(name).is_none()));
    assert!(!bytes.windows(4).any(|name| name == b".so."), "it needs a library");
}
