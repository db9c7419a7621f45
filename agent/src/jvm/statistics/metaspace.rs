//! The addresses of metaspace: a list of nodes for classes, and one for all other metadata.
//!
//! HotSpot describes neither. Each node begins with the next. From JDK 16, a variable leads to a context, which has a
//! name and then its list; the list's third word is the first node, and a node's `ReservedSpace` follows its link.
//! Before that, the variable leads to the list, which begins with its first node. That has a `ReservedSpace` in its
//! first words, and then a `VirtualSpace` of the same range.

use std::sync::OnceLock;

use jprof_walk::{Address, Span};

use super::reserved::{length_of, reserved_space, virtual_space};
use super::{Tables, Variables, follow, leads_to};

/// A node has at least 256 KB, and the class space at most 4 GB.
const MAX_NODES: usize = 1 << 16;
const LARGEST_NODE: u64 = 1 << 33;
const VIRTUAL_SPACE_WORD: i64 = 8;
/// libjvm's variables are no further than this from one another.
const VARIABLE_WORDS: i64 = 1 << 17;

/// Where metaspace's lists are.
pub struct Metaspace {
    is_elastic: bool,
    /// The variables that lead to them.
    lists: OnceLock<Vec<Address>>,
    /// Any of libjvm's variables.
    neighbour: Option<Address>,
}

impl Metaspace {
    pub(super) fn find(tables: &Tables, variables: &Variables) -> Metaspace {
        let names = [
            "metaspace::MetaspaceContext::_nonclass_space_context",
            "metaspace::MetaspaceContext::_class_space_context",
            "Metaspace::_space_list",
            "Metaspace::_class_space_list",
        ];
        let lists: Vec<Address> = names.into_iter().filter_map(|name| variables.get(name)).collect();
        Metaspace {
            is_elastic: tables.release().is_ok_and(|release| release >= 16),
            lists: if lists.is_empty() { OnceLock::new() } else { lists.into() },
            neighbour: tables.address("Universe", "_collectedHeap").ok(),
        }
    }

    /// The nodes as they are now. `is_data` says which addresses are in anonymous memory.
    pub fn nodes(&self, is_data: impl Fn(u64) -> bool) -> Vec<Span> {
        let follow = |at| follow(at).filter(|to| is_data(to.0));
        let first = |variable: Address| match self.is_elastic {
            true => follow(follow(follow(variable)?.words(1))?.words(2)),
            false => follow(follow(variable)?),
        };
        let is_list = |&variable: &Address| {
            let Some(node) = first(variable) else { return false };
            let Some(range) = self.range_of(node) else { return false };
            match self.is_elastic {
                true => follow(variable)
                    .is_some_and(|it| leads_to(it, b"class-space\0") || leads_to(it, b"non-class-space\0")),
                false => {
                    (1..VIRTUAL_SPACE_WORD).any(|index| reserved_space(node.words(index)) == Some(range))
                }
            }
        };
        // Without libjvm's symbols, they are recognised by what they lead to.
        let lists = self.lists.get_or_init(|| {
            let around = |it: Address| (-VARIABLE_WORDS..VARIABLE_WORDS).map(move |index| it.words(index));
            self.neighbour.into_iter().flat_map(around).filter(|at| is_data(at.0)).filter(is_list).collect()
        });
        let ranges = |first| {
            let nodes = std::iter::successors(Some(first), |&node| follow(node));
            nodes.take(MAX_NODES).map_while(|node| self.range_of(node))
        };
        lists.iter().copied().filter_map(first).flat_map(ranges).collect()
    }

    fn range_of(&self, node: Address) -> Option<Span> {
        let range = match self.is_elastic {
            true => reserved_space(node.words(1)),
            false => virtual_space(node.words(VIRTUAL_SPACE_WORD)),
        };
        range.filter(|&range| length_of(range) <= LARGEST_NODE)
    }
}
