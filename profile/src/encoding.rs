//! Turns the bytes of a user's text file into text: UTF-16 after its byte-order mark, and otherwise UTF-8.

use std::io::{self, BufRead, ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, UTF_8};

const BUFFER_SIZE: usize = 64 << 10;

/// The first place at which a file is not valid text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} {cause}")]
pub struct InvalidText {
    pub(crate) line: usize,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    /// The file is either in a code page, or UTF-8 with broken characters.
    #[error("is not valid UTF-8")]
    Utf8,
    /// The same, in the output of `perf script`.
    #[error("is not valid UTF-8, as when the kernel cuts a thread's name inside a character")]
    CutName,
    #[error("is not valid UTF-16")]
    Utf16,
    /// It has a NUL, as binary files and UTF-16 without a mark do, though those may be valid UTF-8.
    #[error("is not text")]
    Binary,
}

impl InvalidText {
    /// The one inside an error from a [`TextReader`].
    pub fn of(error: &io::Error) -> Option<InvalidText> {
        error.get_ref()?.downcast_ref().copied()
    }

    /// The line, the cause, and the command that makes a valid copy of the file. A pipe has no `path`.
    pub fn explain(&self, path: Option<&Path>, gzip_layers: usize) -> String {
        let command = |from: &str| iconv_command(from, path, gzip_layers);
        let drop_invalid = |encoding| command(&format!("-c -f {encoding}"));
        match self.cause {
            Cause::Utf8 => format!(
                "{self}; if it is in Latin-1 or Windows-1252, convert it with {}; \
                 if it is UTF-8 with broken characters, drop them with {}",
                command("-f WINDOWS-1252"),
                drop_invalid("UTF-8")
            ),
            Cause::CutName => format!("{self}; drop the broken characters with {}", drop_invalid("UTF-8")),
            Cause::Utf16 => format!("{self}; drop the broken characters with {}", drop_invalid("UTF-16")),
            Cause::Binary => format!("{self}; {}", advice_on_unmarked_utf16(path, gzip_layers)),
        }
    }
}

/// What to do if a file that has NULs is text after all.
pub(crate) fn advice_on_unmarked_utf16(path: Option<&Path>, gzip_layers: usize) -> String {
    let [little, big] = ["-f UTF-16LE", "-f UTF-16BE"].map(|from| iconv_command(from, path, gzip_layers));
    format!(
        "if it is UTF-16 without a byte-order mark, convert it with {little}, or if big-endian with {big}"
    )
}

fn iconv_command(from: &str, path: Option<&Path>, gzip_layers: usize) -> String {
    let mut stages = vec!["gunzip".to_owned(); gzip_layers];
    stages.push(format!("iconv {from} -t UTF-8"));
    let name = path.and_then(Path::to_str).unwrap_or_default();
    match (shlex::try_quote(name), shlex::try_quote(&format!("{name}.utf8"))) {
        (Ok(original), Ok(copy)) if !name.is_empty() => {
            stages[0] += &format!(" < {original}");
            format!("`{} > {copy}`", stages.join(" | "))
        }
        _ => format!("a pipe through `{}`", stages.join(" | ")),
    }
}

/// The text, with U+FFFD for whatever is not valid.
pub fn decode_lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Reads a text file as UTF-8. It gives all that precedes an invalid sequence, and then fails with [`InvalidText`].
pub struct TextReader<R> {
    input: R,
    /// `None` at the end of the input.
    decoder: Option<Decoder>,
    text: String,
    position: usize,
    bytes_read: usize,
    line_feeds: usize,
    failure: Option<Cause>,
}

impl<R: BufRead> TextReader<R> {
    /// A reader from the start of a file.
    pub fn new(input: R) -> TextReader<R> {
        TextReader {
            input,
            decoder: Some(UTF_8.new_decoder()),
            text: String::with_capacity(BUFFER_SIZE),
            position: 0,
            bytes_read: 0,
            line_feeds: 0,
            failure: None,
        }
    }

    /// How many bytes of the input have been decoded.
    pub fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    /// Takes the next piece of the text, which is empty at the end. Do not mix it with [`Read`].
    pub(crate) fn next_block(&mut self) -> io::Result<&str> {
        self.fill_buf()?;
        Ok(&self.text[std::mem::replace(&mut self.position, self.text.len())..])
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        let bytes = self.input.fill_buf()?;
        self.text.clear();
        self.position = 0;
        let is_last = bytes.is_empty();
        let (result, length) = decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last);
        if matches!(result, DecoderResult::Malformed(..)) {
            self.failure = Some(if decoder.encoding() == UTF_8 { Cause::Utf8 } else { Cause::Utf16 });
        }
        if let Some(nul) = memchr::memchr(0, self.text.as_bytes()) {
            self.text.truncate(nul);
            self.failure = Some(Cause::Binary);
        }
        self.input.consume(length);
        self.bytes_read += length;
        self.line_feeds += memchr::memchr_iter(b'\n', self.text.as_bytes()).count();
        self.decoder.take_if(|_| is_last);
        Ok(())
    }
}

impl<R: BufRead> BufRead for TextReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.text.len() {
            if let Some(cause) = self.failure {
                let line = self.line_feeds + 1;
                return Err(io::Error::new(ErrorKind::InvalidData, InvalidText { line, cause }));
            } else if self.decoder.is_none() {
                break;
            }
            self.decode_more()?;
        }
        Ok(&self.text.as_bytes()[self.position..])
    }

    fn consume(&mut self, length: usize) {
        self.position += length;
    }
}

impl<R: BufRead> Read for TextReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    fn utf16(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    fn decode(bytes: &[u8], block_size: usize) -> Result<String, InvalidText> {
        let reader = TextReader::new(BufReader::with_capacity(block_size, bytes));
        io::read_to_string(reader).map_err(|error| InvalidText::of(&error).unwrap())
    }

    #[test]
    fn a_character_may_span_blocks_and_a_real_replacement_character_is_valid() {
        let text = "aé\u{fffd}\n😀线".repeat(BUFFER_SIZE / 10);
        let marked = format!("\u{feff}{text}");
        for bytes in [text.as_bytes(), marked.as_bytes(), &utf16(&marked)] {
            for block_size in [1, 7, 4 * BUFFER_SIZE] {
                assert!(decode(bytes, block_size).unwrap() == text);
            }
        }
    }

    #[test]
    fn the_first_invalid_sequence_is_found_by_its_line() {
        let start = utf16("\u{feff}a\nb\n");
        for (bytes, line, cause) in [
            (b"a\n\xe9b\n\xff".to_vec(), 2, Cause::Utf8),
            (b"\xef\xbb\xbfa\n\n\xe7\xba".to_vec(), 3, Cause::Utf8),
            ([&start[..], b"\x00\xd8c\0"].concat(), 3, Cause::Utf16),
            ([&start[..], b"c"].concat(), 3, Cause::Utf16),
            (utf16("main;run 1\n"), 1, Cause::Binary),
            (b"\0a\0 \x001".to_vec(), 1, Cause::Binary),
        ] {
            assert_eq!(decode(&bytes, 64), Err(InvalidText { line, cause }), "{bytes:?}");
        }
    }
}
