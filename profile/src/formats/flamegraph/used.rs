//! Renumbers a table's entries, so that a page holds none that it does not use.

use crate::model::Id;

/// The entries of a table that are in use, numbered in the order of their first use.
#[derive(Default)]
pub(super) struct Used<I> {
    /// The entries, by their new number.
    pub ids: Vec<I>,
    numbers: Vec<Option<u32>>,
}

impl<I: Id> Used<I> {
    pub fn among(ids: impl Iterator<Item = I>) -> Self {
        let mut used = Used { ids: Vec::new(), numbers: Vec::new() };
        ids.for_each(|id| _ = used.add(id));
        used
    }

    /// Marks an entry as used, and gives its number.
    pub fn add(&mut self, id: I) -> u32 {
        if self.numbers.len() <= id.index() {
            self.numbers.resize(id.index() + 1, None);
        }
        *self.numbers[id.index()].get_or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }

    /// The number of an entry that is in use.
    pub fn number(&self, id: I) -> u32 {
        self.numbers[id.index()].unwrap_or_default()
    }
}
