//! The program's arguments, its options and its properties stay out of profiles.

use std::fs;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::{GzDecoder, ZlibDecoder};

use super::assert_refused;
use crate::harness::{Jdk, Run, agent_library, jprof, repository, scratch};

/// `Obedient` takes no notice of what follows `=`.
const ARGUMENT: &str = "ping=hunter2";
const PROPERTY: &str = "-Dpassword=swordfish";
const OUTPUTS: [&str; 9] =
    ["html", "jfr", "otlp", "pb.gz", "firefox.json.gz", "speedscope.json", "svg", "txt", "collapsed"];

/// `-f STEM.EXTENSION` for every format.
fn every_output(stem: &str) -> String {
    OUTPUTS.map(|extension| format!("-f {stem}.{extension}")).join(" ")
}

/// The text of a file, or of the data in a page, without its packing.
fn unpacked(file: &Path) -> String {
    let (bytes, mut plain) = (fs::read(file).unwrap(), Vec::new());
    match file.extension().unwrap().to_str().unwrap() {
        "html" => {
            let page = str::from_utf8(&bytes).unwrap();
            let (_, data) = page.split_once("id=\"profile\"").unwrap().1.split_once('>').unwrap();
            let data = BASE64_STANDARD.decode(data.split_once('<').unwrap().0).unwrap();
            ZlibDecoder::new(&data[..]).read_to_end(&mut plain).unwrap();
        }
        "gz" => _ = GzDecoder::new(&bytes[..]).read_to_end(&mut plain).unwrap(),
        _ => {}
    }
    String::from_utf8_lossy(&[bytes, plain].concat()).into_owned()
}

/// The extensions of the files that hold the argument. None may hold the property.
fn holders(directory: &Path, stem: &str) -> Vec<&'static str> {
    let holds = |extension: &&str| {
        let text = unpacked(&directory.join(format!("{stem}.{extension}")));
        assert!(!text.contains("swordfish"), "{stem}.{extension}");
        text.contains("hunter2")
    };
    OUTPUTS.into_iter().filter(holds).collect()
}

fn reported_command(file: &Path, flags: &str) -> String {
    let output = jprof("report --json").args(flags.split_whitespace()).arg(file).run().success();
    let document: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    document["origin"]["command"].as_str().unwrap().to_owned()
}

#[test]
fn arguments_are_written_and_converted_only_on_request() {
    let (jvm, directory) = (Jdk::any().java("Obedient spin").flag(PROPERTY).arg(ARGUMENT).start(), scratch());
    let run = |arguments: String| jprof(&arguments).current_dir(&directory).run().success();
    for (stem, flag, expected) in [("plain", "", &[][..]), ("full", "--with-args", &OUTPUTS[..8])] {
        run(format!("-d 300ms -i 2ms --no-recompile {flag} {} {}", every_output(stem), jvm.pid()));
        assert_eq!(holders(directory.path(), stem), expected);
    }
    for input in ["full.jfr", "full.html", "full.pb.gz"] {
        for (flag, expected) in [("", &[][..]), ("--with-args", &OUTPUTS[..8])] {
            run(format!("convert {input} {flag} {}", every_output("converted")));
            assert_eq!(holders(directory.path(), "converted"), expected, "{input}");
        }
        let input = directory.path().join(input);
        assert_eq!(reported_command(&input, ""), "Obedient");
        assert_eq!(reported_command(&input, "--with-args"), format!("Obedient spin {ARGUMENT}"));
    }
    for (flag, is_kept) in [("", false), ("--with-args", true)] {
        run(format!("diff full.jfr full.html -f diff.html {flag}"));
        let page = unpacked(&directory.path().join("diff.html"));
        assert_eq!(page.contains("hunter2"), is_kept);
    }
    assert_refused(&mut jprof("diff --with-args a.jfr b.jfr"), 2, "add -f FILE");
    assert!(run("report --with-args plain.jfr".into()).stderr.contains("holds no arguments"));
}

#[test]
fn a_kept_recording_has_arguments_only_if_it_began_with_them() {
    let jvm = Jdk::any().java("Obedient").arg(ARGUMENT).start();
    let file = jvm.path("out.jfr");
    for (flag, command) in [("", "Obedient".to_owned()), ("--with-args", format!("Obedient {ARGUMENT}"))] {
        jprof(&format!("start {flag}")).arg(jvm.pid()).run().success();
        if flag.is_empty() {
            assert_refused(
                jprof("stop --with-args").arg(jvm.pid()),
                2,
                "does not hold the program's arguments",
            );
        }
        jprof("stop -f").arg(&file).arg(jvm.pid()).run().success();
        assert_eq!(reported_command(&file, "--with-args"), command);
    }
}

fn a_path_with_spaces_is_kept_whole_and_nothing_after_it(jdk: &Jdk) {
    let directory = scratch();
    let classes = jdk.java("Obedient").classes();
    let mut jar = jdk.tool("jar");
    jar.args(["cfe", "my app.jar", "Obedient", "-C"])
        .arg(classes)
        .arg(".")
        .current_dir(&directory)
        .run()
        .success();
    fs::copy(repository().join("jvm-tests/Obedient.java"), directory.path().join("my tool.java")).unwrap();
    let java = |options: &str, words: &[&str]| {
        let mut java = jdk.tool("java");
        java.arg(format!("-agentpath:{}=start,file=own.jfr{options}", agent_library().display()));
        java.args(words).args([ARGUMENT, "ping=x.jar", "exit=0"]).current_dir(&directory);
        let output = java.run().success();
        assert!(!output.stderr.contains("jprof:"), "{output}");
        reported_command(&directory.path().join("own.jfr"), "--with-args")
    };
    assert_eq!(java("", &["-jar", "my app.jar"]), "my app.jar");
    assert_eq!(
        java(",withargs", &["-jar", "my app.jar"]),
        format!("my app.jar {ARGUMENT} ping=x.jar exit=0")
    );
    assert_eq!(reported_command(&directory.path().join("own.jfr"), ""), "my app.jar");
    if jdk.version > 8 {
        assert_eq!(java("", &["my tool.java"]), "my tool.java");
        java("", &[PROPERTY, "-XX:StartFlightRecording=filename=jdk.jfr", "-jar", "my app.jar"]);
        assert_eq!(reported_command(&directory.path().join("jdk.jfr"), ""), "my app.jar");
    }
}
on_jdks!(a_path_with_spaces_is_kept_whole_and_nothing_after_it: jdk8, jdk25);
