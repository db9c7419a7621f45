//! Keeps one set of hooks in every loaded object, as objects come and go.

use std::collections::{BTreeMap, BTreeSet};

use jprof_sampler::fault::SafeMemory;
use jprof_walk::Address;

use super::binding::Unbound;
use super::importer::{HookSet, Importer, Obstacle, Surroundings};
use super::object::Object;
use crate::libraries;

/// The most libraries that a note names.
const MOST_NAMED: usize = 8;

/// The state of one set.
pub struct Patcher {
    pub set: &'static HookSet,
    memory: SafeMemory,
    /// The loader's counts when the objects were listed.
    version: Option<(u64, u64)>,
    objects: Vec<Object>,
    importers: Vec<Importer>,
    tools: Vec<(Object, &'static str)>,
    /// For each obstacle that has been met, the libraries and the functions.
    unseen: BTreeMap<Obstacle, (BTreeSet<String>, BTreeSet<&'static str>)>,
}

impl Patcher {
    /// One that has changed nothing yet.
    pub fn new(set: &'static HookSet, memory: SafeMemory) -> Patcher {
        let (objects, importers, tools) = Default::default();
        Patcher { set, memory, version: None, objects, importers, tools, unseen: BTreeMap::new() }
    }

    /// Patches the objects that are new or whose slots have changed. It gives the slots that the loader must be asked
    /// about first, which holding a lock is no time for.
    pub fn patch(&mut self, answers: &[(Address, Option<u64>)]) -> Vec<Unbound> {
        self.list_objects();
        let mut questions = Vec::new();
        let surroundings =
            Surroundings { set: self.set, objects: &self.objects, tools: &self.tools, answers };
        for importer in self.importers.iter_mut().filter(|importer| importer.has_changed()) {
            questions.append(&mut importer.patch(&surroundings));
            for &(obstacle, function) in &importer.obstacles {
                let (libraries, functions) = self.unseen.entry(obstacle).or_default();
                if libraries.len() <= MOST_NAMED {
                    libraries.insert(match importer.object.file_name() {
                        b"" => "the program".into(),
                        name => String::from_utf8_lossy(name).into_owned(),
                    });
                }
                functions.insert(function);
            }
        }
        questions
    }

    fn list_objects(&mut self) {
        let version = libraries::version();
        if self.version.replace(version) == Some(version) {
            return;
        }
        self.objects = Object::all(self.memory);
        self.importers.retain(|importer| self.objects.contains(&importer.object));
        self.tools.retain(|(tool, _)| self.objects.contains(tool));
        for object in &self.objects {
            if !self.importers.iter().any(|importer| importer.object == *object)
                && let Some(importer) = Importer::new(object, self.set)
            {
                for tool in importer.tools(&self.objects) {
                    if !self.tools.contains(&tool) {
                        self.tools.push(tool);
                    }
                }
                self.importers.push(importer);
            }
        }
    }

    /// Whether any slot has had its hook.
    pub fn has_patched(&self) -> bool {
        self.importers.iter().any(Importer::is_patched)
    }

    /// Takes every hook out.
    pub fn restore(&self) {
        self.importers.iter().for_each(|importer| importer.restore(&self.objects));
    }

    /// A sentence on each kind of call that went unseen.
    pub fn notes(&self) -> Vec<String> {
        let note = |(obstacle, (libraries, functions)): (&Obstacle, &(BTreeSet<String>, BTreeSet<&str>))| {
            let named = Vec::from_iter(libraries.iter().take(MOST_NAMED).map(String::as_str)).join(", ");
            let more = if libraries.len() > MOST_NAMED { " and more" } else { "" };
            let functions = Vec::from_iter(functions.iter().copied()).join(", ");
            format!("Calls of {functions} from {named}{more} may be missing: {}.", obstacle.text())
        };
        self.unseen.iter().map(note).collect()
    }
}
