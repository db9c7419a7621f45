//! The label that says whether a live object or an unfreed block is part of a leak.

use serde::Serialize;

use super::LabelSet;

/// What the history of its allocation site says of memory that is still in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Its site holds more and more, and it has outlived the site's blocks that were freed.
    Growing,
    /// It is old, but its site has stopped growing, as a pool or a bounded cache does.
    Plateau,
    /// It is too young to tell: blocks of its age are still freed.
    Recent,
}

impl Growth {
    /// The label's key.
    pub const KEY: &str = "growth";
    /// Every value.
    pub const ALL: [Growth; 3] = [Growth::Growing, Growth::Plateau, Growth::Recent];

    /// The label's value.
    pub fn name(self) -> &'static str {
        match self {
            Growth::Growing => "growing",
            Growth::Plateau => "plateau",
            Growth::Recent => "recent",
        }
    }

    /// What a sample's labels say, if anything.
    pub fn of(labels: &LabelSet) -> Option<Growth> {
        let value = labels.get(Self::KEY)?;
        Self::ALL.into_iter().find(|growth| growth.name() == value)
    }

    /// The labels with this one added.
    pub fn add_to(self, labels: &LabelSet) -> LabelSet {
        LabelSet::new(
            [(Self::KEY, self.name())].into_iter().chain(labels.iter().filter(|it| it.0 != Self::KEY)),
        )
    }
}
