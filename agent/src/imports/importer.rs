//! Decides which of one library's slots get their hooks.

use std::sync::Mutex;

use jprof_sampler::hook::Hook;
use jprof_walk::{Address, Memory};

use super::binding::Unbound;
use super::object::Object;
use super::slot::{self, Patch, Slot};
use crate::arch::SlotKind;
use crate::sync::lock;

/// The slots in which another tool has replaced a hook, with their values. That tool may call the hook, in later
/// recordings too, so one more on top would count each call twice.
static COVERED: Mutex<Vec<(Address, u64)>> = Mutex::new(Vec::new());

/// The hooks of one user.
pub struct HookSet {
    /// All of them.
    pub hooks: &'static [&'static Hook],
    /// Those without which the others would mislead, as `malloc` would without `free`. A library in which one of these
    /// cannot be hooked gets no others.
    pub essential: &'static [&'static Hook],
    /// Whether a slot is to have its hook.
    pub wanted: fn(&Import) -> bool,
}

/// A slot, for a [`HookSet`] to judge.
pub struct Import<'a> {
    /// The hook that it would get.
    pub hook: &'static Hook,
    /// The object that has the slot.
    pub importer: &'a Object,
    /// The object that has the function which the slot leads to; `None` for generated code.
    pub target: Option<&'a Object>,
}

/// Why a slot has no hook.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Compared,
    Covered,
    Tool,
    Unbound,
    TooManyFunctions,
    ReadOnly,
}

impl Obstacle {
    pub fn text(self) -> &'static str {
        match self {
            Obstacle::Compared => "the code there compares the function's address, which a hook would change",
            Obstacle::Covered => "another tool has put its hook in place of jprof's",
            Obstacle::Tool => "other libraries' calls are hooked there too, and would count twice",
            Obstacle::Unbound => "jprof could not tell which function the loader would bind",
            Obstacle::TooManyFunctions => "the process has had too many different functions of that name",
            Obstacle::ReadOnly => "the imports there cannot be made writable",
        }
    }
}

/// What is to become of a slot.
enum Plan {
    Leave,
    /// The loader has yet to relocate it.
    Wait,
    Ask(Box<Unbound>),
    /// It gets the hook that calls this function.
    Hook(u64),
    Fail(Obstacle),
}

/// What the importers of one pass are judged by.
pub struct Surroundings<'a> {
    pub set: &'a HookSet,
    pub objects: &'a [Object],
    /// The objects that have a hook of their own in some slot, with its name. Their calls may have passed jprof's already.
    pub tools: &'a [(Object, &'static str)],
    /// What the loader has said of unbound slots.
    pub answers: &'a [(Address, Option<u64>)],
}

/// An object with its slots for one set.
pub struct Importer {
    pub object: Object,
    slots: Vec<Slot>,
    /// The hooks whose functions it compares, once its code has been searched.
    compared: Option<Vec<&'static Hook>>,
    /// The functions that it calls unseen.
    pub obstacles: Vec<(Obstacle, &'static str)>,
}

fn object_at(objects: &[Object], address: u64) -> Option<&Object> {
    objects.iter().find(|object| object.has_code_at(address))
}

/// Whether an object exports a function under this name at this address.
fn is_definition(object: &Object, name: &str, address: u64) -> bool {
    object.symbols_named(name).iter().any(|it| it.is_defined && (it.address == address || it.is_indirect))
}

impl Importer {
    /// `None` if the object has been unloaded.
    pub fn new(object: &Object, set: &HookSet) -> Option<Importer> {
        let slots = if object.is_exempt() { Vec::new() } else { Slot::all_of(object, set.hooks)? };
        Some(Importer { object: object.clone(), slots, compared: None, obstacles: Vec::new() })
    }

    fn value_of(&self, slot: &Slot) -> u64 {
        self.object.memory.u64(slot.address()).unwrap_or(0)
    }

    /// Whether a slot has been written since the last look: by the loader, the library or another tool.
    pub fn has_changed(&self) -> bool {
        self.slots.iter().any(|slot| slot.seen != Some(self.value_of(slot)))
    }

    /// The other objects that have hooks in slots which have not been looked at yet.
    pub fn tools(&self, objects: &[Object]) -> impl Iterator<Item = (Object, &'static str)> {
        let new = self.slots.iter().filter(|slot| slot.seen.is_none() && slot.kind() != SlotKind::Variable);
        new.filter_map(move |slot| {
            let target = object_at(objects, self.value_of(slot)).filter(|&target| *target != self.object);
            let tool = target.filter(|target| target.symbols_named(slot.hook.name).is_empty())?;
            Some((tool.clone(), slot.hook.name))
        })
    }

    /// Puts the hooks in. If only the loader can say where some slots lead, it gives those and changes nothing.
    pub fn patch(&mut self, surroundings: &Surroundings) -> Vec<Unbound> {
        let values = Vec::from_iter(self.slots.iter().map(|slot| self.value_of(slot)));
        let plans = self.slots.iter().zip(&values).map(|(slot, &value)| self.plan(slot, value, surroundings));
        let mut plans = Vec::from_iter(plans);
        if plans.iter().any(|plan| matches!(plan, Plan::Wait)) {
            plans.clear();
        }
        if plans.iter().any(|plan| matches!(plan, Plan::Ask(_))) {
            let question = |plan| if let Plan::Ask(unbound) = plan { Some(*unbound) } else { None };
            return plans.into_iter().filter_map(question).collect();
        }
        self.spare_compared(&mut plans);
        self.slots.iter_mut().zip(&values).for_each(|(slot, &value)| slot.seen = Some(value));
        self.obstacles.clear();
        let is_essential = |slot: &Slot| surroundings.set.essential.contains(&slot.hook);
        for essential in [true, false] {
            let cause = self.obstacles.first().map(|&(obstacle, _)| obstacle);
            let slots = self.slots.iter_mut().zip(&values).zip(&plans);
            for ((slot, &value), plan) in slots.filter(|((slot, _), _)| is_essential(slot) == essential) {
                let obstacle = match *plan {
                    Plan::Hook(original) => {
                        cause.or_else(|| put_hook(&self.object, slot, value, original).err())
                    }
                    Plan::Fail(obstacle) => Some(obstacle),
                    _ => None,
                };
                self.obstacles.extend(obstacle.map(|obstacle| (obstacle, slot.hook.name)));
            }
        }
        Vec::new()
    }

    fn plan(&self, slot: &Slot, value: u64, surroundings: &Surroundings) -> Plan {
        let (Surroundings { set, objects, tools, answers }, importer) = (surroundings, &self.object);
        let (hook, symbol) = (slot.hook, slot.relocation.symbol);
        let is_wanted = |target: Option<&Object>| (set.wanted)(&Import { hook, importer, target });
        let hook_for = |original: u64| match is_wanted(object_at(objects, original)) {
            true if tools.iter().any(|(tool, name)| tool == importer && *name == hook.name) => {
                Plan::Fail(Obstacle::Tool)
            }
            true => Plan::Hook(original),
            false => Plan::Leave,
        };
        if hook.original_of(value).is_some() {
            return Plan::Leave;
        }
        let target = object_at(objects, value);
        if target.is_some_and(|target| is_definition(target, hook.name, value)) {
            return hook_for(value);
        }
        if slot.kind() == SlotKind::Variable || value == 0 && importer.is_weak(symbol) {
            return Plan::Leave;
        }
        // Until it is relocated, a slot holds 0 or an address in the file.
        if value == 0 || target.is_none() && importer.has_code_at(importer.bias.wrapping_add(value)) {
            return if importer.is_weak(symbol) { Plan::Leave } else { Plan::Wait };
        }
        if slot.kind() == SlotKind::Call && target == Some(importer) {
            let unbound = Unbound::new(importer, slot.address(), symbol, hook.name, objects);
            if !unbound.candidates.iter().any(|candidate| is_wanted(Some(&candidate.object))) {
                return Plan::Leave;
            }
            let answer = answers.iter().find(|answer| answer.0 == slot.address()).map(|answer| answer.1);
            return match unbound.certain().map(Some).or(answer) {
                Some(original) => original.map_or(Plan::Fail(Obstacle::Unbound), hook_for),
                None => Plan::Ask(Box::new(unbound)),
            };
        }
        // The program's PLT entry leads through the program's own slot.
        if target.is_some_and(|target| target.symbols_named(hook.name).iter().any(|it| it.address == value)) {
            return Plan::Leave;
        }
        if self.is_covered(slot, value) { Plan::Fail(Obstacle::Covered) } else { hook_for(value) }
    }

    /// Whether the hook of another tool, which this value is, came after jprof's.
    fn is_covered(&self, slot: &Slot, value: u64) -> bool {
        let mut covered = lock(&COVERED);
        if slot.patch.is_some_and(|patch| patch.former != value) {
            covered.retain(|entry| entry.0 != slot.address());
            covered.push((slot.address(), value));
        }
        covered.contains(&(slot.address(), value))
    }

    fn spare_compared(&mut self, plans: &mut [Plan]) {
        let shows_address =
            |slot: &Slot, plan: &Plan| slot.kind() != SlotKind::Call && matches!(plan, Plan::Hook(_));
        let (object, slots) = (&self.object, &self.slots);
        for (slot, plan) in slots.iter().zip(plans).filter(|(slot, plan)| shows_address(slot, plan)) {
            if self.compared.get_or_insert_with(|| slot::compared_hooks(object, slots)).contains(&slot.hook) {
                *plan = Plan::Fail(Obstacle::Compared);
            }
        }
    }

    /// Takes the hooks out, also one that another tool or the library has put back. A tool's own hook stays.
    pub fn restore(&self, objects: &[Object]) {
        for slot in &self.slots {
            let value = self.value_of(slot);
            if let Some(original) = slot.hook.original_of(value) {
                let former = slot.patch.filter(|patch| patch.variant == value).map(|patch| patch.former);
                slot.replace(&self.object, value, former.unwrap_or(original));
            } else if slot.seen != Some(value)
                && object_at(objects, value)
                    .is_none_or(|target| *target != self.object && !target.defines(slot.hook.name))
            {
                self.is_covered(slot, value);
            }
        }
    }

    /// Whether any slot has had its hook.
    pub fn is_patched(&self) -> bool {
        self.slots.iter().any(|slot| slot.patch.is_some())
    }
}

/// A slot that has changed meanwhile stays as it is, and is looked at again.
fn put_hook(object: &Object, slot: &mut Slot, former: u64, original: u64) -> Result<(), Obstacle> {
    let variant = slot.hook.variant_for(original).ok_or(Obstacle::TooManyFunctions)?;
    match slot.replace(object, former, variant).ok_or(Obstacle::ReadOnly)? {
        true => (slot.seen, slot.patch) = (Some(variant), Some(Patch { former, variant })),
        false => slot.seen = None,
    }
    Ok(())
}
