//! Reads a profile in any format that jprof knows, telling the format by the content.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::input::{Builder, FORMATS, Loaded, Problem, lines};
use super::{collapsed, flamegraph, jfr, perf_script, pprof};
use crate::symbols::PerfMap;

/// How much of an input decides its format.
const HEAD_SIZE: u64 = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// A pprof file is packed once by nature, and once more by someone who packs everything.
const MOST_PACKINGS: usize = 2;

/// Files that people may mistake for a readable profile, by their first bytes.
const STRANGERS: [(&[u8], &str); 6] = [
    (b"PERFILE2", "it is perf's own data; save the output of `perf script` and give that"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it first"),
    (b"\xfd7zXZ", "it is packed with xz; unpack it first"),
    (b"\x04\x22\x4d\x18", "it is packed with lz4; unpack it first"),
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
    let mut loaded = loaded.map_err(|problem| ReadError(format!("cannot read {name}: {problem}")))?;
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

/// Reads an input that has been unpacked `packings` times.
pub(crate) fn from_stream(
    input: &mut dyn Read,
    perf_map: Option<&PerfMap>,
    packings: usize,
) -> Result<Loaded, Problem> {
    let mut head = Vec::new();
    // Damage that follows a recording's first chunks is the JFR reader's to report.
    if let Err(error) = input.take(HEAD_SIZE).read_to_end(&mut head)
        && !head.starts_with(jfr::MAGIC)
    {
        return Err(error.into());
    }
    let input: &mut dyn BufRead = &mut BufReader::with_capacity(1 << 16, head.as_slice().chain(input));
    let mut builder = Builder::default();
    if head.starts_with(GZIP_MAGIC) && packings < MOST_PACKINGS {
        return from_stream(&mut MultiGzDecoder::new(input), perf_map, packings + 1);
    } else if head.starts_with(jfr::MAGIC) {
        jfr::from_stream(input, &mut builder)?;
    } else if let Some((_, advice)) = STRANGERS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Problem::Refused((*advice).into()));
    } else if flamegraph::is_page(&head) {
        let profile = flamegraph::read(input).map_err(|error| Problem::Refused(error.to_string()))?;
        return Ok(Loaded { profile, warnings: Vec::new() });
    } else if lines::is_text(&head) {
        read_text(&head, input, perf_map, &mut builder)?;
    } else if pprof::is_pprof(&head) {
        pprof::read(input, &mut builder)?;
    } else {
        return Err(Problem::Refused(format!("its format is unknown; {FORMATS}")));
    }
    builder.finish()
}

fn read_text(
    head: &[u8],
    input: &mut dyn BufRead,
    perf_map: Option<&PerfMap>,
    builder: &mut Builder,
) -> Result<(), Problem> {
    let mut first_lines = Vec::new();
    lines::each(&mut { head }, |_, line| {
        if first_lines.len() < 2 && !line.trim().is_empty() && !line.starts_with('#') {
            first_lines.push(line.to_owned());
        }
        Ok(())
    })?;
    match first_lines.first() {
        _ if perf_script::is_perf_script(&first_lines) => perf_script::read(input, perf_map, builder),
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
