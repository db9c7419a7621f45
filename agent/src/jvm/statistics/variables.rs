//! The variables of libjvm that only its symbol table names. A stripped libjvm without a debug file shows none.

use jprof_profile::symbols::{TargetFiles, each_variable};
use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Span};

use super::Tables;
use crate::jvm::Jvm;
use crate::libraries::Libraries;

/// Every variable that is looked for, by its name in the source: a class's member or virtual table, or a file's static.
const NAMES: [&str; 31] = [
    "Universe::_collectedHeap",
    "SafepointTracing::_current_type",
    "SafepointTracing::_last_safepoint_begin_time_ns",
    "SafepointTracing::_last_safepoint_sync_time_ns",
    "SafepointTracing::_last_safepoint_end_time_ns",
    "SafepointTracing::_op_count",
    "RuntimeService::_safepoint_timer",
    "RuntimeService::_app_timer",
    "VM_Operation::_names",
    "VMThread::_cur_vm_operation",
    "CodeCache::_codemem_full_count",
    "CompileBroker::_should_compile_new_jobs",
    "os::_processor_count",
    "Metaspace::_space_list",
    "Metaspace::_class_space_list",
    "metaspace::MetaspaceContext::_nonclass_space_context",
    "metaspace::MetaspaceContext::_class_space_context",
    "PSParallelCompact::_mark_bitmap",
    "PSParallelCompact::_summary_data",
    "ZCriticalPhaseAllocationStall",
    "XCriticalPhaseAllocationStall",
    "ZStatValue::_base",
    "XStatValue::_base",
    "ZStatValue::_cpu_offset",
    "XStatValue::_cpu_offset",
    "ZStat::vtable",
    "XStat::vtable",
    "ZStatMMU::_pauses",
    "XStatMMU::_pauses",
    "ZStatMMU::_next",
    "XStatMMU::_next",
];

/// What the symbol table has.
#[derive(Default)]
pub(super) struct Variables {
    spans: [Option<Span>; NAMES.len()],
    /// The virtual table of each class of VM operation, and the class's name without `VM_`.
    pub operation_classes: Vec<(Span, String)>,
}

impl Variables {
    pub fn find(jvm: &Jvm, tables: &Tables) -> Variables {
        // Without a build id, a file that has replaced the loaded one may have been taken for it.
        let heap = tables.address("Universe", "_collectedHeap").ok();
        Variables::read(jvm).filter(|it| it.get("Universe::_collectedHeap") == heap).unwrap_or_default()
    }

    fn read(jvm: &Jvm) -> Option<Variables> {
        let mut libraries = Libraries::default();
        libraries.refresh(SafeMemory::get()?);
        let libjvm = libraries.at(Address(jvm.symbol(c"JNI_CreateJavaVM")? as u64))?;
        let (mangled, mut variables) = (NAMES.map(mangle), Variables::default());
        each_variable(libjvm.record.clone(), &TargetFiles::own(), |name, range| {
            let [start, end] = [range.start, range.end].map(|it| Address(it).plus(libjvm.bias));
            if let Some(index) = mangled.iter().position(|wanted| wanted.as_bytes() == name) {
                variables.spans[index] = Some(Span { start, end });
            } else if let Some(class) = operation_class(name) {
                variables.operation_classes.push((Span { start, end }, class.to_owned()));
            }
        });
        Some(variables)
    }

    /// The bytes of one of [`NAMES`].
    pub fn span(&self, name: &str) -> Option<Span> {
        debug_assert!(NAMES.contains(&name));
        self.spans[NAMES.iter().position(|&known| known == name)?]
    }

    pub fn get(&self, name: &str) -> Option<Address> {
        self.span(name).map(|span| span.start)
    }
}

/// The symbol of a variable in the Itanium C++ ABI.
fn mangle(name: &str) -> String {
    match name.split_once("::") {
        Some((class, "vtable")) => format!("_ZTV{}{class}", class.len()),
        Some(_) => {
            format!("_ZN{}E", String::from_iter(name.split("::").map(|it| format!("{}{it}", it.len()))))
        }
        None => format!("_ZL{}{name}", name.len()),
    }
}

fn operation_class(symbol: &[u8]) -> Option<&str> {
    let class = str::from_utf8(symbol.strip_prefix(b"_ZTV")?).ok()?;
    class.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix("VM_")
}
