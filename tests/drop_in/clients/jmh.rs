//! JMH as it is released, with `-prof async`.

use std::fs;
use std::path::PathBuf;

use super::library::{Library, Transcript, with_both};
use super::readers::{Form, Readers, work};
use super::text::Text;
use crate::harness::{Collapsed, Java, Jdk, Jvm, maven};

/// Each benchmark of `Phased.java`, its directory of results, and the phase that it measures.
const BENCHMARKS: [(&str, &str); 2] = [("shot-SingleShotTime", "first"), ("timed-Throughput", "second")];
const EVENTS: [&str; 4] = ["cpu", "wall", "alloc", "lock"];

/// JMH for the benchmarks that match, doing the work of these events. JDK 8 runs annotation processors unasked.
fn jmh(jdk: &Jdk, benchmarks: &str, events: &str) -> Option<Java> {
    let (oldest, jars) = (Jdk::find(8)?, maven::jars(maven::JMH)?);
    let classes =
        [oldest.java("jmh/Phased").jars(jars.clone()).classes(), oldest.java("clients/Drive").classes()];
    let java =
        Java::main_class(jdk, "org.openjdk.jmh.Main").jars(classes).jars(jars).flag("-Djmh.ignoreLock=true");
    let options =
        format!("{benchmarks} -p events={events} -foe true -f 1 -wi 1 -i 2 -w 10ms -r 10ms -si false");
    Some(java.args(options.split(' ')))
}

/// A run that has ended.
struct Results(Jvm);

impl Results {
    #[track_caller]
    fn of(jmh: Java, options: &str) -> Results {
        let mut jvm = jmh.args(["-prof", &format!("async:{options}")]).spawn();
        let output = jvm.finish().success();
        assert!(output.stdout.contains("Async profiler results:"), "{output}");
        Results(jvm)
    }

    #[track_caller]
    fn with(library: Library, jmh: Java, options: &str) -> Results {
        Results::of(jmh, &format!("libPath={};{options}", library.path().display()))
    }

    /// A file of a benchmark's. The directory's name goes on with the parameters.
    #[track_caller]
    fn file(&self, benchmark: &str, name: &str) -> PathBuf {
        let mut directories = fs::read_dir(self.0.path("")).unwrap().flatten();
        let found = directories.find(|it| it.file_name().to_string_lossy().contains(benchmark));
        found.unwrap_or_else(|| panic!("no results of {benchmark}: {}", *self.0)).path().join(name)
    }

    fn hand_over(
        &self,
        readers: &mut Readers,
        (benchmark, phase): (&str, &'static str),
        event: &'static str,
        outputs: &str,
    ) {
        for (output, name, form) in [
            ("text", "summary-%.txt", Form::Text),
            ("collapsed", "collapsed-%.csv", Form::Collapsed),
            ("flamegraph", "flame-%-forward.html", Form::Flame),
            ("flamegraph", "flame-%-reverse.html", Form::ReversedFlame),
            ("tree", "tree-%.html", Form::Tree),
            ("jfr", "jfr-%.jfr", Form::Jfr),
        ] {
            if outputs.contains(output) {
                readers.file(
                    &self.file(benchmark, &name.replace('%', event)),
                    form,
                    work(event, phase).repeated(),
                );
            }
        }
    }
}

/// Runs JMH for an event once with each list of outputs, and prints a line of figures for each benchmark.
fn faults_of(
    library: Library,
    jdk: &Jdk,
    event: &'static str,
    benchmarks: usize,
    runs: &[&str],
) -> Option<Vec<String>> {
    let (mut readers, benchmarks) = (Readers::new(), &BENCHMARKS[..benchmarks]);
    let names: Vec<&str> = benchmarks.iter().map(|(name, _)| name.split('-').next().unwrap()).collect();
    for outputs in runs {
        let options = format!("event={event};output={outputs}");
        let results = Results::with(library, jmh(jdk, &names.join("|"), event)?, &options);
        for (&benchmark, name) in benchmarks.iter().zip(&names) {
            readers.group(name);
            results.hand_over(&mut readers, benchmark, event, outputs);
        }
    }
    let (verdict, cell) = (readers.judge(), format!("{library:?}, JDK {}, {event}", jdk.version));
    for name in names {
        let figures = verdict.figures.iter().filter_map(|(file, figure)| {
            Some(format!(" {} {figure}", file.strip_prefix(name)?.replace(&format!("-{event}"), "")))
        });
        println!("{cell}, {name}:{}", figures.collect::<String>());
    }
    Some(verdict.faults.iter().map(|fault| format!("{cell}: {fault}")).collect())
}

/// async-profiler fails this: once it has written JFR, its other outputs are empty.
#[test]
fn one_run_gives_all_five_outputs_without_warm_up_or_set_up() {
    let faults = faults_of(Library::Jprof, Jdk::any(), "cpu", 1, &["text,collapsed,flamegraph,tree,jfr"]);
    assert_eq!(faults.unwrap_or_default().join("\n"), "");
}

fn check_every_event(library: Library, jdk: &Jdk) {
    let runs = ["text,collapsed,flamegraph,tree", "jfr"];
    let faults = EVENTS.into_iter().filter_map(|event| faults_of(library, jdk, event, 2, &runs)).flatten();
    let faults = faults.collect::<Vec<_>>().join("\n");
    assert!(faults.is_empty(), "\n{faults}");
}

fn each_benchmark_gets_every_output_of_every_event(jdk: &Jdk) {
    check_every_event(Library::Jprof, jdk);
}
on_jdks!(each_benchmark_gets_every_output_of_every_event: ; ignored jdk8, jdk17, jdk25);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn async_profiler_passes_the_same_checks() {
    if maven::async_profiler_library().is_some() {
        check_every_event(Library::AsyncProfiler, Jdk::any());
    }
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn its_other_options_do_what_they_say() {
    let (shot, _) = BENCHMARKS[0];
    let Some(_) = jmh(Jdk::any(), "shot", "cpu") else { return };
    let jmh = |events| jmh(Jdk::any(), "shot", events).unwrap();
    with_both(|library, readers| {
        let options = "output=text,collapsed,flamegraph;direction=reverse;interval=2000000;framebuf=1000000;\
                       threads=true;simple=true;sig=true;ann=true;include=*Load.spin*,*Load.allocate*;\
                       exclude=*Load.allocate*;title=Mine;width=900;minwidth=1;alluser=true;cstack=no;\
                       verbose=true;traces=1;flat=1;rawCommand=norm";
        let results = Results::with(library, jmh("cpu+alloc"), options);
        let stacks = Collapsed::read(results.file(shot, "collapsed-cpu.csv"));
        let is_styled = |frames: &[String]| {
            frames[0].starts_with("[bench.Phased.shot-jmh-worker-1 tid=")
                && frames.iter().any(|frame| frame.starts_with("Phased.first()Ljava/lang/Object|_["))
                && frames.last().unwrap().starts_with("Load.spin(I)V_[")
        };
        // 400 ms at 2 ms; a timer that goes by the kernel's tick gives half as many.
        let styled = stacks.filter(|stack| is_styled(&stack.frames)).total();
        readers.require(styled >= 80 && stacks.count("Load.spin") == stacks.total(), || stacks.to_string());
        let text = Text::parse(&fs::read_to_string(results.file(shot, "summary-cpu.txt")).unwrap());
        let rows = text.map(|text| (text.traces.stacks.len(), text.flat.stacks.len()));
        readers.require(rows == Ok((1, 1)), || format!("traces=1 and flat=1 give {rows:?}"));
        let page = results.file(shot, "flame-cpu-reverse.html");
        readers.require(fs::read_to_string(&page).unwrap().contains("Mine"), || "no title".into());
        readers.file(&page, Form::ReversedFlame, work("cpu", "first"));

        let options = "output=jfr;event=cpu;alloc=1m;lock=1ms;cstack=fp;allkernel=true;dir=kept/here";
        let results = Results::with(library, jmh("cpu+alloc+lock"), options);
        let directory = fs::read_dir(results.0.path("kept/here")).unwrap().next().unwrap().unwrap().path();
        readers.file(&directory.join("jfr-cpu.jfr"), Form::Jfr, work("cpu+alloc+lock", "first").repeated());

        // With no `libPath`, JMH loads `asyncProfiler` from the library path.
        let path = format!("-Djava.library.path={}", library.agent().parent().unwrap().display());
        let results = Results::of(jmh("alloc").flag(path), "alloc;output=collapsed");
        results.hand_over(readers, BENCHMARKS[0], "alloc", "collapsed");

        let options = "event=wall;filter=true;cstack=lbr;jstackdepth=4;threads=true;output=collapsed";
        let results = Results::with(library, jmh("wall").flag("-DchoosesThread=true"), options);
        let stacks = Collapsed::read(results.file(shot, "collapsed-wall.csv"));
        let is_chosen = stacks.count("Load.doze") > 0 && stacks.count("jmh-worker") == stacks.total();
        readers
            .require(is_chosen && stacks.count("Thread.run") == 0, || format!("filtered and cut: {stacks}"));
        Transcript::new()
    });
}
