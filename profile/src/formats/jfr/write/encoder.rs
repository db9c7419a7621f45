//! JFR's encodings of numbers, strings and events.

use super::numbering::Numbering;
use crate::formats::jfr::number::put_number;

const NULL_STRING: u8 = 0;
/// The only encoding of a symbol that async-profiler's converter takes, even of an empty one.
const UTF8_STRING: u8 = 3;

/// Bytes in the making.
#[derive(Clone, Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    /// What the types and times of events become.
    pub numbering: Numbering,
}

impl Encoder {
    pub fn new(numbering: Numbering) -> Encoder {
        Encoder { bytes: Vec::new(), numbering }
    }

    /// The id of a type.
    pub fn type_id(&mut self, of: impl Into<u64>) -> &mut Self {
        self.number(self.numbering.id(of))
    }

    /// An integer, a boolean or a constant's key.
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        put_number(&mut self.bytes, number.into());
        self
    }

    /// The length of what follows.
    pub fn count(&mut self, count: usize) -> &mut Self {
        self.number(count as u64)
    }

    /// A string.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.number(UTF8_STRING).count(text.len()).bytes.extend_from_slice(text.as_bytes());
        self
    }

    /// A string, or null if it is empty.
    pub fn text_or_null(&mut self, text: &str) -> &mut Self {
        if text.is_empty() { self.nothing() } else { self.text(text) }
    }

    /// Numbers, one after the other.
    pub fn numbers(&mut self, numbers: impl IntoIterator<Item = u64>) -> &mut Self {
        numbers.into_iter().fold(self, |out, number| out.number(number))
    }

    /// A string of JSON. async-profiler's converter reads only constants of numbers and strings.
    pub fn json(&mut self, value: &impl serde::Serialize) -> &mut Self {
        self.text(&serde_json::to_string(value).expect("strings and numbers always serialize"))
    }

    /// A null string, a null reference, `false` or 0.
    pub fn nothing(&mut self) -> &mut Self {
        self.number(NULL_STRING)
    }

    /// An event: its size, which counts its own bytes too, its type, and its fields.
    pub fn event(&mut self, id: impl Into<u64>, fields: impl FnOnce(&mut Encoder) -> &mut Encoder) {
        let (start, id, numbering) = (self.bytes.len(), id.into(), self.numbering);
        let first_field = self.nothing().number(numbering.event_id(id)).bytes.len();
        numbering.retime(id, first_field, &mut fields(self).bytes);
        let body = self.bytes.len() - start - 1;
        match (1..8).find(|width| body + width < 1 << (7 * width)).unwrap_or(8) {
            1 => self.bytes[start] = body as u8 + 1,
            width => {
                let mut size = Encoder::default();
                size.count(body + width);
                self.bytes.splice(start..=start, size.bytes);
            }
        }
    }
}
