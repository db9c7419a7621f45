//! Opens a file or standard input, decompresses it, and says what is wrong with one that cannot be read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::input::{Builder, Loaded, Problem};
use super::jfr;
use crate::encoding;
use crate::symbols::PerfMap;

/// How much of an input decides its format.
const HEAD_SIZE: u64 = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// A pprof file is gzip by definition, and may have been compressed again with other files.
const MAX_GZIP_LAYERS: usize = 2;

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
        let file = Some(path).filter(|&path| path != "-" && path.is_file());
        let cause = match problem {
            Problem::NotText(invalid, gzip_layers) => invalid.explain(file, gzip_layers),
            Problem::UnknownFormat => format!("{problem}; {}", encoding::advice_on_unmarked_utf16(file, 0)),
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
    if head.starts_with(GZIP_MAGIC) && gzip_layers < MAX_GZIP_LAYERS {
        let loaded = from_stream(&mut MultiGzDecoder::new(input), perf_map, gzip_layers + 1);
        return loaded.map_err(|problem| match problem {
            Problem::NotText(invalid, inner_layers) => Problem::NotText(invalid, inner_layers + 1),
            Problem::UnknownFormat => Problem::Refused(problem.to_string()),
            problem => problem,
        });
    }
    super::read_by_content(&head, input, perf_map)
}
