//! A profile that comes in parts, so that it need never be in memory all at once.

use std::borrow::Cow;
use std::io;

use super::{Event, Origin, Profile};

/// One window's samples, divided among profiles that each have tables of their own.
///
/// A thread, function or stack may be in several parts, under other ids. Event ids and sample times mean
/// the same in all of them. A part's own `origin` and `events` may be out of date.
pub trait Parts {
    /// What was profiled, and when, for the whole window.
    fn origin(&self) -> &Origin;

    /// The events, with their coverage of the whole window.
    fn events(&self) -> &[Event];

    /// How many parts there are: at least one.
    fn count(&self) -> usize;

    /// A part, the oldest first. It may be asked for again, and may then be read from disk again.
    /// While one window is written, it must be the same each time.
    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>>;

    /// The bytes that each of a writer's collections may hold, however small the parts are.
    fn spare_memory(&self) -> usize {
        0
    }

    /// The most bytes for a writer that holds its whole output in memory.
    fn writer_limit(&self) -> usize {
        usize::MAX
    }

    /// Whether a writer may start a second thread. Inside a JVM it may not.
    fn has_spare_core(&self) -> bool {
        false
    }
}

impl<P: Parts + ?Sized> Parts for &mut P {
    fn origin(&self) -> &Origin {
        (**self).origin()
    }

    fn events(&self) -> &[Event] {
        (**self).events()
    }

    fn count(&self) -> usize {
        (**self).count()
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        (**self).part(index)
    }

    fn spare_memory(&self) -> usize {
        (**self).spare_memory()
    }

    fn writer_limit(&self) -> usize {
        (**self).writer_limit()
    }

    fn has_spare_core(&self) -> bool {
        (**self).has_spare_core()
    }
}

/// Parts in memory, of which the last has the window's origin and events.
impl Parts for &[Profile] {
    fn origin(&self) -> &Origin {
        &self[self.len() - 1].origin
    }

    fn events(&self) -> &[Event] {
        &self[self.len() - 1].events
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn part(&mut self, index: usize) -> io::Result<Cow<'_, Profile>> {
        Ok(Cow::Borrowed(&self[index]))
    }
}

impl Parts for &Profile {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn events(&self) -> &[Event] {
        &self.events
    }

    fn count(&self) -> usize {
        1
    }

    fn part(&mut self, _: usize) -> io::Result<Cow<'_, Profile>> {
        Ok(Cow::Borrowed(self))
    }
}
