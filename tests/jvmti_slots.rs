//! The agent calls JVMTI through a crate's table, and only from `jvm/`. Every slot in use must be where the JDK's header
//! has it.

use std::fs;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

use jvmti_bindings::sys::jvmti::{jvmtiEventCallbacks, jvmtiInterface_1_};

use crate::harness::{Jdk, Run, repository, scratch};

macro_rules! slots {
    ($table:ident: $($name:ident)*) => {
        vec![$((stringify!($table), stringify!($name), offset_of!($table, $name))),*]
    };
}

/// Every file of the agent's source under a directory, with its text.
fn sources(directory: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let file = |path: PathBuf| vec![(path.clone(), fs::read_to_string(path).unwrap())];
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { file(path) }).collect()
}

/// Whether a line of code uses the bindings, names one of their types or constants, or defines a function for the JVM
/// to call other than the agent's entry points.
fn uses_bindings(line: &str) -> bool {
    const NAMES: &str = "jvmti_bindings jni_sys jni_call jvmti_call JavaVM jobject jclass jthread jstring jvalue \
        jmethodID jfieldID jint jlong jboolean";
    let code = line.split("//").next().unwrap();
    let is_raw = |word: &str| {
        NAMES.split(' ').any(|name| name == word)
            || ["JNI_", "JNIEnv", "JNINative", "JNIInvoke", "JVMTI_"]
                .iter()
                .any(|start| word.starts_with(start))
            || word.strip_prefix("jvmti").is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|&word| word != "JNI_OnLoad").any(is_raw)
        || code.contains("jni::")
        || code.contains("extern \"system\"") && !code.contains("fn Agent_On")
}

#[test]
fn only_the_jvm_module_uses_the_bindings() {
    let agent = repository().join("agent/src");
    let (inside, outside): (Vec<_>, Vec<_>) =
        sources(&agent).into_iter().partition(|(path, _)| path.starts_with(agent.join("jvm")));
    let uses = |files: &[(PathBuf, String)]| -> Vec<String> {
        let lines = files.iter().flat_map(|(path, text)| text.lines().map(move |line| (path, line)));
        lines
            .filter(|(_, line)| uses_bindings(line))
            .map(|(path, line)| format!("{}: {line}", path.display()))
            .collect()
    };
    assert!(!uses(&inside).is_empty() && !outside.is_empty());
    assert_eq!(uses(&outside), [""; 0]);
}

#[test]
fn each_way_to_use_the_bindings_is_recognised() {
    for line in [
        "use jni::Env;",
        "use jvmti_bindings::sys;",
        "fn f(_: *mut jvmtiEnv) {}",
        "fn f(_: *mut JNIEnv) {}",
        "state & JVMTI_THREAD_STATE_PARKED",
        "extern \"system\" fn on_class_load() {}",
    ] {
        assert!(uses_bindings(line), "{line}");
    }
    assert!(!uses_bindings("jvm.jvmti.thread_name(jni, thread) // by a jmethodID"));
}

#[test]
fn every_slot_in_use_matches_the_header() {
    let Some(jdk) = Jdk::find(25) else { return };
    let mut slots = slots!(jvmtiInterface_1_:
        AddCapabilities Deallocate DisposeEnvironment GetAllStackTraces GetAllThreads GetClassMethods GetFrameCount
        GetClassStatus GetClassFields GetFieldModifiers GetFieldName GetObjectHashCode ForceGarbageCollection
        Allocate GetClassModifiers GetConstantPool IsModifiableClass RetransformClasses
        GetBytecodes GetClassSignature GetCurrentThread GetJNIFunctionTable GetLineNumberTable GetLoadedClasses
        GetMethodDeclaringClass GetMethodModifiers GetMethodName GetSourceFileName GetStackTrace
        GetSystemProperty GetThreadInfo GetThreadListStackTraces GetThreadState GetTopThreadGroups
        FollowReferences GetImplementedInterfaces GetTag SetTag
        RelinquishCapabilities SetEventCallbacks SetEventNotificationMode SetHeapSamplingInterval
    );
    slots.extend(slots!(jvmtiEventCallbacks:
        ClassFileLoadHook ClassLoad ClassPrepare GarbageCollectionFinish GarbageCollectionStart MonitorContendedEnter
        MonitorContendedEntered SampledObjectAlloc ThreadEnd ThreadStart VMDeath VMInit
    ));

    let agent: String = sources(&repository().join("agent/src")).into_iter().map(|(_, text)| text).collect();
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
