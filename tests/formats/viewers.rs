//! pprof, OTLP and speedscope files, in those formats' own tools.

use std::fs;
use std::process::Command;

use super::{collapse, go_pprof, read_otlp, varied, write_varied};
use crate::harness::{Collapsed, Run, repository, scratch, skip, tool};

const CHECK_SCHEMA: &str = "
    const validate = new (require('ajv'))().compile(require('speedscope/dist/release/file-format-schema.json'));
    if (!validate(require(process.argv[1]))) throw new Error(JSON.stringify(validate.errors));";

#[test]
fn go_tool_pprof_shows_units_lines_and_labels() {
    let directory = scratch();
    let (wall, alloc) = (directory.path().join("wall.pb.gz"), directory.path().join("alloc.pb.gz"));
    write_varied("-e wall", &wall);
    write_varied("-e alloc", &alloc);
    fs::create_dir(directory.path().join("a")).unwrap();
    fs::write(directory.path().join("a/B.kt"), "\n".repeat(69_999) + "theHotLine()\n").unwrap();
    let show = |arguments, file| Some(go_pprof(arguments)?.arg(file).current_dir(&directory).run().success());
    let Some(top) = show("-top", &wall) else { return };
    assert!(top.stdout.contains("Type: wall") && top.stdout.contains("Total samples = 250ms"), "{top}");
    assert!(
        top.stdout.lines().any(|line| line.trim().starts_with("10ms") && line.ends_with(" app.Work.spin")),
        "{top}"
    );
    let top = show("-top", &alloc).unwrap();
    assert!(top.stdout.contains("238.42MB total") && top.stdout.contains("byte[]"), "{top}");
    let tags = show("-tags", &wall).unwrap();
    assert!(["GC Thread#0", "sleep", "tid"].iter().all(|text| tags.stdout.contains(text)), "{tags}");
    let list = show("-list a.BKt.run", &wall).unwrap();
    assert!(
        list.stdout.lines().any(|line| line.contains("ms") && line.ends_with("70000:theHotLine()")),
        "{list}"
    );

    let rewritten = directory.path().join("rewritten");
    fs::write(&rewritten, show("-proto", &wall).unwrap().stdout_bytes).unwrap();
    assert_eq!(collapse(&rewritten, "").count("app/Main.main"), collapse(&wall, "").count("app/Main.main"));
}

#[test]
fn opentelemetrys_classes_read_every_event() {
    let directory = scratch();
    let file = directory.path().join("all.otlp");
    write_varied("", &file);
    let Some(read) = read_otlp(&[file]) else { return };
    assert!(read.stderr.contains("service.name=app.Main\n"), "{read}");
    assert!(
        read.stdout.contains("cpu/nanoseconds/10000000;app.Main.main;app.Work.spin 10000000\n"),
        "{read}"
    );
    let (profile, total) = (Collapsed::parse(&read.stdout), collapse(&varied(), "-e cpu --total").total());
    for root in
        ["cpu/nanoseconds", "wall/nanoseconds", "alloc_space/bytes", "delay/nanoseconds", "page-faults/count"]
    {
        assert_eq!(profile.count(root), total, "{root}");
    }
}

#[test]
fn speedscope_json_fits_its_schema_and_holds_every_weight() {
    let directory = scratch();
    let file = directory.path().join("all.speedscope.json");
    write_varied("", &file);
    let json: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let cpu = &json["profiles"][0];
    let weights = cpu["weights"].as_array().unwrap().iter().map(|weight| weight.as_u64().unwrap());
    assert_eq!(weights.sum::<u64>(), collapse(&varied(), "-e cpu --total").total());
    let name = |at: usize| {
        json["shared"]["frames"][cpu["samples"][0][at].as_u64().unwrap() as usize]["name"].clone()
    };
    assert_eq!(
        [name(0), name(1), json["profiles"][2]["unit"].clone()],
        ["app.Main.main", "app.Work.spin", "bytes"]
    );

    let is_installed = repository().join("node_modules/speedscope").exists();
    let node = if is_installed { tool("node") } else { skip("speedscope is missing; run scripts/test") };
    let Some(node) = node else { return };
    Command::new(node).args(["-e", CHECK_SCHEMA]).arg(&file).current_dir(repository()).run().success();
}
