//! Names the single stubs in blobs that hold many, such as `jbyte_disjoint_arraycopy` in "StubRoutines (2)".

use jprof_sampler::fault::SafeMemory;
use jprof_walk::{Address, dispatch_stub_name};

use super::defined::Blob;
use crate::jvm::Jvm;
use crate::jvm::code_map::{self, Stub};

pub struct StubNames {
    jvm: &'static Jvm,
    /// By address.
    routines: Vec<Stub>,
    /// The blobs that existed when the list was last read. The JVM fills a blob once, but some only late.
    listed: Vec<Address>,
}

impl StubNames {
    pub fn new(jvm: &'static Jvm) -> StubNames {
        StubNames { jvm, routines: Vec::new(), listed: Vec::new() }
    }

    pub fn name<'a>(&'a mut self, blob: &'a Blob, offset: u32) -> &'a str {
        let pc = blob.start.plus(offset.into());
        if blob.name == "vtable chunks"
            && let Some(memory) = SafeMemory::get()
        {
            return dispatch_stub_name(&memory, pc);
        }
        if !blob.name.starts_with("StubRoutines") {
            return &blob.name;
        }
        if self.routine(pc).is_none() && !self.listed.contains(&blob.start) {
            self.listed.push(blob.start);
            self.routines = code_map::routines(self.jvm);
            self.routines.sort_by_key(|stub| stub.code.start);
        }
        self.routine(pc).map_or(&blob.name, |stub| &stub.name)
    }

    fn routine(&self, pc: Address) -> Option<&Stub> {
        let after = self.routines.partition_point(|stub| stub.code.start <= pc);
        self.routines[..after].last().filter(|stub| stub.code.contains(pc))
    }
}
