//! Applies JMC's rules to a recording, and says which of jprof's causes each rule points at.

use std::path::Path;

use jprof_profile::analysis::diagnosis::Cause::{self, *};
use serde::{Deserialize, Serialize};

use crate::harness::{Java, Jdk, maven};
use crate::manifest::Row;

/// The failure of a row whose JDK was built without the recorder.
pub const NO_RECORDER: &str = "this JDK has no JFR";

/// Rule ids, and the causes that they count for: each that a reader could reach from the rule's text.
const POINTERS: [(&[&str], &[Cause]); 13] = [
    (&["MethodProfiling", "HighJvmCpu"], &[Cpu]),
    (&["SocketRead", "SocketWrite", "FileRead", "FileWrite", "FileForce"], &[Io, SlowPath, EventLoop]),
    (&["JavaBlocking"], &[Lock, Pool, Deadlock]),
    (&["ContextSwitch"], &[Lock]),
    (
        &["Allocations.class", "Allocations.thread", "PrimitiveToObjectConversion", "TlabAllocationRatio"],
        &[Gc],
    ),
    (
        &[
            "FinalizersRun",
            "FullGc",
            "GcFreedRatio",
            "GcInvertedParallelism",
            "GcLocker",
            "GcPauseRatio",
            "GcPauseTargetRule",
            "GcStall",
            "HighGc",
            "LongGcPause",
            "SystemGc",
        ],
        &[Gc],
    ),
    (&["ApplicationHalts", "HeapInspectionGc"], &[Gc, Safepoint]),
    (&["VMOperations", "HeapDump", "biasedLockingRevocation", "biasedLockingRevocationPause"], &[Safepoint]),
    (&["CodeCache"], &[Jit]),
    (&["Exceptions", "Errors"], &[Exceptions]),
    (&OF_OTHER_PROCESSES, &[Starved]),
    (&["IncreasingLiveSet", "HeapContent", "GcFreedRatio", "ClassLeak"], &[HeapLeak]),
    (&["IncreasingMetaSpaceLiveSet", "MetaspaceOom", "ClassLeak", "LowOnPhysicalMemory"], &[NativeLeak]),
];

/// The rows share the machine, so these count only where other processes are what is planted.
const OF_OTHER_PROCESSES: [&str; 2] = ["CompareCpu", "ManyRunningProcesses"];

/// The rules about the recording's settings, the JVM's flags and the machine, which fire whatever the program does.
const OF_THE_ENVIRONMENT: [&str; 23] = [
    "BufferLost",
    "BytecodeVerification",
    "CompressedOops",
    "DebugNonSafepoints",
    "DiscouragedVmOptions",
    "DumpReason",
    "DuplicateFlags",
    "DynamicAgents",
    "FewSampledThreads",
    "FlightRecordingSupport",
    "GarbageCollectionInfoRule",
    "GcOptions",
    "JfrPeriodicEventsFix",
    "ManagementAgent",
    "MultipleAgents",
    "Options",
    "OverAggressiveRecordingSetting",
    "PID1Rule",
    "PasswordsInArguments",
    "PasswordsInEnvironment",
    "PasswordsInSystemProperties",
    "StackdepthSetting",
    "StringDeduplication",
];

/// What one rule said.
#[derive(Serialize, Deserialize)]
pub struct RuleResult {
    id: String,
    severity: String,
    score: f64,
    pub name: String,
    text: String,
}

impl RuleResult {
    /// Whether JMC shows it as a problem.
    pub fn has_fired(&self) -> bool {
        self.is_warning() || self.severity == "INFO"
    }

    pub fn is_warning(&self) -> bool {
        self.severity == "WARNING"
    }

    pub fn is_left_out(&self, row: &Row) -> bool {
        OF_THE_ENVIRONMENT.contains(&&*self.id)
            || (OF_OTHER_PROCESSES.contains(&&*self.id) && !row.causes.contains(&Starved))
    }

    pub fn points_at_cause(&self, row: &Row) -> bool {
        let pointers = POINTERS.iter().filter(|(ids, _)| ids.contains(&&*self.id));
        pointers.flat_map(|(_, causes)| *causes).any(|cause| row.causes.contains(cause))
    }

    pub fn names_method(&self, row: &Row) -> bool {
        let words = self.text.split(|c: char| !c.is_alphanumeric() && !"._$<>".contains(c));
        words.map(|word| word.trim_end_matches('.')).any(|word| row.accepts_method(word))
    }
}

/// Fetches the rules, and builds the program that applies them; `None` if Maven is missing.
pub fn rules() -> Option<Java> {
    let java = Jdk::any().java("jmc/ApplyJmcRules").jars(maven::jars(maven::JMC_RULES)?);
    java.classes();
    // It must not disturb the rows that are being recorded meanwhile.
    Some(java.under(["nice", "-n", "19"]).flags(["-XX:+UseSerialGC", "-Duser.language=en"]))
}

/// The result of every rule, the highest score first.
pub fn apply(rules: &Java, recording: &Path) -> Vec<RuleResult> {
    let output = rules.clone().arg(recording).run().success();
    let parse = |line: &str| {
        let [id, severity, score, name, text] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("'{line}' is not a rule's result: {output}")
        };
        let score = score.parse().ok().filter(|score: &f64| score.is_finite()).unwrap_or(0.0);
        RuleResult { id: id.into(), severity: severity.into(), score, name: name.into(), text: text.into() }
    };
    let mut results: Vec<RuleResult> = output.stdout.lines().map(parse).collect();
    results.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.id.cmp(&b.id)));
    // A rule that a later JMC renames would otherwise count for nothing, unnoticed.
    for id in POINTERS.iter().flat_map(|(ids, _)| *ids).chain(&OF_THE_ENVIRONMENT) {
        assert!(results.iter().any(|result| result.id == *id), "JMC has no rule '{id}'");
    }
    results
}
