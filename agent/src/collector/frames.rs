//! Reads the items that `signal::capture` writes, and gives each frame its id.

use jprof_profile::model::{FrameId, FrameKind, Function, FunctionId};
use jprof_profile::wire::{FrameRecord, Place};
use jprof_walk::Address;
use rustc_hash::FxHashMap;

use super::Tables;
use crate::jvm::Jvm;
use crate::jvm::jni::Jni;
use crate::jvm::methods::{Method, MethodId};
use crate::libraries::Libraries;
use crate::signal::capture::item;
use crate::signal::ring::Reader;

/// AsyncGetCallTrace's errors, from -1 on.
const REFUSALS: [&str; 10] = [
    "no_class_load",
    "gc_active",
    "unknown_not_java",
    "not_walkable_not_java",
    "unknown_java",
    "not_walkable_java",
    "unknown_state",
    "thread_exit",
    "deoptimization",
    "safepoint",
];

/// What is remembered from one record to the next.
pub struct FrameDecoder {
    jvm: &'static Jvm,
    jni: Jni,
    libraries: Libraries,
    methods: FxHashMap<MethodId, Option<(FunctionId, Method)>>,
    java_frames: FxHashMap<(MethodId, u32), FrameId>,
    native_frames: FxHashMap<Address, FrameId>,
}

impl FrameDecoder {
    /// A decoder that has seen nothing.
    pub fn new(jvm: &'static Jvm, jni: Jni) -> FrameDecoder {
        let (methods, java_frames, native_frames) = Default::default();
        FrameDecoder { jvm, jni, libraries: Libraries::default(), methods, java_frames, native_frames }
    }

    /// Catches up with the libraries that were loaded.
    pub fn before_drain(&mut self) {
        if self.libraries.refresh() {
            self.native_frames.clear();
        }
    }

    /// Every id of the tables has become void.
    pub fn forget_ids(&mut self) {
        (self.methods, self.java_frames, self.native_frames) = Default::default();
    }

    /// Appends the frames of a record from this ring, and says whether the top Java frame is inexact.
    pub fn decode(
        &mut self,
        _ring: usize,
        mut items: Reader,
        tables: &mut Tables,
        leaf_first: &mut Vec<FrameId>,
    ) -> bool {
        while let Some(word) = items.word() {
            let value = word & ((1 << item::TAG_SHIFT) - 1);
            leaf_first.push(match word >> item::TAG_SHIFT {
                item::NATIVE if self.libraries.at(Address(value)).is_none() && items.0.len() > 1 => continue,
                item::NATIVE => self.native(Address(value), tables),
                item::METHOD_ID => self.by_id(MethodId(items.word().unwrap_or(0)), value as u32, tables),
                _ => {
                    let reason = REFUSALS.get((value as usize).wrapping_sub(1)).unwrap_or(&"fault");
                    tables.named_frame(&Function::broken_name(reason), FrameKind::Marker)
                }
            });
        }
        false
    }

    fn native(&mut self, address: Address, tables: &mut Tables) -> FrameId {
        *self.native_frames.entry(address).or_insert_with(|| {
            let (place, owner, address) = match self.libraries.at(address) {
                Some(library) => (Place::Library, tables.library(&library.record), address.0 - library.bias),
                None => (Place::Generated, 0, address.0),
            };
            tables.frame(FrameRecord { place: place.into(), owner, address, ..FrameRecord::default() })
        })
    }

    /// The frame at a bytecode index of a method that is known by its jmethodID.
    pub fn by_id(&mut self, id: MethodId, bci: u32, tables: &mut Tables) -> FrameId {
        *self.java_frames.entry((id, bci)).or_insert_with(|| {
            let method = self.methods.entry(id).or_insert_with(|| {
                let method = self.jvm.jvmti.method(self.jni, id)?;
                Some((tables.function(method.function.clone()), method))
            });
            match method {
                Some((function, method)) => {
                    tables.function_frame(*function, FrameKind::Java, method.line_at(bci), bci)
                }
                None => tables.named_frame("[unknown method]", FrameKind::Java),
            }
        })
    }
}
