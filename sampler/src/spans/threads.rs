//! The way from a `JavaThread` to the slot of the Java thread that it is running.

use jprof_walk::Address;

use super::tagged::{self, Running};
use super::{ContextId, Key, Store};
use crate::java_thread::JavaThreadLayout;

impl JavaThreadLayout {
    /// The key of a platform thread's context.
    pub fn key_of(&self, thread: Address) -> Key {
        Key::of_platform_thread(self.environment_of(thread))
    }

    /// The reverse.
    pub fn of_key(&self, key: Key) -> Address {
        Address(key.0.wrapping_sub(self.environment_of(Address::NULL).0))
    }

    /// What `look` finds under the key of a `JavaThread`'s virtual thread, or else under its own. It may be null.
    fn find_by_key<T>(&self, thread: Address, look: impl Fn(&'static Store, Key) -> Option<T>) -> Option<T> {
        let store = super::store().filter(|_| thread != Address::NULL)?;
        let mounted = self.mounted.and_then(|mounted| mounted.id(&self.memory, thread));
        mounted
            .and_then(|id| look(store, Key::of_virtual_thread(id)))
            .or_else(|| look(store, self.key_of(thread)))
    }

    /// The Java thread that a `JavaThread` is running.
    #[inline]
    pub fn running(&self, thread: Address) -> Running {
        let java_id = self.mounted.and_then(|mounted| mounted.id(&self.memory, thread));
        Running { platform: self.key_of(thread), java_id: java_id.unwrap_or(0) }
    }

    /// Logs the context of the Java thread that a `JavaThread` is running.
    pub fn context_of(&self, thread: Address) -> ContextId {
        let tagged = (tagged::is_enabled() && thread != Address::NULL && super::store().is_some())
            .then(|| self.running(thread).note_sample());
        self.find_by_key(thread, Store::observe).or(tagged).unwrap_or_default()
    }

    /// Whether that thread is in a span.
    pub fn is_in_span(&self, thread: Address) -> bool {
        let slot = self.find_by_key(thread, |store, key| store.threads.find(key).next());
        slot.is_some_and(|slot| slot.state().is_in_span())
    }
}
