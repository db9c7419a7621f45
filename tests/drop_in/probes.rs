//! Breakpoints, uprobes and a PMU's events; `--all`; and the processors and policies of samples.

use std::fs;
use std::path::Path;

use crate::harness::{
    Collapsed, Java, Jdk, Jvm, Recorded, Recording, Run, asprof_layout, jni_library, jprof, perf_sees_kernel,
    scratch, skip,
};

/// `Breakpoints.java`, and the number of commands that it has carried out.
struct Program(Jvm, usize);

impl Program {
    fn java(jdk: &Jdk) -> Java {
        jdk.java("Breakpoints").native("breakpoints").flags([
            "-XX:+UseG1GC",
            "-Xmx256m",
            "-XX:G1HeapRegionSize=1m",
        ])
    }

    fn loaded(java: Java) -> Program {
        let mut program = Program(java.start(), 0);
        program.run("load");
        program
    }

    fn run(&mut self, commands: &str) {
        for command in commands.split_whitespace() {
            self.0.send_line(command);
            self.1 += 1;
            self.0.wait_for_line(&format!("done {}.", self.1));
        }
    }

    #[track_caller]
    fn record(&mut self, arguments: &str, commands: &str) -> Recorded {
        let recording = Recording::start(&self.0, arguments);
        self.run(commands);
        recording.stop()
    }

    #[track_caller]
    fn assert_refuses(&self, event: &str, cause: &str) {
        let status = if cause.starts_with("unknown event") { 2 } else { 1 };
        let output = jprof(&format!("start -e {event}")).arg(self.0.pid()).run().exits_with(status);
        assert!(output.stderr.contains(cause), "{event}: {output}");
    }

    #[track_caller]
    fn finish(mut self) {
        self.0.close_stdin();
        self.0.finish().success();
    }
}

/// Not every virtual machine has debug registers, and CI's may not.
fn has_breakpoints() -> bool {
    let listed = jprof("list").run().success().stdout;
    let has = listed.split("Not available").next().unwrap().contains("  malloc ");
    if !has {
        eprintln!("SKIPPED: this machine has no hardware breakpoints");
    }
    has
}

/// The count of the stacks that end with these frames.
fn ending(profile: &Collapsed, frames: &str) -> u64 {
    profile.filter(|stack| stack.frames.join(";").ends_with(frames)).total()
}

fn by_callers(profile: &Collapsed) -> [u64; 2] {
    ["small", "large"].map(|size| {
        ending(profile, &format!("Breakpoints.count;Java_Breakpoints_count;{size}_caller;counted"))
    })
}

fn notes(recorded: &Recorded) -> String {
    recorded.report("").to_string()
}

fn each_hit_is_counted_under_its_caller(jdk: &Jdk) {
    if !has_breakpoints() {
        return;
    }
    let mut program = Program::loaded(Program::java(jdk).unprivileged());
    let recorded = program.record("-e counted,mem:watched_total/8:w,Ledger::post -i 1", "count thread");
    let calls = recorded.collapsed("-e counted");
    assert_eq!((by_callers(&calls), calls.total()), ([600, 1400], 2000), "{calls}");
    assert_eq!(calls.count("Breakpoints.main"), 1000, "{calls}");
    assert_eq!(by_callers(&recorded.collapsed("-e mem:watched_total/8:w")), [600, 1400]);
    assert_eq!(ending(&recorded.collapsed("-e Ledger::post"), "Java_Breakpoints_count;Ledger::post"), 40);

    let recorded = program.record("-e counted{1},Ledger::po*{1}", "count blocked");
    let sizes = recorded.collapsed("-e counted{1}");
    assert_eq!(by_callers(&sizes), [3000, 700_000], "{sizes}");
    // A thread that is found with signals blocked loses its event for that time.
    let (late, blocked) = (sizes.count("[broken: late signal]"), sizes.count("[broken: signals blocked]"));
    assert!(late == 5 || (1..=5).contains(&blocked), "{sizes}");
    assert_eq!(recorded.collapsed("-e Ledger::po*{1}").total(), 30);
    assert!(notes(&recorded).contains("a pointer or a negative number"));

    let recorded = program
        .record("-e G1CollectedHeap::humongous_obj_allocate,Breakpoints::allocateHumongous", "humongous");
    let objects = recorded
        .collapsed("-e G1CollectedHeap::humongous_obj_allocate")
        .under("Breakpoints.allocateHumongous");
    assert_eq!(ending(&objects, ";G1CollectedHeap::humongous_obj_allocate"), 7, "{objects}");
    assert_eq!(recorded.collapsed("-e Breakpoints::allocateHumongous").total(), 1);

    let every_tenth = program.record("-e counted -i 10", "count").collapsed("");
    assert_eq!(by_callers(&every_tenth), [30, 70], "{every_tenth}");
    program.finish();
}
on_jdks!(each_hit_is_counted_under_its_caller: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn the_functions_of_the_handler_can_be_probed_and_its_own_calls_do_not_count() {
    if !has_breakpoints() {
        return;
    }
    let mut program = Program::loaded(Program::java(Jdk::any()));
    // Every sample calls both of the second pair, so each of those handlers hits the other's breakpoint.
    for functions in [["memcpy", "ioctl"], ["__errno_location", "clock_gettime"]] {
        let recorded =
            program.record(&format!("-e {},ctimer -i 1", functions.join(",")), "libc processors libc");
        for function in functions {
            let calls = recorded.collapsed(&format!("-e {function}"));
            assert_eq!(calls.count("Java_Breakpoints_callLibc"), 100, "{function}: {calls}");
            // Only the clock is read there, and the handler of `ctimer` runs many times.
            let spinning = calls.under("Java_Breakpoints_spin");
            assert!(function == "clock_gettime" || spinning.total() == 0, "{function}: {spinning}");
        }
    }
    let allocated = program.record("-e malloc{1},nativemem", "libc").collapsed("-e malloc{1}");
    assert_eq!(allocated.count("Java_Breakpoints_callLibc"), 50 * 24, "{allocated}");

    let maps = fs::read_to_string(format!("/proc/{}/maps", program.0.pid())).unwrap();
    let agent = maps.lines().find(|line| line.contains("r-xp") && line.contains("libjprof")).unwrap();
    program.assert_refuses(&format!("0x{}", agent.split('-').next().unwrap()), "cause the next");
    program.assert_refuses("no_such_function", "unknown event 'no_such_function'");
    program.assert_refuses("mem:watched_total+1/8:w", "no multiple of 8");
    program.assert_refuses("mem:watched_total:r", "write :rw");
    program.assert_refuses("counted,hot,malloc,free,ioctl", "debug registers");
    program.assert_refuses("counted,malloc,free --begin hot --end ioctl", "debug registers");
    program.assert_refuses("no_pmu/event=1,umask=2/", "no PMU 'no_pmu'");
    program.finish();
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn a_probe_on_a_hot_function_is_lifted_and_says_so() {
    if !has_breakpoints() || !perf_sees_kernel() {
        return;
    }
    // With a trap in each of its 300 million calls, this would take from five minutes to hours.
    let mut program = Program(Program::java(Jdk::any()).start(), 0);
    let uprobe = format!("-e uprobe:{}:hot", jni_library("breakpoints", &[]).display());
    for (event, commands) in [(&*uprobe, "load hot"), ("-e hot", "hot")] {
        let recorded = program.record(event, commands);
        assert!(notes(&recorded).contains("the totals are too low"), "{}", notes(&recorded));
        assert!(recorded.collapsed("").share("Java_Breakpoints_runHot") > 99.0);
    }
    program.finish();
}

#[test]
fn a_uprobe_counts_in_a_library_that_is_loaded_later_and_leaves_return_addresses_alone() {
    if !perf_sees_kernel() || !Path::new("/sys/bus/event_source/devices/uprobe").exists() {
        return skip("this kernel has no uprobes").unwrap_or(());
    }
    let library = jni_library("breakpoints", &[]).display().to_string();
    let mut program = Program(Program::java(Jdk::any()).start(), 0);
    program.assert_refuses(&format!("uprobe:{library}:counted+1"), "would crash the JVM");
    program.assert_refuses(&format!("uprobe:{library}:absent"), "unknown event");
    program.assert_refuses("uprobe:/no/such/library.so+0x10", "cannot read /no/such/library.so");
    let (entry, exit) =
        (format!("uprobe:{library}:counted"), format!("uretprobe:{library}:Java_Breakpoints_count"));
    let recorded = program.record(&format!("-e {entry},{exit}"), "load count thread");
    assert_eq!(recorded.trust()[0]["engine"], "uprobe");
    assert_eq!(by_callers(&recorded.collapsed(&format!("-e {entry}"))), [600, 1400]);
    assert_eq!(
        ending(&recorded.collapsed(&format!("-e {exit}")), "Breakpoints.count;Java_Breakpoints_count"),
        2
    );

    // binutils finds the offset, and the library is loaded by now.
    let listing =
        std::process::Command::new("objdump").args(["-F", "--disassemble=counted", &library]).run().stdout;
    let offset = listing.split("<counted> (File Offset: ").nth(1).unwrap().split(')').next().unwrap();
    let by_offset = program.record(&format!("-e uprobe:{library}+{offset}"), "count");
    assert_eq!(by_callers(&by_offset.collapsed("")), [300, 700]);
    program.finish();

    // The names begin alike, and are full of slashes.
    let directory = scratch();
    for extension in ["html", "svg", "txt", "collapsed", "pb.gz", "speedscope.json", "jfr"] {
        jprof("convert -f")
            .arg(directory.path().join(format!("out.{extension}")))
            .arg(recorded.path())
            .run()
            .success();
    }
    let files = fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path());
    let collapsed = files.filter(|path| path.extension().unwrap() == "collapsed");
    let mut totals: Vec<u64> = collapsed.map(|path| Collapsed::read(path).total()).collect();
    totals.sort_unstable();
    assert_eq!(totals, [2, 2000]);
}

#[test]
fn a_descriptor_counts_as_the_named_event_does_and_samples_tell_their_processors_and_policies() {
    if !perf_sees_kernel() {
        return;
    }
    // The kernel's software PMU numbers page faults 2.
    const FAULTS: &str = "software/config=2,config1=0/";
    let mut program = Program::loaded(Program::java(Jdk::any()));
    let recorded = program.record(&format!("-e cpu,{FAULTS},wall -i 50 --record-cpu --sched"), "processors");
    let said = program.0.stdout();
    let [first, last] =
        ["first ", "last "].map(|which| said.lines().find_map(|it| it.strip_prefix(which)).unwrap());
    let faults = recorded.collapsed(&format!("-e {FAULTS}")).under("Java_Breakpoints_touchPages");
    assert!((18..=22).contains(&faults.total()), "{faults}");
    for (method, processor, policy) in [("onFirst", first, "OTHER"), ("onLast", last, "BATCH")] {
        let spinning =
            |arguments: &str| recorded.collapsed(arguments).under(method).under("Breakpoints.spin");
        let (cpu, wall) = (spinning("-e cpu"), spinning("-e wall"));
        let roots = [format!("[CPU-{processor}]"), format!("[SCHED_{policy}]")];
        assert!(
            cpu.total() > 20 && cpu.share_where(|stack| stack.frames.starts_with(&roots)) == 100.0,
            "{cpu}"
        );
        assert!(wall.total() > 0 && wall.share_where(|stack| stack.frames[0] == roots[1]) == 100.0, "{wall}");
        let selected = spinning(&format!("-e cpu --where cpu={processor} --where sched=SCHED_{policy}"));
        assert_eq!(selected.total(), cpu.total());
    }
    let recorded = program.record(&format!("-e cpu,page-faults --target-cpu {last}"), "processors");
    for (event, least) in [("cpu", 20), ("page-faults", 400)] {
        let work =
            recorded.collapsed(&format!("-e {event}")).among(&["Breakpoints.spin", "Breakpoints.touchPages"]);
        assert!(
            work.count("onLast") > least && (first == last || work.count("onFirst") == 0),
            "{event}: {work}"
        );
    }
    let refused = jprof("start --target-cpu 4095").arg(program.0.pid()).run().exits_with(1);
    assert!(refused.stderr.contains("no processor 4095"), "{refused}");
    program.assert_refuses("trace:65000", "no tracepoint with that id");
    program.finish();
}

/// Each event of `--all` has found the program's work, if the JDK has that event.
#[track_caller]
fn assert_has_all(recorded: &Recorded, jdk: &Jdk) {
    for (event, frame) in [
        ("cpu", "Breakpoints.spin"),
        ("wall", "Breakpoints.spin"),
        ("alloc", "allocateHumongous"),
        ("live", "allocateHumongous"),
        ("lock", "lambda$everything"),
        ("nativemem", "Java_Breakpoints_contend"),
        ("nativelock", "Java_Breakpoints_contend"),
    ] {
        if event == "live" && jdk.version == 8 {
            assert!(notes(recorded).contains("needs JDK 11"));
        } else {
            let profile = recorded.collapsed(&format!("-e {event}"));
            assert!(profile.count(frame) > 0, "{event}: {profile}");
        }
    }
}

fn all_records_every_event_that_can_start(jdk: &Jdk) {
    let mut program = Program::loaded(Program::java(jdk));
    assert_has_all(&program.record("--all --alloc 64k", "everything"), jdk);
    program.finish();
}
on_jdks!(all_records_every_event_that_can_start: jdk25; ignored jdk8, jdk17);

#[test]
fn async_profilers_options_start_all_events_and_weigh_malloc() {
    let (jdk, recorded) = (Jdk::any(), Recorded::empty());
    let run = |options: String, commands| {
        let library = asprof_layout().join("lib/libasyncProfiler.so");
        let mut program =
            Program::loaded(Program::java(jdk).flag(format!("-agentpath:{}={options}", library.display())));
        program.run(commands);
        program.finish();
    };
    run(format!("start,all,alloc=64k,file={}", recorded.path().display()), "everything");
    assert_has_all(&recorded, jdk);
    if has_breakpoints() {
        let file = recorded.path().with_extension("collapsed");
        for (option, expected) in [("samples", 50), ("total", 50 * 24)] {
            run(format!("start,event=malloc,{option},file={}", file.display()), "libc");
            assert_eq!(Collapsed::read(&file).count("Java_Breakpoints_callLibc"), expected);
        }
    }
}
