//! What frameworks' hooks need beyond entering and leaving: requests that outlast the method that began them.

use jprof_profile::model::SpanKind;
use jprof_sampler::clock;

use super::caller::Caller;
use super::entry::{Entry, Item, Token, Top};
use super::handoff::{self, Copied, HandoffKey, Reuse, is_detached, kind_at};
use super::runtime;
use super::text_id::TextId;

/// What a thread knows of the request that it is in. Another thread may have given it a better name.
#[derive(Clone, Copy)]
pub struct RequestState {
    /// The rank of its name.
    pub rank: u8,
    /// Two bits for the hooks' own use, which begin as 0.
    pub note: u8,
}

impl Token {
    /// What a hook's entry gives that has begun nothing, but needs its exit to run. Each recording has its own.
    pub fn for_exit() -> Token {
        Token((u64::from(runtime::generation()) + 1) << 1)
    }
}

impl Caller {
    /// Begins a request with a name of this rank.
    ///
    /// A server may come to it in a task of an earlier request, which it has nothing to do with.
    pub fn enter_request(self, name: TextId, rank: u8) -> Token {
        let Some(memory) = runtime::memory() else { return Token::NONE };
        let Some(slot) = self.room(memory, |_| 2) else {
            memory.counters.count(self.key, SpanKind::Request, name);
            return Token::NONE;
        };
        let root = Entry::at(&slot, slot.state().depth()).top(Top::Root);
        let is_foreign =
            kind_at(&slot, root) == Some(SpanKind::Request) && Entry::at(&slot, root).is_inherited();
        let barrier = is_foreign.then(|| Entry::of(Item::Barrier { queued: 0 }).push(&slot));
        let request = self.span(SpanKind::Request, name, clock::now(), slot.state().depth());
        let token = request.renamed(name, rank).push(&slot);
        barrier.unwrap_or(token)
    }

    /// Begins a query, unless it is in one. It has an entry however frequent queries are, or each proxy would count it.
    pub fn enter_query(self, name: impl FnOnce() -> Option<TextId>) -> Option<Token> {
        let memory = runtime::memory()?;
        let slot = self.room(memory, |_| 1)?;
        let depth = slot.state().depth();
        let mut span = Entry::at(&slot, depth).top(Top::Span);
        while span > 0 {
            if kind_at(&slot, span) == Some(SpanKind::Query) {
                return None;
            }
            span = Entry::at(&slot, span - 1).top(Top::Span).min(span - 1);
        }
        let Some(name) = name() else {
            self.cut(&slot, depth);
            return None;
        };
        Some(self.span(SpanKind::Query, name, clock::now(), depth).push(&slot))
    }

    /// The request that it is in.
    pub fn request(self) -> Option<RequestState> {
        let (_, _, entry) = self.top(Top::Root)?;
        let Item::Span { kind: SpanKind::Request, rank, .. } = entry.item() else { return None };
        Some(RequestState { rank, note: entry.note() })
    }

    /// Whether that is one which it has begun, and will end.
    pub fn has_own_request(self) -> bool {
        self.is_in_request() && self.top(Top::Root).is_some_and(|(_, _, entry)| !entry.is_inherited())
    }

    /// Sets that request's note, for this thread and for the tasks that it hands over from now on.
    pub fn note_request(self, note: u8) {
        if let Some((slot, depth, entry)) = self.top(Top::Root) {
            slot.set_entry(depth - 1, entry.with_note(note).0);
        }
    }

    /// Ends the request that it has begun, for a caller that could not keep the token.
    pub fn exit_request(self) {
        if let Some((memory, (slot, depth, entry))) = runtime::if_active().zip(self.top(Top::Root))
            && kind_at(&slot, depth) == Some(SpanKind::Request)
            && !entry.is_inherited()
        {
            let has_barrier = matches!(Entry::at(&slot, depth - 1).item(), Item::Barrier { .. });
            self.unwind(memory, &slot, depth - 1 - usize::from(has_barrier), None);
        }
    }

    /// Has the request that it has begun stay open under a key, until it is finished. Its token then only leaves it.
    /// With no room for that, the token ends it.
    pub fn keep_open(self, key: HandoffKey) {
        if let Some((memory, (slot, depth, entry))) = runtime::if_active().zip(self.top(Top::Root))
            && kind_at(&slot, depth) == Some(SpanKind::Request)
            && !entry.is_inherited()
        {
            // Servers reuse their objects, so a request whose end was missed would stand in for all later ones.
            self.finish(key);
            if handoff::save(memory, key, |saved| {
                Copied::of(&slot, depth - 1).push(saved, 1);
                entry.push(saved);
            }) {
                slot.set_entry(depth - 1, entry.inherited().0);
            }
        }
    }

    /// Whether it is in the request that is open under a key; `None` if none is.
    fn is_in_open(self, key: HandoffKey) -> Option<bool> {
        let saved = runtime::if_active()?.store.handoffs.find(key.key()).find(is_detached)?;
        let id = |entry: Entry| if let Item::Span { id, .. } = entry.item() { Some(id) } else { None };
        let open = id(Entry::at(&saved, saved.state().depth()));
        Some(self.top(Top::Root).is_some_and(|(_, _, root)| id(root) == open))
    }

    /// Goes on in the request that is open under a key, if there is one: in a task of this name, unless it is there already.
    pub fn resume(self, key: HandoffKey, name: impl FnOnce() -> Option<TextId>) -> Option<Token> {
        let name = (!self.is_in_open(key)?).then(name).flatten();
        Some(name.map_or(Token::NONE, |name| self.take_over(key, name, Reuse::Again)))
    }

    /// Ends the request that is open under a key. If the thread is in it, its task ends first, and what it does next, such
    /// as reading the connection's next request, is outside both.
    pub fn finish_request(self, key: HandoffKey) {
        let Some((memory, is_in)) = runtime::if_active().zip(self.is_in_open(key)) else { return };
        if let Some((slot, root, _)) = self.top(Top::Root).filter(|_| is_in) {
            let depth = slot.state().depth();
            if let Some(task) = (root..=depth).find(|&depth| kind_at(&slot, depth) == Some(SpanKind::Task))
                && let entry = Entry::at(&slot, task)
                && !entry.is_inherited()
            {
                self.end(memory, entry, Some((&slot, task - 1)), clock::now());
                slot.set_entry(task - 1, entry.inherited().0);
            }
            if depth < slot.capacity() {
                Entry::of(Item::Barrier { queued: 0 }).push(&slot);
            }
        }
        self.finish(key);
    }
}
