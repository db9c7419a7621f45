//! What a recording wants instrumented. The control thread, the worker and the threads that load classes share it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::hook::HookTable;
use super::ledger::Ledger;
use super::rule::Rule;
use crate::sync::lock;

/// The patterns and the hooks, with what has become of them.
pub struct Plan {
    /// One for each pattern.
    pub rules: Vec<Rule>,
    tables: Mutex<Vec<&'static HookTable>>,
    ledger: Mutex<Ledger>,
    is_over: AtomicBool,
}

impl Plan {
    /// A plan with no hooks.
    pub fn new(rules: Vec<Rule>) -> Plan {
        let ledger = Mutex::new(Ledger::new(rules.len()));
        Plan { rules, tables: Mutex::default(), ledger, is_over: AtomicBool::new(false) }
    }

    /// Says whether any of them is new.
    pub fn add_tables(&self, added: Vec<&'static HookTable>) -> bool {
        let mut tables = lock(&self.tables);
        let before = tables.len();
        for table in added {
            if !tables.iter().any(|known| std::ptr::eq(*known, table)) {
                tables.push(table);
            }
        }
        tables.len() > before
    }

    /// The tables so far, in the order of their adding.
    pub fn tables(&self) -> Vec<&'static HookTable> {
        lock(&self.tables).clone()
    }

    /// The JVM may stop a thread in any call of its own, so none is made under this lock.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// After this, no class is rewritten that the ledger does not have.
    pub fn end(&self) {
        let _ledger = self.ledger();
        self.is_over.store(true, Relaxed);
    }

    /// Whether the recording has stopped.
    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }
}
