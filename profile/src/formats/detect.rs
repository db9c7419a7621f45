//! Reads a profile in any format that jprof knows, telling the format by the content.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::input::{Builder, FORMATS, Loaded, Problem, lines};
use super::{collapsed, flamegraph, jfr, perf_script, pprof};
use crate::encoding::{self, Cause, InvalidText, TextReader};
use crate::symbols::PerfMap;

/// How much of an input decides its format.
const HEAD_SIZE: u64 = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// A pprof file is gzip by definition, and may have been compressed again with other files.
const MAX_GZIP_LAYERS: usize = 2;

/// Files that people may mistake for a readable profile, by their first bytes.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 6] = [
    (b"PERFILE2", "it is perf's own data; save the output of `perf script` and give that"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; decompress it first"),
    (b"\xfd7zXZ", "it is compressed with xz; decompress it first"),
    (b"\x04\x22\x4d\x18", "it is compressed with lz4; decompress it first"),
    (b"JAVA PROFILE", "it is a heap dump, which holds no samples"),
];

/// A file that cannot be read. The message names it, the cause, and the offset or line of any damage.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<Loaded, ReadError> {
    read_with_perf_map(path, None)
}

/// Reads a file, and names the generated code in `perf script` output through this map.
pub fn read_with_perf_map(path: &Path, perf_map: Option<&PerfMap>) -> Result<Loaded, ReadError> {
    let name = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
    let loaded =
        if path == "-" { from_stream(&mut io::stdin().lock(), perf_map, 0) } else { open(path, perf_map) };
    let mut loaded = loaded.map_err(|problem| {
        let cause = match problem {
            Problem::NotText(invalid, gzip_layers) => {
                invalid.explain(Some(path).filter(|&path| path != "-" && path.is_file()), gzip_layers)
            }
            problem => problem.to_string(),
        };
        ReadError(format!("cannot read {name}: {cause}"))
    })?;
    loaded.warnings.iter_mut().for_each(|warning| *warning = format!("{name}: {warning}"));
    Ok(loaded)
}

fn open(path: &Path, perf_map: Option<&PerfMap>) -> Result<Loaded, Problem> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(Problem::Refused("it is a directory; name the files in it".into()));
    }
    let mut magic = Vec::new();
    (&mut file).take(jfr::MAGIC.len() as u64).read_to_end(&mut magic)?;
    if metadata.is_file() && magic == jfr::MAGIC {
        let mut builder = Builder::default();
        jfr::from_file(&file, &mut builder)?;
        return builder.finish();
    }
    from_stream(&mut Cursor::new(magic).chain(file), perf_map, 0)
}

/// Reads an input that has been decompressed `gzip_layers` times.
pub(crate) fn from_stream(
    input: &mut dyn Read,
    perf_map: Option<&PerfMap>,
    gzip_layers: usize,
) -> Result<Loaded, Problem> {
    let mut head = Vec::new();
    // Damage that follows a recording's first chunks is the JFR reader's to report.
    if let Err(error) = input.take(HEAD_SIZE).read_to_end(&mut head)
        && !head.starts_with(jfr::MAGIC)
    {
        return Err(error.into());
    }
    let input: &mut dyn BufRead = &mut BufReader::with_capacity(1 << 16, head.as_slice().chain(input));
    // The head may end inside a character. Whatever is not valid is for the format's reader to report.
    let (text, mut builder) = (encoding::decode_lossy(&head), Builder::default());
    if head.starts_with(GZIP_MAGIC) && gzip_layers < MAX_GZIP_LAYERS {
        let loaded = from_stream(&mut MultiGzDecoder::new(input), perf_map, gzip_layers + 1);
        return loaded.map_err(|problem| match problem {
            Problem::NotText(invalid, inner_layers) => Problem::NotText(invalid, inner_layers + 1),
            problem => problem,
        });
    } else if head.starts_with(jfr::MAGIC) {
        jfr::from_stream(input, &mut builder)?;
    } else if let Some((_, advice)) = UNSUPPORTED_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Problem::Refused((*advice).into()));
    } else if let Some(encoding) = encoding::unmarked_utf16(&head) {
        return Err(InvalidText { line: 1, cause: Cause::NoMark(encoding) }.into());
    } else if flamegraph::is_page(text.as_bytes()) {
        let profile = flamegraph::read(TextReader::new(input)).map_err(|error| match error {
            flamegraph::PageError::Io(error) => error.into(),
            error => Problem::Refused(error.to_string()),
        })?;
        return Ok(Loaded { profile, warnings: Vec::new() });
    } else if is_text(&text) {
        read_text(&text, input, perf_map, &mut builder)?;
    } else if pprof::is_pprof(&head) {
        pprof::read(input, &mut builder)?;
    } else {
        return Err(Problem::Refused(format!("its format is unknown; {FORMATS}")));
    }
    builder.finish()
}

/// Binary formats have the lowest control characters among their first bytes, and no text has.
fn is_text(head: &str) -> bool {
    !head.chars().take(1024).any(|character| character <= '\x06')
}

fn read_text(
    head: &str,
    input: &mut dyn BufRead,
    perf_map: Option<&PerfMap>,
    builder: &mut Builder,
) -> Result<(), Problem> {
    let mut first_lines = Vec::new();
    lines::each(&mut head.as_bytes(), |_, line| {
        if first_lines.len() < 2 && !line.trim().is_empty() && !line.starts_with('#') {
            first_lines.push(line.to_owned());
        }
        Ok(())
    })?;
    match first_lines.first() {
        _ if perf_script::is_perf_script(&first_lines) => perf_script::read(input, perf_map, builder)
            .map_err(|problem| match problem {
                Problem::NotText(InvalidText { line, cause: Cause::Utf8 }, _) => {
                    InvalidText { line, cause: Cause::CutName }.into()
                }
                problem => problem,
            }),
        Some(line)
            if ["<!", "<?", "<html", "<svg", "{"].iter().any(|start| line.trim().starts_with(start)) =>
        {
            collapsed::read(input, builder)
                .map_err(|_| Problem::Refused(format!("it is markup or JSON; {FORMATS}")))
        }
        Some(_) => collapsed::read(input, builder),
        None => collapsed::read(input, builder).map(|()| {
            if builder.profile.samples.is_empty() {
                builder.warn("it is empty".into());
            }
        }),
    }
}
