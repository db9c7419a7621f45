//! The texts that ids stand for, and the labels that entries stand for.

use std::rc::Rc;

use jprof_profile::model::{LabelSet, span};

use super::generations::Generations;
use crate::spans::record::Entries;
use crate::spans::{Entry, Item, Memory, Runtime, TextId};

/// Past this many texts, those that no stack has and no span has used lately are forgotten.
const MAX_TEXTS: usize = 8192;
/// For an id whose text is lost.
const UNKNOWN: &str = "[unknown]";

/// The texts.
#[derive(Default)]
pub struct Names {
    methods: Vec<Rc<str>>,
    texts: Generations<TextId, Rc<str>>,
}

impl Names {
    /// Takes in the methods that have been registered since the last call.
    pub fn add_methods(&mut self, runtime: &Runtime) {
        self.methods.extend(runtime.methods_from(self.methods.len()).into_iter().map(Rc::from));
    }

    /// How many methods there are.
    pub fn method_count(&self) -> usize {
        self.methods.len()
    }

    /// The name of the method at a position.
    pub fn method(&self, position: usize) -> &str {
        self.methods.get(position).map_or(UNKNOWN, |name| name)
    }

    /// Takes in a text.
    pub fn define(&mut self, id: TextId, text: String) {
        self.texts.insert(id, text.into());
    }

    /// What an id stands for.
    pub fn text(&mut self, id: TextId) -> Rc<str> {
        let known = match id.method() {
            Some(position) => self.methods.get(position),
            None => self.texts.get(id),
        };
        known.cloned().unwrap_or_else(|| UNKNOWN.into())
    }

    /// The labels of a request's name and of entries, which are innermost first and override it.
    pub fn labels(
        &mut self,
        endpoint: Option<TextId>,
        entries: impl DoubleEndedIterator<Item = Item>,
    ) -> LabelSet {
        let mut labels: Vec<(Rc<str>, Rc<str>)> = Vec::new();
        let mut set = |key: Rc<str>, value: Rc<str>| {
            labels.retain(|(outer, _)| *outer != key);
            labels.push((key, value));
        };
        endpoint.inspect(|&name| set(span::ENDPOINT.into(), self.text(name)));
        for item in entries.rev() {
            match item {
                Item::Label { key, value } => set(self.text(key), self.text(value)),
                Item::Link { trace, span } => {
                    let digits =
                        |id: u128, count| if id == 0 { "".into() } else { format!("{id:0count$x}").into() };
                    set(span::TRACE_ID.into(), digits(trace, 32));
                    set(span::SPAN_ID.into(), digits(span.into(), 16));
                }
                Item::Span { .. } | Item::Barrier { .. } => {}
            }
        }
        LabelSet::new(labels.iter().map(|(key, value)| (&**key, &**value)))
    }

    /// Forgets old texts if there are many. Threads then send every text again before they use it.
    pub fn make_room(&mut self, memory: &Memory) {
        if self.texts.young_count() < MAX_TEXTS {
            return;
        }
        memory.texts.forget();
        self.texts.turn();
        for (_, slot) in memory.store.threads.each().chain(memory.store.handoffs.each()) {
            for position in 0..slot.state().depth() {
                match Entry(slot.entry(position)).item() {
                    Item::Span { name, .. } => _ = self.texts.get(name),
                    Item::Label { key, value } => {
                        [key, value].into_iter().for_each(|id| _ = self.texts.get(id))
                    }
                    Item::Link { .. } | Item::Barrier { .. } => {}
                }
            }
        }
    }
}

/// What entries say.
pub fn items(entries: Entries) -> impl DoubleEndedIterator<Item = Item> {
    entries.iter().map(|&words| Entry(words).item())
}
