//! The stored form, there and back. What the page shows is tested in a browser, in `tests/browser/`.

use std::io::Read;

use base64::Engine;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::fixture::{add_context, collapsed, profile_of, written};
use crate::formats::input::{Builder, Problem};
use crate::formats::jfr::tests::{spelled_out, varied};
use crate::model::{
    Bucket, InnerSpans, Marker, Nanos, Sample, Span, SpanKind, SpanSum, Thread, ThreadId, ThreadState,
};
use crate::options::Selection;
use crate::transform::select;

const MARKUP: &str = "</script><img onerror=alert(1) src=x><!--profile-->";

fn read(page: &[u8]) -> Result<Profile, Problem> {
    let mut builder = Builder::default();
    super::read(page, &mut builder).and_then(|()| builder.finish()).map(|loaded| loaded.profile.current)
}

fn decode(inflated: &[u8]) -> Result<Profile, Problem> {
    let mut builder = Builder::default();
    read::decode(inflated, &mut builder).and_then(|()| builder.finish()).map(|loaded| loaded.profile.current)
}

fn page(profile: &Profile) -> String {
    written(|out| write(&Selected::whole(profile), &View::default(), out))
}

fn inflated(page: &str) -> Vec<u8> {
    let text = page.split_once(stored::OPENING).unwrap().1.split(['>', '<']).nth(1).unwrap();
    let compressed = base64::engine::general_purpose::STANDARD.decode(text).unwrap();
    let mut bytes = Vec::new();
    flate2::read::ZlibDecoder::new(compressed.as_slice()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn any_profile() -> impl Strategy<Value = Profile> {
    let frame = prop::sample::select(vec![
        "a/B.c:7",
        "a/B.c:9",
        "a/B.é",
        "read_[k]",
        "new int[]",
        "[truncated]",
        "f",
    ]);
    let stack = prop::collection::vec(frame, 0..6).prop_map(|frames| frames.join(";"));
    let fields =
        (any::<u64>(), 0..u64::MAX / 128, 0..u64::MAX / 128, any::<u64>(), 0..6usize, any::<[bool; 3]>());
    prop::collection::vec((stack, fields), 0..40).prop_map(|rows| {
        let mut profile = profile_of(&rows.iter().map(|(stack, _)| (stack.as_str(), 1)).collect::<Vec<_>>());
        profile.origin.command = MARKUP.into();
        profile.events.push(Event { name: "other".into(), interval: 1, ..Event::default() });
        profile.threads.push(Thread { name: MARKUP.into(), os_id: 0, java_id: u64::MAX, is_virtual: true });
        for (sample, (_, (time, weight, count, size, state, flags))) in profile.samples.iter_mut().zip(rows) {
            let (event, thread) = (EventId(flags[0].into()), ThreadId(flags[1].into()));
            let (time, state) = (Nanos(time), ThreadState::ALL[state]);
            *sample =
                Sample { event, thread, time, weight, count, size, state, inexact: flags[2], ..*sample };
        }
        if profile.samples.len().is_multiple_of(2) {
            add_context(&mut profile);
        }
        if !profile.samples.len().is_multiple_of(3) {
            add_spans(&mut profile);
        }
        profile.samples.retain(|sample| sample.size % 4 != 0);
        profile
    })
}

/// Makes a span or a sum of each sample's numbers. Ids repeat, lead in circles, and have no markers.
fn add_spans(profile: &mut Profile) {
    let schemas = [Span::schema(), SpanSum::schema()].map(|it| profile.timeline.schemas.intern(it));
    for sample in &mut profile.samples {
        let Sample { time, weight, count, size, thread, labels, .. } = *sample;
        let (kind, name) = (SpanKind::ALL[size as usize % 5], ["", MARKUP, "GET /"][count as usize % 3]);
        let [id, parent, own] =
            [size, count, weight].map(|it| SpanId([0, 1, 2, it, u64::MAX][it as usize % 5]));
        let inner = InnerSpans { kind, name: name.into(), count, total: time, queued: Nanos(weight % 2) };
        let inner = vec![inner; weight as usize % 3];
        let mut sum = SpanSum { total: time, longest: Nanos(size), untimed: count, ..SpanSum::empty(kind) };
        [0, weight, size].into_iter().for_each(|it| sum.histogram.add(Bucket::of(Nanos(it)), it % 3 * count));
        let (schema, values) = match sample.inexact {
            true => (schemas[1], SpanSum { inner, ..sum }.values()),
            false => (
                schemas[0],
                Span { kind, id, parent, queued: time, is_unfinished: size < weight, inner }.values(),
            ),
        };
        let (thread, name) = ((weight % 4 > 0).then_some(thread), name.into());
        profile.timeline.markers.push(Marker {
            schema,
            name,
            thread,
            start: time,
            duration: Nanos(size),
            labels,
            values,
        });
        sample.span = own;
    }
    // They come back in this order.
    profile.timeline.markers.sort_by_key(|marker| schemas.iter().position(|&it| it == marker.schema));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn a_page_gives_its_whole_profile_back(profile in any_profile()) {
        let again = read(page(&profile).as_bytes()).unwrap();
        prop_assert_eq!(spelled_out(&again), spelled_out(&profile));
        prop_assert_eq!((again.origin, again.events), (profile.origin, profile.events));
    }

    #[test]
    fn changed_bytes_give_an_error_or_a_sound_profile(
        profile in any_profile(),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 40),
    ) {
        let bytes = inflated(&page(&profile));
        for (at, byte) in changes {
            let mut changed = bytes.clone();
            *at.get_mut(&mut changed) = byte;
            if let Ok(again) = decode(&changed) {
                let (markers, readings) = (again.timeline.markers.len(), again.timeline.readings.len());
                prop_assert_eq!(spelled_out(&again).len(), 1 + again.samples.len() + markers + readings);
            }
            prop_assert!(decode(&bytes[..at.index(bytes.len())]).is_err());
        }
    }
}

/// The first release's page of `varied()`. It must keep opening, so it is never made again.
#[test]
fn a_page_of_version_1_keeps_opening() {
    let page = include_bytes!("../../../../tests/recordings/version-1.html");
    let (found, expected) = (read(&page[..]).unwrap(), varied());
    assert_eq!(spelled_out(&found)[1..], spelled_out(&expected)[1..]);
    assert_eq!(found.events, expected.events);
}

#[test]
fn a_page_that_cannot_be_read_says_why() {
    let profile = profile_of(&[("A.a;A.b", 3)]);
    let whole = page(&profile);
    let start = whole.find(stored::OPENING).unwrap() + stored::OPENING.len();
    let error = |text: &str| read(text.as_bytes()).unwrap_err().to_string();
    assert!(error("<html><body>").contains("holds no jprof profile"));
    assert!(error(&whole[..start + 50]).contains("damaged (the file ends early)"));
    assert!(error(&format!("{}AAAA{}", &whole[..start + 51], &whole[start + 55..])).contains("damaged"));
    assert!(error(&whole.replace("data-version=\"1\"", "data-version=\"4\"")).contains("version 4"));

    let side = Side { title: "run", profile: &profile, event: EventId(0) };
    let pair = Pair { layout: Layout::Change, sides: [side; 2] };
    let compared = written(|out| write_difference(&pair, &Difference::default(), &View::default(), out));
    assert!(error(&compared).contains("compares two profiles"));
}

#[test]
fn counts_that_the_bytes_do_not_hold_are_refused_before_any_allocation() {
    let error = |nodes: u64, samples: u64| {
        let header = format!(
            r#"{{"origin":{{}},"events":[],"threads":[],"functions":[],"frames":[],"nodes":{nodes},"samples":{samples},"compared":false,"page":0}}"#
        );
        let mut bytes = Vec::new();
        prost::encoding::encode_varint(header.len() as u64, &mut bytes);
        decode(&[&bytes, header.as_bytes()].concat()).unwrap_err().to_string()
    };
    assert!(error(0, u64::MAX).contains("ends early") && error(1000, 0).contains("ends early"));
    assert!(error(u64::MAX, 0).contains("more than 256 MiB"));
}

#[test]
fn a_span_takes_a_few_bytes_and_only_pages_with_spans_need_version_3() {
    const SPANS: u64 = 2000;
    let mut profile = profile_of(&[("A.a", 1)]);
    profile.samples = vec![profile.samples[0]; SPANS as usize];
    let (plain, schema) = (page(&profile), profile.timeline.schemas.intern(Span::schema()));
    for (sample, number) in profile.samples.iter_mut().zip(1..) {
        sample.span = SpanId((1 << 52) + number * 7);
        let inner = InnerSpans {
            kind: SpanKind::Query,
            name: "select".repeat(9),
            count: 3,
            total: Nanos(number),
            queued: Nanos(0),
        };
        let span = Span {
            kind: SpanKind::Request,
            id: sample.span,
            parent: SpanId::NONE,
            queued: Nanos(0),
            is_unfinished: false,
            inner: vec![inner],
        };
        let (name, start, duration) = ("GET /cart".into(), Nanos(number << 20), Nanos(number * 997));
        profile.timeline.markers.push(Marker {
            schema,
            name,
            start,
            duration,
            values: span.values(),
            ..Marker::default()
        });
    }
    let with_spans = page(&profile);
    assert!(plain.contains("data-version=\"1\"") && with_spans.contains("data-version=\"3\""));
    assert!(inflated(&with_spans).len() - inflated(&plain).len() < 24 * SPANS as usize);
}

#[test]
fn a_page_is_recognised_and_read_after_an_editor_saved_it() {
    let saved = format!("\u{feff}{}", page(&profile_of(&[("A.a;A.b", 3)])).replace('\n', "\r\n"));
    assert!(is_page(&saved.as_bytes()[..256]) && !is_page(b"<!doctype html><html>"));
    assert_eq!(collapsed(&read(saved.as_bytes()).unwrap()), "A.a;A.b 3\n");
}

#[test]
fn what_a_selection_left_out_is_not_in_the_file() {
    let mut profile = profile_of(&[("A.a;A.kept", 3), ("A.a;A.secret", 4)]);
    add_context(&mut profile);
    profile.timeline.markers.clear();
    select(&mut profile, &Selection { exclude: vec!["*secret".into()], ..Selection::default() });
    let stored = String::from_utf8_lossy(&inflated(&page(&profile))).into_owned();
    assert!(stored.contains("kept") && !stored.contains("secret"));
    assert!(stored.contains("/cart") && !stored.contains("/orders") && !stored.contains("A pause."));
}

#[test]
fn a_title_stays_text() {
    let mut view = View::default();
    view.graph.title = Some(MARKUP.into());
    let page = written(|out| write(&Selected::whole(&profile_of(&[("A.a", 1)])), &view, out));
    assert!(page.contains("<title>&lt;/script>&lt;img") && !page.contains("<img"));
}

#[test]
fn the_script_holds_every_module_and_nothing_that_would_end_it() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/page")).unwrap();
    let scripts = folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "js");
    for path in scripts {
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(document::MODULES.contains(&text.as_str()), "{} is not listed", path.display());
        assert!(!text.contains("</script") && !text.contains("<!--"), "{}", path.display());
        assert!(text.lines().all(|line| !line.starts_with("import ") || line.ends_with(".js';")));
    }
}
