//! Lists the JVM's generated code: its stubs by name, and all of it in the format of `perf-<pid>.map`.

use std::sync::OnceLock;

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, Memory, Routines, Span};

use super::jni::decode_text;
use super::{Jvm, layout};

/// A piece of generated code.
pub struct Stub {
    /// Its instructions.
    pub code: Span,
    /// HotSpot's name for it.
    pub name: String,
}

impl Stub {
    fn new(code: Span, name: Address) -> Stub {
        Stub { code, name: decode_text(SafeMemory.c_string(name, &mut [0; 256])) }
    }
}

/// The stubs that share a blob with others, as far as they can be found.
pub fn routines(jvm: &Jvm) -> Vec<Stub> {
    static LIST: OnceLock<Option<Routines>> = OnceLock::new();
    let list = LIST.get_or_init(|| Routines::find(&layout::tables(jvm).ok()?, layout::vm(jvm).ok()?));
    let stubs = list.iter().flat_map(|list| list.all(&SafeMemory)).map(|(code, name)| Stub::new(code, name));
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
    crate::dispositions::guard_faults()?;
    let vm = layout::vm(jvm).map_err(|error| format!("{error}; use `jcmd PID Compiler.perfmap`"))?;
    let blobs = vm.blobs(&SafeMemory).filter_map(|blob| {
        if !blob.is_nmethod(&SafeMemory) {
            return Some(Stub::new(blob.code, blob.name));
        }
        let [class, name, ..] = vm.names_of(&SafeMemory, blob)?;
        Some(Stub { code: blob.code, name: format!("{}.{}", text(class)?.replace('/', "."), text(name)?) })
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

fn text(span: Span) -> Option<String> {
    let bytes: Option<Vec<u8>> = (span.start.0..span.end.0).map(|at| SafeMemory.u8(Address(at))).collect();
    Some(decode_text(&bytes?))
}
