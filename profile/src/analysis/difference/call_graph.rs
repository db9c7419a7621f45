//! Follows a change down the calls, from the methods that merely hold it to the one that makes it.

use rustc_hash::FxHashSet;

use super::Change;
use crate::analysis::methods::Methods;
use crate::model::{Id, Table};
use crate::transform::NameId;

/// A callee whose change is this much of its caller's explains the caller's.
const MIN_EXPLAINED_FRACTION: f64 = 0.75;

/// The names of all runs, and who calls whom.
#[derive(Default)]
pub(super) struct CallGraph {
    pub names: Table<NameId, String>,
    /// The least depth at which each name occurs.
    depths: Vec<u32>,
    calls: FxHashSet<(NameId, NameId)>,
}

impl CallGraph {
    /// Returns the graph's number for each of the run's names.
    pub fn add(&mut self, methods: &Methods) -> Vec<NameId> {
        let numbers: Vec<NameId> =
            methods.tree.names.iter().map(|(_, text)| self.names.intern(text.clone())).collect();
        self.depths.resize(self.names.len(), u32::MAX);
        let mut depths = vec![0; methods.tree.nodes.id_limit()];
        for (node, caller, name) in methods.tree.nodes.nodes() {
            let callee = numbers[name.index()];
            depths[node.index()] = depths[caller.index()] + 1;
            self.depths[callee.index()] = self.depths[callee.index()].min(depths[node.index()]);
            if !methods.is_label(name) {
                self.calls.extend(methods.name_of(caller).map(|caller| (numbers[caller.index()], callee)));
            }
        }
        numbers
    }

    /// Fills in `through`. Only a deeper method explains, or two that call each other would hide both.
    pub fn explain(&self, changes: &mut [Change]) {
        for &(caller, callee) in &self.calls {
            let (outer, inner) = (changes[caller.index()].total, changes[callee.index()].total);
            if outer.significant
                && inner.significant
                && inner.change / outer.change >= MIN_EXPLAINED_FRACTION
                && self.depths[callee.index()] > self.depths[caller.index()]
            {
                changes[caller.index()].through = Some(self.names[callee].clone());
            }
        }
    }
}
