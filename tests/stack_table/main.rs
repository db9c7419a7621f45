//! Prints the tables of `docs/stacks.md`: broken stacks by walker and JDK, and how the walkers compare.
//!
//! Arguments: the seconds for each run, and words that the names of the wanted rows contain; by default all rows.

#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the harness serves the tests too")]
mod harness;

use harness::{Collapsed, Java, Jdk, gradle, repository};

/// The verdicts of `--walker check` for samples that both walkers finished.
const COMPARED: [&str; 5] =
    ["agree", "agct blames next instruction", "agct skipped top frames", "agct stopped early", "differ"];

/// A row's name, and its program; `None` where a JDK cannot run it.
type Row = (String, Box<dyn Fn(&Jdk) -> Option<Java>>);

fn rows(seconds: u32) -> Vec<Row> {
    let compile = move |jdk: &Jdk| {
        let sources = ["Stress.java", "Truth.java"].map(|file| repository().join("jvm-tests").join(file));
        jdk.java(&format!("Compile {seconds}")).args(sources)
    };
    let service = move |jdk: &Jdk| gradle::service(jdk, &format!("orders {seconds}"));
    let mut rows: Vec<Row> = Vec::new();
    for name in ["G1", "Parallel", "Serial", "Z", "Shenandoah"] {
        let with = move |jdk: &Jdk, java: Java| {
            let flag = format!("-XX:+Use{name}GC");
            jdk.collectors().contains(&flag.as_str()).then(|| java.collector(&flag))
        };
        rows.push((format!("Compile, {name}GC"), Box::new(move |jdk| with(jdk, compile(jdk)))));
        rows.push((format!("Service, {name}GC"), Box::new(move |jdk| with(jdk, service(jdk)?))));
    }
    rows.push(("Compile, -Xint".into(), Box::new(move |jdk| Some(compile(jdk).flag("-Xint")))));
    let compact =
        move |jdk: &Jdk| (jdk.version >= 25).then(|| compile(jdk).flag("-XX:+UseCompactObjectHeaders"));
    rows.push(("Compile, compact headers".into(), Box::new(compact)));
    for (scenario, first) in [("deopt", 8), ("unload", 8), ("virtual", 21)] {
        let stress = move |jdk: &Jdk| {
            (jdk.version >= first).then(|| jdk.java(&format!("Stress {scenario} {seconds}")))
        };
        rows.push((format!("Stress {scenario}"), Box::new(stress)));
    }
    rows
}

/// The samples that have Java frames, or might have had.
fn measure(java: Java) -> Collapsed {
    let mut jvm = java.agent("start,interval=250us,alluser,walker=check,file=check.collapsed").spawn();
    jvm.finish().success();
    Collapsed::read(jvm.path("check.collapsed")).filter(|stack| stack.frames[0] != "[check: no Java frames]")
}

fn count(samples: &Collapsed, verdicts: &[&str]) -> u64 {
    verdicts.iter().map(|verdict| samples.count(&format!("[check: {verdict}]"))).sum()
}

fn heading(first: &str, jdks: &[&Jdk]) {
    let names: String = jdks.iter().map(|jdk| format!(" JDK {} |", jdk.version)).collect();
    println!("\n| {first} |{names}\n| --- |{}", " --- |".repeat(jdks.len()));
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (seconds, words): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|argument| argument.parse::<u32>().is_ok());
    let mut rows = rows(seconds.last().map_or(5, |seconds| seconds.parse().unwrap()));
    rows.retain(|(name, _)| words.is_empty() || words.iter().any(|word| name.contains(*word)));
    let jdks = Jdk::all();
    // For each JDK, the count of each verdict in `COMPARED`.
    let mut verdicts = vec![[0; COMPARED.len()]; jdks.len()];
    heading("Own walker / AGCT alone", &jdks);
    for (name, program) in rows {
        let cells = jdks.iter().zip(&mut verdicts).map(|(jdk, verdicts)| {
            let Some(samples) = program(jdk).map(measure) else { return " |".to_owned() };
            verdicts.iter_mut().zip(COMPARED).for_each(|(sum, verdict)| *sum += count(&samples, &[verdict]));
            let own = samples.filter(|stack| stack.has("[broken") || stack.has("[unknown"));
            own.stacks
                .iter()
                .for_each(|stack| eprintln!("{name}, JDK {}: {}", jdk.version, stack.frames.join(";")));
            let by_agct = count(&samples, &["agct failed", "both failed", "agct stopped early"]);
            let percent = |count: u64| 100.0 * count as f64 / samples.total() as f64;
            format!(" {:.2}% / {:.1}% |", percent(own.total()), percent(by_agct))
        });
        println!("| {name} |{}", cells.collect::<String>());
    }
    heading("Verdict", &jdks);
    for (index, verdict) in COMPARED.iter().enumerate() {
        let cell = |counts: &[u64; 5]| {
            format!(" {:.2}% |", 100.0 * counts[index] as f64 / counts.iter().sum::<u64>() as f64)
        };
        println!("| `{verdict}` |{}", verdicts.iter().map(cell).collect::<String>());
    }
    println!(
        "| Samples |{}",
        verdicts.iter().map(|counts| format!(" {} |", counts.iter().sum::<u64>())).collect::<String>()
    );
}
