//! The agent calls JVMTI through a crate's table. Every slot in use must be where the JDK's header has it.

use std::fs;
use std::mem::offset_of;
use std::path::Path;
use std::process::Command;

use jvmti_bindings::sys::jvmti::{jvmtiEventCallbacks, jvmtiInterface_1_};

use crate::harness::{Jdk, Run, repository, scratch};

macro_rules! slots {
    ($table:ident: $($name:ident)*) => {
        vec![$((stringify!($table), stringify!($name), offset_of!($table, $name))),*]
    };
}

fn sources(directory: &Path) -> String {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { sources(&path) } else { fs::read_to_string(path).unwrap() }).collect()
}

#[test]
fn every_slot_in_use_matches_the_header() {
    let Some(jdk) = Jdk::find(25) else { return };
    let mut slots = slots!(jvmtiInterface_1_:
        AddCapabilities Deallocate DisposeEnvironment GetAllStackTraces GetAllThreads GetClassMethods GetFrameCount
        GetClassSignature GetCurrentThread GetJNIFunctionTable GetLineNumberTable GetLoadedClasses
        GetMethodDeclaringClass GetMethodModifiers GetMethodName GetSourceFileName GetStackTrace
        GetSystemProperty GetThreadInfo GetThreadListStackTraces GetThreadState GetTopThreadGroups
        RelinquishCapabilities SetEventCallbacks SetEventNotificationMode SetHeapSamplingInterval
    );
    slots.extend(slots!(jvmtiEventCallbacks:
        ClassLoad ClassPrepare MonitorContendedEnter MonitorContendedEntered
         SampledObjectAlloc ThreadEnd ThreadStart VMDeath VMInit
    ));

    let agent = sources(&repository().join("agent/src"));
    let functions = agent.split("jvmti_call!(").skip(1).map(|call| call.split_once(',').unwrap().1);
    let used = functions.chain(agent.split("callbacks.").skip(1));
    let names = used.filter_map(|rest| rest.trim_start().split(|c: char| !c.is_alphanumeric()).next());
    for name in names.filter(|name| name.starts_with(char::is_uppercase)) {
        assert!(slots.iter().any(|slot| slot.1 == name), "the agent uses {name}; add it to this test");
    }

    let check = |(table, name, offset): &(&str, &str, usize)| {
        let table = table.trim_end_matches('_');
        format!("_Static_assert(offsetof({table}, {name}) == {offset}, \"{name}\");\n")
    };
    let directory = scratch();
    let (source, include) = (directory.path().join("slots.c"), jdk.home.join("include"));
    fs::write(
        &source,
        format!("#include <stddef.h>\n#include <jvmti.h>\n{}", slots.iter().map(check).collect::<String>()),
    )
    .unwrap();
    let mut compiler = Command::new("cc");
    compiler
        .arg("-fsyntax-only")
        .arg("-I")
        .arg(&include)
        .arg("-I")
        .arg(include.join("linux"))
        .arg(source)
        .run()
        .success();
}
