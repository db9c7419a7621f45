//! Lists the JVM's generated code: its stubs by name, and all of it in the format of `perf-<pid>.map`.

use std::sync::OnceLock;

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, Span, StubCodeDescs};

use super::env::decode_text;
use super::{Jvm, layout};

/// A piece of generated code.
pub struct Stub {
    /// Its instructions.
    pub code: Span,
    /// HotSpot's name for it.
    pub name: String,
}

impl Stub {
    fn new(memory: SafeMemory, code: Span, name: Address) -> Stub {
        Stub { code, name: decode_text(memory.c_string(name, &mut [0; 256])) }
    }
}

/// The stubs that share a blob with others, as far as they can be found.
pub fn routines(jvm: &Jvm) -> Vec<Stub> {
    static LIST: OnceLock<Option<StubCodeDescs>> = OnceLock::new();
    let Some(memory) = SafeMemory::get() else { return Vec::new() };
    let list = LIST.get_or_init(|| StubCodeDescs::find(&layout::tables(jvm).ok()?, layout::vm(jvm).ok()?));
    let stubs =
        list.iter().flat_map(|list| list.all(&memory)).map(|(code, name)| Stub::new(memory, code, name));
    stubs.map(|stub| Stub { name: plain_name(&stub.name).to_owned(), ..stub }).collect()
}

/// A routine's name as it is up to JDK 25, so that profiles of different releases can be compared.
fn plain_name(name: &str) -> &str {
    let decorated = name.strip_prefix("Stub Generator ").or_else(|| name.strip_suffix(" (stub gen)"));
    decorated.map_or(name, |name| name.strip_suffix("_stub").unwrap_or(name))
}

/// One line for each stub and compiled method that exists now. Where ranges overlap, the narrower comes later.
///
/// All is read from the code heap. JVMTI would create a jmethodID for each, and its events for them race with
/// class unloading in old JVMs (JDK-8173361).
pub fn lines(jvm: &Jvm) -> Result<Vec<String>, String> {
    let memory = crate::dispositions::guard_faults()?;
    let vm = layout::vm(jvm).map_err(|error| format!("{error}; use `jcmd PID Compiler.perfmap`"))?;
    let blobs = vm.blobs(&memory).filter_map(|blob| {
        if !blob.is_nmethod(&memory) {
            return Some(Stub::new(memory, blob.code, blob.name));
        }
        let [class, name, ..] = vm.names_of(&memory, blob)?;
        Some(Stub {
            code: blob.code,
            name: format!("{}.{}", text(memory, class)?.replace('/', "."), text(memory, name)?),
        })
    });
    let all: Vec<Stub> = blobs.chain(routines(jvm)).collect();
    let line = |Stub { code, name }: &Stub| {
        format!(
            "{:x} {:x} {}\n",
            code.start.0,
            code.end.since(code.start),
            name.replace(char::is_control, "?")
        )
    };
    Ok(all.iter().filter(|stub| stub.code.start < stub.code.end).map(line).collect())
}

fn text(memory: SafeMemory, span: Span) -> Option<String> {
    let bytes: Option<Vec<u8>> = (span.start.0..span.end.0).map(|at| memory.u8(Address(at))).collect();
    Some(decode_text(&bytes?))
}
