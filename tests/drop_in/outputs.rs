//! async-profiler's outputs: texts of a given length, the tree, and files that read as its own do.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::formats::{collapse, read_otlp};
use crate::harness::{Collapsed, Jdk, Jvm, Run, agent_library, jprof, maven, scratch};

const STACKS: &str = "a/M.main;a/M.x 600\na/M.main;a/N.y;a/M.x 300\na/M.main;a/N.y 90\na/M.main 10\n";

const EVENTS: [&str; 7] = [
    "event=cpu,interval=2ms",
    "event=wall,interval=2ms,threads",
    "alloc=16k",
    "alloc=16k,live",
    "lock",
    "nativemem",
    "nothing",
];
const NAMES: [&str; 5] =
    ["collapsed", "collapsed,total", "collapsed,simple,sig", "collapsed,dot,sig,norm", "collapsed,ann,lib"];
const OTHERS: [&str; 9] = [
    "flat=5,traces=2",
    "flat=0",
    "collapsed,include=main",
    "collapsed,include=Dumps.work,exclude=Deflater*",
    "collapsed,include=Dumps*work",
    "otlp",
    "otlp,total",
    "tree",
    "flamegraph,reverse",
];

#[test]
fn numbers_of_rows_the_tree_and_an_inverted_graph_are_written() {
    let directory = scratch();
    fs::write(directory.path().join("in.collapsed"), STACKS).unwrap();
    let convert =
        |arguments: &str| jprof(&format!("convert in.collapsed {arguments}")).current_dir(&directory).run();
    let text = convert("-o flat=1,traces=2").success().stdout;
    assert_eq!(text.lines().filter(|line| line.starts_with("--- ")).count(), 2, "{text}");
    let table = text.split_once("METHOD\n").unwrap().1.split_once("\n\n").unwrap().0;
    assert!(table.lines().count() == 1 && table.ends_with("a.M.x"), "{text}");
    let classic = convert("-o flat=1 --classic").success().stdout;
    assert!(classic.starts_with("--- Execution profile ---\nTotal samples       : 1000\n"), "{classic}");
    assert!(classic.ends_with("---\n         900   90.00%      900  a.M.x\n"), "{classic}");
    assert!(convert("-o flat=many").exits_with(2).stderr.contains("bad number of rows 'many' for flat"));

    convert("-o tree -f tree.html").success();
    let back = jprof("convert tree.html -o collapsed").current_dir(&directory).run().success().stdout;
    assert_eq!(BTreeSet::from_iter(back.lines()), BTreeSet::from_iter(STACKS.lines()));

    let is_root_on_top = |flags: &str| {
        let picture = convert(&format!("-o svg {flags}")).success().stdout;
        picture.lines().find(|line| line.contains("<title>all ")).unwrap().contains(r#" y="0" "#)
    };
    let flags = ["", "--inverted", "--reverse", "--reverse --inverted"];
    assert_eq!(flags.map(is_root_on_top), [false, true, true, false]);
}

#[test]
fn numbers_of_rows_reach_the_agent_by_every_way() {
    let has_rows = |text: String| {
        let table = text.split_once("METHOD\n").unwrap_or_else(|| panic!("{text}")).1;
        (text.matches("\n--- ").count(), table.split_once("\n\n").unwrap().0.lines().count()) == (1, 2)
    };
    let mut jvm = Jdk::any().java("Truth split 600").start();
    jprof("start -i 1ms -o flat=2,traces=1 -f").arg(jvm.path("rows.txt")).arg(jvm.pid()).run().success();
    jvm.wait_for_cpu(std::time::Duration::from_millis(300));
    assert!(has_rows(jprof("dump -o traces=1,flat=2").arg(jvm.pid()).run().success().stdout));
    jprof("stop").arg(jvm.pid()).run().success();
    assert!(has_rows(fs::read_to_string(jvm.path("rows.txt")).unwrap()));
}

/// The files of one library.
struct Dumps(Jvm);

impl Dumps {
    fn of(jdk: &Jdk, library: &Path) -> Option<Dumps> {
        let java = jdk.java("outputs/Dumps").jars(maven::jars(maven::ASYNC_PROFILER)?).portable();
        let mut jvm = java.arg(library).args(EVENTS).arg("--").args(NAMES).args(OTHERS).spawn();
        jvm.finish().success();
        Some(Dumps(jvm))
    }

    fn path(&self, event: &str, style: &str) -> std::path::PathBuf {
        self.0.path(&format!("{event}.{style}").replace([',', '/', '*'], "_"))
    }

    fn text(&self, event: &str, style: &str) -> String {
        fs::read_to_string(self.path(event, style)).unwrap()
    }

    fn stacks(&self, event: &str, style: &str) -> Collapsed {
        Collapsed::parse(&self.text(event, style))
    }

    /// The frames of the stacks that the program is sure to have, from its own first one, but for what differs by run.
    fn frames(&self, event: &str, style: &str) -> BTreeSet<String> {
        let (last, leaves): (&str, usize) = match event {
            "lock" => ("Dumps.acquire", usize::MAX),
            "nativemem" => ("Java_java_util_zip_Deflater_init", 0),
            _ if event.starts_with("alloc") => ("Dumps.lambda$work", 1),
            _ => ("Dumps.spin", 0),
        };
        let mut frames = BTreeSet::new();
        for stack in self.stacks(event, style).stacks.iter().filter(|it| !it.has("loadClass")) {
            let Some(at) = stack.frames.iter().position(|frame| frame.contains(last)) else { continue };
            if leaves != 1 || stack.leaf().contains("String[][]") {
                frames.extend(stack.frames.iter().take((at + 1).saturating_add(leaves)).map(|it| shape(it)));
            }
        }
        frames
    }
}

/// A text with each number or address as `9`, and each compiled or interpreted method's tier as `_[j]`.
fn shape(text: &str) -> String {
    let is_class = !text.contains(['/', '(']) && !text.contains("Dumps") && !text.contains('`');
    let tiers = if is_class { &[][..] } else { &["_[0]", "_[1]", "_[i]"] };
    let text = tiers.iter().fold(text.to_owned(), |text, tier| text.replace(tier, "_[j]"));
    let (mut shape, mut is_in_number) = (String::new(), false);
    for character in text.chars() {
        let goes_on = is_in_number && (character.is_ascii_hexdigit() || character == 'x');
        is_in_number = goes_on || character.is_ascii_digit();
        shape.extend((!goes_on).then_some(if is_in_number { '9' } else { character }));
    }
    shape
}

/// The kinds of line in a text, without the header's remarks and the frames' names.
fn layout(text: &str) -> BTreeSet<String> {
    let (header, body) = text.split_once("\n\n").unwrap();
    let line = |line: &str| match line {
        _ if line.starts_with("  [") => shape(&line[..7]).replace("[ ", "["),
        _ if line.starts_with("--- ") => shape(line).replace("samples", "sample"),
        _ if line.get(20..21) == Some("%") => {
            format!("{:?}", [12, 17, 21, 30, 31].map(|at| shape(&line[at..=at])))
        }
        _ => shape(line),
    };
    header.lines().take(2).chain(body.lines()).map(line).collect()
}

fn files_read_as_async_profiler_s_do(jdk: &Jdk) {
    let Some(theirs) = maven::async_profiler_library().and_then(|library| Dumps::of(jdk, &library)) else {
        return;
    };
    let ours = Dumps::of(jdk, agent_library()).unwrap();
    for event in EVENTS {
        for style in NAMES {
            let frames = ours.frames(event, style);
            assert_eq!(frames, theirs.frames(event, style), "{event} {style}");
            assert_eq!(frames.is_empty(), event == "nothing", "{event} {style}");
        }
        for style in &OTHERS[..2] {
            let [own, other] = [&ours, &theirs].map(|it| it.text(event, style));
            assert_eq!(layout(&own), layout(&other), "{event} {style}\n{own}\n{other}");
        }
        for style in &OTHERS[2..5] {
            let [own, other] = [&ours, &theirs].map(|it| it.text(event, style).is_empty());
            assert_eq!(own, other, "{event} {style}");
        }
        let sums = ["collapsed", "collapsed,total"].map(|style| ours.stacks(event, style).total());
        let text = ours.text(event, "flat=0");
        assert!(text.contains(&format!("Total samples       : {}\n", sums[0])), "{event}: {sums:?}\n{text}");
        for style in &OTHERS[7..] {
            assert_eq!(collapse(&ours.path(event, style), "--total").total(), sums[1], "{event} {style}");
        }
    }
    for dumps in [&ours, &theirs] {
        let [waits, time] =
            ["collapsed", "collapsed,total"].map(|it| dumps.stacks("lock", it).under("Dumps.acquire"));
        assert_eq!([waits.count("java.lang.Object_[i]"), waits.count("NonfairSync_[i]")], [5, 5]);
        assert!(time.total() >= 10 * 9_000_000);
        assert!(dumps.stacks(EVENTS[1], "collapsed").count("[Reference Handler tid=") > 0);
    }
    assert_otlp(&ours);
}
// Before JDK 15, the two name a lambda's class differently: see `docs/formats.md`.
on_jdks!(files_read_as_async_profiler_s_do: ; ignored jdk17, jdk21, jdk25);

/// Its values are the counts of collapsed text, with and without `total`.
fn assert_otlp(dumps: &Dumps) {
    let files = EVENTS.iter().flat_map(|event| ["otlp", "otlp,total"].map(|style| dumps.path(event, style)));
    let Some(read) = read_otlp(&Vec::from_iter(files)) else { return };
    let stacks = Collapsed::parse(&read.stdout);
    let sum = |style| EVENTS.iter().map(|event| dumps.stacks(event, style).total()).sum::<u64>();
    let counts = stacks.filter(|stack| stack.frames[0].contains("/count/")).total();
    assert_eq!([counts, stacks.total() - counts], [sum("collapsed"), sum("collapsed,total")]);
    assert!(stacks.count("java/util/zip/Deflater.init") > 0 && stacks.count("tid=") == 0);
}
