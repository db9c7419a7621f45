//! Gives ids to methods, places in compiled code and stubs, and defines each on first sight.

use super::Walker;
use crate::caches::{Defined, MetMethod, Site};
use crate::hotspot::{Blob, Described, Method, Nmethod, Vm};
use crate::memory::{Address, Memory};
use crate::trace::{Compilation, Frame, Id};

impl<M: Memory> Walker<'_, '_, M> {
    fn method_id(&mut self, method: &Method<M>) -> Option<Id> {
        let key = self.caches.key(method.fingerprint()?);
        let (entry, slot) = self.caches.methods.at(method.code.start)?;
        if entry.key != key {
            let id = entry.id.next(slot);
            self.definer.method(id, self.memory, method.names()?, method.modifiers()?, method.lines())?;
            *entry = Defined { key, id };
        }
        Some(entry.id)
    }

    pub(super) fn method_id_at(&mut self, vm: &Vm, method: Address) -> Option<Id> {
        self.method_id(&Method::at(vm, self.memory, method)?)
    }

    /// The method of an interpreted frame.
    #[inline]
    pub(super) fn met_method(&mut self, vm: &Vm, address: Address) -> Option<MetMethod> {
        let (walk, met) = (self.caches.walks, *self.caches.met_methods.at(address)?.0);
        if met.walk == walk && met.address == address {
            return Some(met);
        }
        let method = Method::at(vm, self.memory, address)?;
        let met = MetMethod {
            walk,
            address,
            code: method.code,
            id: self.method_id(&method)?,
            is_native: method.is_native(),
        };
        *self.caches.met_methods.at(address)?.0 = met;
        Some(met)
    }

    pub(super) fn stub_frame(&mut self, blob: Blob, pc: Address) -> Option<Frame> {
        let key = self.caches.key(blob.code.start.0 ^ blob.name.0.rotate_left(32));
        let (entry, slot) = self.caches.blobs.at(blob.address)?;
        if entry.key != key {
            let id = entry.id.next(slot);
            self.definer.blob(id, blob.code.start, self.memory.c_string(blob.name, &mut [0; 96]))?;
            *entry = Defined { key, id };
        }
        Some(Frame::Stub { blob: entry.id, offset: pc.since(blob.code.start) as u32 })
    }

    /// The site that was defined for exactly this address, if its code is still there.
    #[inline]
    pub(super) fn known_site(&mut self, vm: &Vm, pc: Address) -> Option<Site> {
        let key = self.caches.key(pc.0);
        let site = *self.caches.sites.at(pc)?.0;
        (site.key == key && vm.compile_id(self.memory, site.nmethod) == Some(site.compile_id)).then_some(site)
    }

    /// The site of a call that returns to `pc`, in a frame at `sp`; `None` if the JVM knows of no call there.
    pub(super) fn call_site(
        &mut self,
        vm: &Vm,
        nmethod: &Nmethod<M>,
        pc: Address,
        sp: Address,
    ) -> Option<Site> {
        if nmethod.is_wrapper() {
            return self.site(vm, nmethod, pc, 0);
        }
        let pc = self.original_pc(nmethod, pc, sp)?;
        let described = nmethod.described_from(pc).filter(|described| described.pc == pc)?;
        self.site(vm, nmethod, pc, described.scope)
    }

    /// A frame that is to be deoptimised returns to its method's handler, and keeps its real address aside.
    pub(super) fn original_pc(&self, nmethod: &Nmethod<M>, pc: Address, sp: Address) -> Option<Address> {
        if !nmethod.is_in_stubs(pc.plus(1))
            || nmethod.described_from(pc).is_some_and(|described| described.pc == pc)
        {
            return Some(pc);
        }
        self.load(nmethod.original_pc_slot(sp)?).filter(|&original| nmethod.blob.code.contains(original))
    }

    /// The site that best describes any address. A signal comes after the instruction that took the time, so a
    /// description that ends exactly at `pc` is the right one.
    pub(super) fn nearest_site(&mut self, vm: &Vm, nmethod: &Nmethod<M>, pc: Address) -> Option<Site> {
        let is_in_body = pc > nmethod.frame_complete()? && !nmethod.is_wrapper();
        self.described_site(vm, nmethod, nmethod.described_from(pc).filter(|_| is_in_body))
    }

    /// The site of a description; with none, that of the method's entry.
    pub(super) fn described_site(
        &mut self,
        vm: &Vm,
        nmethod: &Nmethod<M>,
        described: Option<Described>,
    ) -> Option<Site> {
        match described {
            Some(described) => self.site(vm, nmethod, described.pc, described.scope),
            None => self.site(vm, nmethod, nmethod.blob.address, 0),
        }
    }

    /// The site kept under `pc`. With no `scope`, it is the compiled method's entry.
    fn site(&mut self, vm: &Vm, nmethod: &Nmethod<M>, pc: Address, mut scope: u32) -> Option<Site> {
        if let Some(site) = self.known_site(vm, pc) {
            return Some(site);
        }
        let mut depth = 0;
        loop {
            let (method, bci, outer) =
                if scope == 0 { (nmethod.method()?, 0, 0) } else { nmethod.scope(scope)? };
            let id = self.method_id_at(vm, method)?;
            *self.caches.scopes.get_mut(depth)? = (id, bci);
            depth = depth.wrapping_add(1);
            if outer == 0 {
                break;
            }
            scope = outer;
        }
        let key = self.caches.key(pc.0);
        let Blob { address, frame_size, .. } = nmethod.blob;
        let compile_id = vm.compile_id(self.memory, address)?;
        let (entry, slot) = self.caches.sites.at(pc)?;
        let id = entry.id.next(slot);
        let code = Compilation { nmethod: address, id: compile_id, tier: nmethod.tier()? };
        self.definer.site(id, code, self.caches.scopes.get(..depth)?)?;
        *entry = Site { key, nmethod: address, compile_id, frame_size, id, depth: depth as u32 };
        Some(*entry)
    }
}
