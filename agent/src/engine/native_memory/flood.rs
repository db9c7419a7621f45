//! Adds up the samples of one drain once they are very many.
//!
//! At a short interval that is fixed, every ring may be full. The tables are held to their limit only between drains.

use std::collections::BTreeMap;

use jprof_profile::model::{Nanos, Sample};

use crate::collector::Tables;

/// This many samples of a drain keep their own times.
const SINGLE: usize = 8192;
const RESOLUTION: Nanos = Nanos(100_000_000);

/// The samples of the present drain.
#[derive(Default)]
pub struct Flood {
    count: usize,
    sums: BTreeMap<Sample, Sample>,
}

impl Flood {
    /// Takes one more.
    pub fn add(&mut self, sample: Sample, tables: &mut Tables) {
        self.count += 1;
        if self.count <= SINGLE {
            return tables.add(sample);
        }
        let key = sample.merge_key(RESOLUTION);
        let sum = self.sums.get(&key).and_then(|sum| sum.checked_add(&sample));
        self.sums.insert(key, sum.unwrap_or(sample));
    }

    /// Passes the sums on, and starts again.
    pub fn end_drain(&mut self, tables: &mut Tables) {
        std::mem::take(self).sums.into_values().for_each(|sum| tables.add(sum));
    }
}
