//! Messages to bytes and back.

use prost::Message;

use super::{Batch, Record, Request};

const REQUEST: u8 = b'Q';
const JSON_RECORD: u8 = b'R';
const BATCH: u8 = b'B';
const PREFIX_LENGTH: usize = 5;
/// The peer may be hostile, so no length that it sends is taken on trust.
const LONGEST_BODY: usize = 16 << 20;

/// Bytes that are not jprof's protocol.
#[derive(Debug, thiserror::Error)]
#[error("damaged message between the launcher and the agent: {0}")]
pub struct WireError(pub String);

fn frame(tag: u8, body: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&(body.len() as u32).to_le_bytes());
    out.extend_from_slice(body);
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    // These types hold no map and no fallible serializer.
    serde_json::to_vec(value).unwrap_or_default()
}

impl Request {
    /// The message's bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        frame(REQUEST, &json(self), &mut out);
        out
    }
}

impl Record {
    /// Appends the message's bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Record::Batch(batch) => frame(BATCH, &batch.encode_to_vec(), out),
            _ => frame(JSON_RECORD, &json(self), out),
        }
    }
}

/// Finds messages in bytes that arrive in pieces of any size.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    /// Adds bytes that have arrived.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend_from_slice(bytes);
    }

    /// The next record, or `None` until more bytes are fed.
    pub fn next_record(&mut self) -> Result<Option<Record>, WireError> {
        while let Some((tag, body)) = self.next_message()? {
            match tag {
                BATCH => return Batch::decode(body).map(|batch| Some(Record::Batch(batch))).map_err(damaged),
                JSON_RECORD => return serde_json::from_slice(body).map_err(damaged),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The request, or `None` until more bytes are fed.
    pub fn next_request(&mut self) -> Result<Option<Request>, WireError> {
        match self.next_message()? {
            Some((REQUEST, body)) => serde_json::from_slice(body).map_err(damaged),
            Some((tag, _)) => Err(WireError(format!("tag {tag} where a request was expected"))),
            None => Ok(None),
        }
    }

    fn next_message(&mut self) -> Result<Option<(u8, &[u8])>, WireError> {
        let Some((&[tag, a, b, c, d], rest)) = self.buffer[self.consumed..].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > LONGEST_BODY {
            return Err(WireError(format!("a length of {length} bytes, over the limit of {LONGEST_BODY}")));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.consumed += PREFIX_LENGTH + length;
        Ok(Some((tag, body)))
    }
}

fn damaged(error: impl std::fmt::Display) -> WireError {
    WireError(error.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::Ending;

    #[test]
    fn a_huge_length_is_refused_before_its_body_arrives() {
        let mut decoder = Decoder::default();
        decoder.feed(b"B\xff\xff\xff\x7f");
        assert!(decoder.next_record().unwrap_err().0.contains("over the limit"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn records_survive_any_split_and_unknown_tags(piece in 1..40usize, text in "\\PC{0,30}", frames: Vec<u32>) {
            let batch = Batch { stack_frames: frames, ..Batch::default() };
            let sent = [Record::Progress(text), Record::Batch(batch), Record::WindowEnd, Record::End(Ending::Done)];
            let mut bytes = Vec::new();
            for record in &sent {
                frame(b'?', b"from a later release", &mut bytes);
                record.encode(&mut bytes);
            }
            let (mut decoder, mut received) = (Decoder::default(), Vec::new());
            for bytes in bytes.chunks(piece) {
                decoder.feed(bytes);
                received.extend(std::iter::from_fn(|| decoder.next_record().unwrap()));
            }
            prop_assert_eq!(received, sent);
        }
    }
}
