//! Names the frames that AsyncGetCallTrace and JVMTI give by jmethodID.

use jprof_profile::model::{FrameId, FrameKind, FunctionId};
use rustc_hash::FxHashMap;

use super::UNKNOWN_METHOD;
use crate::collector::Tables;
use crate::jvm::methods::{Method, MethodId};
use crate::jvm::{Jni, Jvm};

/// These caches are outside the tables' limit of memory, so they start again at this many frames.
const MAX_FRAMES: usize = 1 << 16;

/// The methods and frames that have been looked up in this window.
pub struct MethodsById {
    jvm: &'static Jvm,
    jni: Jni,
    methods: FxHashMap<MethodId, Option<(FunctionId, Method)>>,
    frames: FxHashMap<(MethodId, u32), FrameId>,
}

impl MethodsById {
    pub fn new(jvm: &'static Jvm, jni: Jni) -> MethodsById {
        MethodsById { jvm, jni, methods: FxHashMap::default(), frames: FxHashMap::default() }
    }

    pub fn forget_ids(&mut self) {
        (self.methods, self.frames) = Default::default();
    }

    pub fn frame(&mut self, id: MethodId, bci: u32, tables: &mut Tables) -> FrameId {
        if self.frames.len() >= MAX_FRAMES {
            self.forget_ids();
        }
        *self.frames.entry((id, bci)).or_insert_with(|| {
            let method = self.methods.entry(id).or_insert_with(|| {
                let method =
                    id.is_sound(self.jvm, self.jni).then(|| self.jvm.jvmti.method(self.jni, id))??;
                Some((tables.method(&method), method))
            });
            match method {
                Some((function, method)) => {
                    tables.place_in_code(*function, bci, method.code);
                    tables.function_frame(*function, FrameKind::Java, method.line_at(bci), bci)
                }
                None => tables.named_frame(UNKNOWN_METHOD, FrameKind::Java),
            }
        })
    }
}
