//! Hooks reach every kind of library, lead where the slot led, and are gone after the stop.

use std::fs;

use super::{ask, program};
use crate::harness::trial::other_agent;
use crate::harness::{Jdk, Jvm, Recorded, Recording, jni_library, wait_until};

const LAZY: &str = "-Wl,-z,lazy,-z,norelro";
const RELRO: &str = "-Wl,-z,now,-z,relro";

/// The path of a build of the plugin that waits in a function of this name.
fn plugin(name: &str, flags: &[&str]) -> String {
    jni_library("waiting_plugin", &[&[&*format!("-DNAME={name}")], flags].concat()).display().to_string()
}

/// The number of samples under each of these functions.
fn samples<const N: usize>(recorded: Recorded, functions: [&str; N]) -> [u64; N] {
    let report = recorded.report("");
    let methods = report["events"][0]["methods"].as_array().unwrap();
    let method = |name| methods.iter().find(|method| method["name"] == name);
    functions.map(|name| method(name).map_or(0, |method| method["total"]["samples"].as_u64().unwrap()))
}

/// Every wait is long enough to be sampled, even if its deadline has nearly passed when it begins.
fn record(jvm: &Jvm) -> Recording {
    Recording::start(jvm, "-e nativelock -i 1us")
}

/// The mappings of the plugins and of libjvm, with their protections.
fn mappings(jvm: &Jvm) -> Vec<String> {
    let maps = fs::read_to_string(format!("/proc/{}/maps", jvm.pid())).unwrap();
    maps.lines()
        .filter(|line| line.ends_with("plugin.so") || line.ends_with("libjvm.so"))
        .map(String::from)
        .collect()
}

#[test]
fn every_kind_of_slot_is_hooked_and_restored() {
    let kinds: [(&str, &[&str]); 5] = [
        ("in_lazy", &[LAZY]),
        ("in_relro", &[RELRO]),
        ("in_no_plt", &[RELRO, "-fno-plt"]),
        ("in_variable", &["-DPOINTER"]),
        ("in_old_hash", &["-Wl,--hash-style=sysv"]),
    ];
    let (mut jvm, paths) = (program(Jdk::any()).start(), kinds.map(|(name, flags)| plugin(name, flags)));
    paths.iter().for_each(|path| _ = ask(&mut jvm, &format!("open {path}")));
    let before = mappings(&jvm);
    for _ in 0..2 {
        let recording = record(&jvm);
        assert_eq!(mappings(&jvm), before);
        assert_eq!(ask(&mut jvm, "work"), "00000");
        assert_ne!(ask(&mut jvm, "hooks"), "0");
        ask(&mut jvm, &format!("copy {}", paths[1]));
        assert_eq!(samples(recording.stop(), kinds.map(|(name, _)| name)), [1; 5]);
        assert_eq!([ask(&mut jvm, "hooks"), ask(&mut jvm, "call-copy")], ["0", "0"]);
        assert_eq!((ask(&mut jvm, "work"), mappings(&jvm)), ("00000".into(), before.clone()));
    }
}

fn a_later_library_is_hooked_before_its_first_function(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    let recording = record(&jvm);
    for (name, flags) in [("in_lazy", LAZY), ("in_relro", RELRO)] {
        ask(&mut jvm, &format!("load {}", plugin(name, &[flags])));
    }
    ask(&mut jvm, &format!("open {}\nwork", plugin("in_variable", &["-DPOINTER"])));
    jvm.wait_for_line("DONE");
    let functions = ["in_lazy", "in_relro", "in_variable", "JNI_OnLoad", "java.lang.Runtime.load0"];
    assert_eq!(samples(recording.stop(), functions), [1, 1, 1, 2, 2]);
    assert_eq!(ask(&mut jvm, "hooks"), "0");
}
on_jdks!(a_later_library_is_hooked_before_its_first_function: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn a_library_without_a_dlsym_and_a_slot_that_is_bound_over_its_hook_get_their_hooks() {
    let (mut jvm, path) = (program(Jdk::any()).start(), plugin("in_lazy", &[LAZY]));
    let recording = record(&jvm);
    // The plugin imports two of the functions.
    let all = (ask(&mut jvm, "hooks").parse::<u32>().unwrap() + 2).to_string();
    for command in ["open-only", "bind"] {
        ask(&mut jvm, &format!("{command} {path}"));
        wait_until("the slots have their hooks", || ask(&mut jvm, "hooks") == all);
    }
    recording.stop();
    assert_eq!(ask(&mut jvm, "hooks"), "0");
}

#[test]
fn an_unbound_slot_leads_where_the_loader_would_have_bound_it() {
    let [deep, shallow] = ["in_deep", "in_shallow"].map(|name| plugin(name, &[LAZY, "-DOWN"]));
    let (plain, preloaded) = (plugin("in_lazy", &[LAZY]), plugin("in_preloaded", &["-DOWN"]));
    // The preloaded function has no version, like jemalloc's, and a deep binding passes it by.
    let cases = [
        ("", [(&deep, 1), (&shallow, 0), (&plain, 0)], "100"),
        (&*preloaded, [(&plain, 0), (&deep, 1), (&plugin("in_shallow", &[LAZY]), 1)], "110"),
    ];
    for (preload, libraries, reaches_own) in cases {
        let mut jvm = program(Jdk::any()).env("LD_PRELOAD", preload).start();
        let open =
            |jvm: &mut Jvm, (path, is_deep): (&String, u8)| ask(jvm, &format!("open {path} {is_deep}"));
        open(&mut jvm, libraries[0]);
        let recording = record(&jvm);
        libraries[1..].iter().for_each(|&library| _ = open(&mut jvm, library));
        assert_eq!(ask(&mut jvm, "work"), reaches_own);
        assert_eq!(samples(recording.stop(), ["in_deep", "in_shallow", "in_lazy"]), [1; 3]);
        assert_eq!(ask(&mut jvm, "work"), reaches_own);
    }
}

#[test]
fn a_library_that_compares_the_function_is_left_alone_and_named() {
    let mut jvm = program(Jdk::any()).start();
    ask(&mut jvm, &format!("open {}", plugin("in_comparing", &["-DCOMPARE"])));
    let recording = record(&jvm);
    assert_eq!(ask(&mut jvm, "work"), "0");
    let trust = recording.stop().trust()[0].to_string();
    assert!(trust.contains("pthread_mutex_timedlock from libwaiting_plugin.so may be missing"), "{trust}");
}

#[test]
fn another_tools_hook_keeps_working_and_no_call_counts_twice() {
    for is_first in [true, false] {
        let (mut jvm, path) = (program(Jdk::any()).start(), plugin("in_lazy", &[LAZY]));
        let tool = format!("tool {path}");
        for command in [&*format!("open {path}"), "work"].into_iter().chain(is_first.then_some(&*tool)) {
            ask(&mut jvm, command);
        }
        for round in 0..2 {
            let recording = record(&jvm);
            (!is_first && round == 0).then(|| ask(&mut jvm, &tool));
            ask(&mut jvm, "work");
            assert_eq!(samples(recording.stop(), ["in_lazy"]), [1]);
        }
        ask(&mut jvm, "work");
        assert_eq!([ask(&mut jvm, "tool-calls"), ask(&mut jvm, "hooks")], ["3", "0"]);
    }
}

#[test]
fn a_second_copy_of_the_agent_takes_over_the_slots() {
    let mut jvm = program(Jdk::any()).flag(other_agent("start,nativelock=1us")).start();
    ask(&mut jvm, &format!("open {}", plugin("in_relro", &[RELRO])));
    ask(&mut jvm, "work");
    assert_eq!(samples(Recording::in_progress(&jvm).stop(), ["in_relro"]), [1]);
    let recording = record(&jvm);
    ask(&mut jvm, "work");
    assert_eq!(samples(recording.stop(), ["in_relro"]), [1]);
    assert_eq!(ask(&mut jvm, "hooks"), "0");
}

#[test]
fn libraries_come_and_go_while_slots_are_patched_and_restored() {
    let mut jvm = program(Jdk::any()).start();
    ask(&mut jvm, &format!("open {}", plugin("in_lazy", &[LAZY])));
    ask(&mut jvm, &format!("churn {}", plugin("in_churn", &["-Wl,-z,relro", "-DPOINTER"])));
    for _ in 0..5 {
        let recording = record(&jvm);
        ask(&mut jvm, "work");
        assert_eq!(samples(recording.stop(), ["in_lazy"]), [1]);
    }
    let loads: u64 = ask(&mut jvm, "end-churn").parse().unwrap();
    println!("{loads} loads");
    assert!(loads > 10);
    assert_eq!(ask(&mut jvm, "hooks"), "0");
}
