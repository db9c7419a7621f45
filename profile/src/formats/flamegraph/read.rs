//! Reads the profile that a page holds. The page may be damaged or hostile.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;
use flate2::read::ZlibDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::numbers::{ENDS_EARLY, Numbers, after_step, damaged, unreadable};
use super::stored::{Callees, Header, OPENING, StoredFrame, VERSION};
use crate::formats::input::{Builder, Problem, Span, json_footprint, limits, read_varint};
use crate::model::{
    EventId, Frame, FrameId, FrameKind, FunctionId, Id, Nanos, Origin, Sample, StackId, ThreadId, ThreadState,
};

/// How much markup may precede the profile.
const MAX_MARKUP_BYTES: u64 = 4 << 20;
/// How a part's header begins, and the most bytes that the origin which follows takes.
const BEFORE_ORIGIN: &[u8] = br#"{"origin":"#;
const MAX_ORIGIN_BYTES: u64 = 4 << 20;
/// What decoding takes for each node, beside the call tree.
const PER_NODE: u64 = 8;

/// Whether a file that starts with these bytes (a few hundred are enough) is one of jprof's pages.
pub fn is_page(head: &[u8]) -> bool {
    let start = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    start.starts_with(b"<") && find(start, br#"<meta name="generator" content="jprof""#).is_some()
}

/// Reads the profile that [`super::write`] put into a page.
pub fn read(mut page: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    seek_profile(&mut page)?;
    let allowance = builder.allowance().clone();
    decode(BufReader::new(allowance.unpacking(inflated(page))), builder)
}

/// The time that a page covers, from the start of its first header.
pub fn span(mut page: impl BufRead) -> Option<Span> {
    seek_profile(&mut page).ok()?;
    let (mut stream, mut start) =
        (BufReader::new(inflated(page).take(MAX_ORIGIN_BYTES)), [0; BEFORE_ORIGIN.len()]);
    read_varint(&mut stream)
        .and_then(|_| stream.read_exact(&mut start))
        .ok()
        .filter(|()| start == BEFORE_ORIGIN)?;
    Some(Span::of(&Origin::deserialize(&mut serde_json::Deserializer::from_reader(stream)).ok()?))
}

fn inflated(page: impl BufRead) -> impl Read {
    ZlibDecoder::new(DecoderReader::new(Base64Text(page), &STANDARD))
}

/// The text up to the next tag, without the line breaks that an editor may have added.
struct Base64Text<R>(R);

impl<R: BufRead> Read for Base64Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled == 0 && !buffer.is_empty() {
            let text = self.0.fill_buf()?;
            let text = &text[..text.len().min(buffer.len())];
            let length = match memchr::memchr(b'<', text) {
                Some(0) => break,
                None if text.is_empty() => return Err(io::Error::new(ErrorKind::UnexpectedEof, ENDS_EARLY)),
                end => end.unwrap_or(text.len()),
            };
            for &byte in text[..length].iter().filter(|byte| !byte.is_ascii_whitespace()) {
                buffer[filled] = byte;
                filled += 1;
            }
            self.0.consume(length);
        }
        Ok(filled)
    }
}

/// Moves to the first character of the base64.
fn seek_profile(page: &mut impl BufRead) -> Result<(), Problem> {
    let mut markup = page.take(MAX_MARKUP_BYTES);
    let mut tag = Vec::new();
    while markup.read_until(b'>', &mut tag)? != 0 {
        if let Some(at) = find(&tag, OPENING.as_bytes()) {
            let digits = tag[at + OPENING.len()..].strip_suffix(b"\">").map(String::from_utf8_lossy);
            return match digits.and_then(|digits| digits.parse().ok()) {
                Some(1..=VERSION) => Ok(()),
                Some(version) => Err(Problem::Refused(format!(
                    "this page stores its profile in version {version}, and this jprof reads up to version {VERSION}; \
                     use a newer jprof"
                ))),
                None => Err(damaged("it has no version")),
            };
        }
        tag.clear();
    }
    Err(Problem::Refused("this HTML holds no jprof profile; give the recording that it was made from".into()))
}

/// Reads an inflated stream.
pub(super) fn decode(stream: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    let mut numbers = Numbers(stream);
    loop {
        decode_part(&mut numbers, builder)?;
        if numbers.0.fill_buf().map_err(unreadable)?.is_empty() {
            return Ok(());
        }
        if builder.is_part_full() {
            builder.end_part()?;
        }
    }
}

fn decode_part(numbers: &mut Numbers<impl BufRead>, builder: &mut Builder) -> Result<(), Problem> {
    let (length, mut json) = (numbers.next()?, Vec::new());
    builder.read_to_end((&mut numbers.0).take(length), &mut json)?.map_err(unreadable)?;
    builder.hold(json_footprint(&json))?;
    let header: Header<IgnoredAny> = serde_json::from_slice(&json)
        .map_err(|error| damaged(format_args!("its tables are wrong at byte {}", error.column())))?;
    drop(json);
    if header.compared {
        return Err(Problem::Refused(
            "this page compares two profiles; give the recordings that it was made from".into(),
        ));
    }
    limits::EVENTS.check(header.events.len())?;
    let profile = &mut builder.profile;
    if profile.events.is_empty() {
        (profile.origin, profile.events) = (header.origin.into_owned(), header.events.into_owned());
    }
    let threads: Vec<ThreadId> =
        header.threads.into_iter().map(|thread| builder.thread(thread.into())).collect::<Result<_, _>>()?;
    let functions: Vec<FunctionId> = header
        .functions
        .into_iter()
        .map(|function| builder.function(function.into()))
        .collect::<Result<_, _>>()?;
    let mut frames = Vec::with_capacity(header.frames.len());
    for StoredFrame(function, kind, line, bci) in header.frames {
        let function = *functions.get(function as usize).ok_or_else(|| damaged("no such function"))?;
        let kind = FrameKind::try_from(kind).map_err(|_| damaged("no such kind of frame"))?;
        frames.push(builder.profile.frames.intern(Frame { function, kind, line, bci }));
    }
    builder.keep_names(header.context.footprint())?;
    builder.hold(header.nodes.saturating_mul(PER_NODE).min(isize::MAX as u64 / 2) as usize)?;
    let stacks = decode_nodes(numbers, header.nodes as usize, &frames, builder)?;
    let (first, events) = (builder.profile.samples.len(), builder.profile.events.len());
    for _ in 0..header.samples {
        builder.sample(Sample {
            event: EventId::from_index(numbers.index(events, "event")?),
            ..Sample::default()
        })?;
    }
    let mut samples = std::mem::take(&mut builder.profile.samples);
    decode_samples(numbers, &mut samples[first..], &stacks, &threads)?;
    let added = header.context.add_to(&mut builder.profile, &mut samples[first..], &threads);
    builder.profile.samples = samples;
    let label_sets = added.map_err(|what| damaged(format_args!("no such {what}")))?;
    header.spans.map_or(Ok(()), |spans| spans.read(numbers, builder, first, &threads, &label_sets))
}

/// Adds the call tree to the profile, and gives the stack at each position.
fn decode_nodes(
    numbers: &mut Numbers<impl BufRead>,
    count: usize,
    frames: &[FrameId],
    builder: &mut Builder,
) -> Result<Vec<StackId>, Problem> {
    let climb = |_| Ok(numbers.index(limits::DEPTH.0 + 2, "caller")? as u32);
    let climbs: Vec<u32> = (0..count).map(climb).collect::<Result<_, Problem>>()?;
    let mut stacks = Vec::with_capacity(count + 1);
    stacks.push(StackId::EMPTY);
    let (mut path, mut callees) = (Vec::new(), Callees::new(frames.len()));
    for climb in climbs {
        path.truncate(path.len().checked_sub(climb as usize).ok_or_else(|| damaged("no such caller"))?);
        // A class or a process may have been added to a stack that was at the limit.
        limits::DEPTH.check(path.len())?;
        let (caller, calling) = path.last().copied().unwrap_or((StackId::EMPTY, 0));
        let frame = callees.decode(calling, numbers.next()?).ok_or_else(|| damaged("no such frame"))?;
        let stack = builder.push(caller, frames[frame as usize])?;
        path.push((stack, frame));
        stacks.push(stack);
    }
    Ok(stacks)
}

/// Reads the columns that follow that of the events.
fn decode_samples(
    numbers: &mut Numbers<impl BufRead>,
    samples: &mut [Sample],
    stacks: &[StackId],
    threads: &[ThreadId],
) -> Result<(), Problem> {
    for sample in &mut *samples {
        sample.thread = threads[numbers.index(threads.len(), "thread")?];
    }
    for sample in &mut *samples {
        sample.stack = stacks[numbers.index(stacks.len(), "stack")?];
    }
    let mut time = 0;
    for sample in &mut *samples {
        time = after_step(time, numbers.next()?);
        sample.time = Nanos(time);
    }
    for sample in &mut *samples {
        sample.weight = numbers.next()?;
    }
    for sample in &mut *samples {
        sample.count = numbers.next()?;
    }
    for sample in &mut *samples {
        sample.size = numbers.next()?;
    }
    for sample in &mut *samples {
        let flags = numbers.index(ThreadState::ALL.len() * 2, "state")?;
        (sample.state, sample.inexact) = (ThreadState::ALL[flags / 2], flags % 2 == 1);
    }
    Ok(())
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}
