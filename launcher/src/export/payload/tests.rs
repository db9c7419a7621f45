//! Requests against the servers' limits. They are decoded here, with field numbers from the protocols.

use std::collections::HashSet;
use std::io::Read;

use jprof_profile::model::{Event, EventKind, FrameKind, Id, LabelSet, Thread, ThreadId, blame};
use prost::encoding::{WireType, decode_key, decode_varint};

use super::*;

const PROTOCOLS: [Protocol; 2] = [Protocol::Pyroscope, Protocol::Otlp];

/// The contents of a message's fields with this tag, a varint's with its own bytes.
fn fields(mut message: &[u8], wanted: u32) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (tag, wire_type) = decode_key(&mut message).unwrap();
        let length = match wire_type {
            WireType::Varint => message.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1,
            WireType::SixtyFourBit => 8,
            _ => decode_varint(&mut message).unwrap() as usize,
        };
        found.extend(Some(message.split_off(..length).unwrap()).filter(|_| tag == wanted));
    }
    found
}

fn numbers(message: &[u8], tag: u32) -> Vec<usize> {
    let bytes = fields(message, tag).concat();
    let mut rest = &bytes[..];
    std::iter::from_fn(|| decode_varint(&mut rest).ok().map(|number| number as usize)).collect()
}

/// What a server finds in a request.
struct Received {
    bytes: usize,
    millisecond: u64,
    sample_type: String,
    strings: Vec<String>,
    /// Each sample's weight, and its functions' names as positions in `strings`, from the leaf.
    samples: Vec<(usize, Vec<usize>)>,
}

fn receive(protocol: Protocol, request: &Request) -> Received {
    let packed = match protocol {
        Protocol::Pyroscope => fields(fields(fields(&request.body, 1)[0], 2)[0], 1)[0],
        Protocol::Otlp => &request.body,
    };
    let mut message = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut message).unwrap();
    let first = |message, tag| numbers(message, tag).first().copied().unwrap_or(0);
    let (profile, strings, time, samples): (_, _, _, Vec<_>) = if protocol == Protocol::Pyroscope {
        let (locations, functions) = (fields(&message, 4), fields(&message, 5));
        let name = |location| first(functions[first(fields(location, 4)[0], 1) - 1], 2);
        let names: Vec<_> = locations.into_iter().map(name).collect();
        let sample = |it| (first(it, 2), numbers(it, 1).into_iter().map(|id| names[id - 1]).collect());
        let samples = fields(&message, 2).into_iter().map(sample).collect();
        (&message[..], fields(&message, 6), first(&message, 9) as u64, samples)
    } else {
        let [profile] = fields(fields(fields(&message, 1)[0], 2)[0], 2)[..] else {
            panic!("not one profile")
        };
        let [locations, functions, strings, stacks] =
            [2, 3, 5, 7].map(|tag| fields(fields(&message, 2)[0], tag));
        let name =
            |location| fields(location, 3).first().map_or(0, |line| first(functions[first(line, 1)], 1));
        let names: Vec<_> = locations.into_iter().map(name).collect();
        let sample =
            |it| (first(it, 4), numbers(stacks[first(it, 1)], 1).into_iter().map(|at| names[at]).collect());
        let time = u64::from_le_bytes(fields(profile, 3)[0].try_into().unwrap());
        (profile, strings, time, fields(profile, 2).into_iter().map(sample).collect())
    };
    let strings: Vec<String> = strings.into_iter().map(|text| str::from_utf8(text).unwrap().into()).collect();
    let sample_type = strings[first(fields(profile, 1)[0], 1)].clone();
    Received { bytes: message.len(), millisecond: time / MILLISECOND, sample_type, strings, samples }
}

/// A `cpu` profile with a sample of weight 3 for each thread and stack, whose frames are numbers from the root.
fn window(samples: impl IntoIterator<Item = (usize, Vec<usize>)>) -> Profile {
    let mut window = Profile { events: vec![Event::of_kind(EventKind::Cpu)], ..Profile::default() };
    let frames: Vec<_> =
        (0..2000).map(|it| window.named_frame(&format!("f{it}"), FrameKind::Native)).collect();
    window.threads = (0..2000).map(|it| Thread { name: format!("t{it}"), ..Thread::default() }).collect();
    for (thread, stack) in samples {
        let (thread, stack) =
            (ThreadId::from_index(thread), window.stacks.intern(stack.iter().map(|&it| frames[it])));
        window.samples.push(Sample { thread, stack, weight: 3, count: 1, ..Sample::default() });
    }
    window
}

fn pack(packer: &mut Packer, profile: &Profile) -> Vec<Request> {
    let slice = Slice {
        profile,
        samples: profile.samples.iter().collect(),
        start: Nanos(1 << 60),
        duration: Nanos(1),
    };
    packer.pack(&slice, &View::default(), &Labels::new())
}

/// Checks that the parts are within the limits, have times of their own, and hold all of the weight.
fn send(protocol: Protocol, window: &Profile) -> Vec<Received> {
    let parts: Vec<_> =
        pack(&mut Packer::new(protocol), window).iter().map(|it| receive(protocol, it)).collect();
    for part in &parts {
        // As pprof, a frame takes a byte or two in every sample that has it.
        let frames: usize = part.samples.iter().map(|(_, stack)| stack.len()).sum();
        assert!(part.samples.len() <= 16_000 && part.bytes < 2 << 20 && 2 * frames < 2 << 20, "{protocol:?}");
    }
    let weight: usize = parts.iter().flat_map(|part| &part.samples).map(|(weight, _)| weight).sum();
    assert_eq!(weight, 3 * window.samples.len());
    parts
}

#[test]
fn a_window_with_too_many_stacks_is_split_and_loses_none() {
    let window = window((0..20_000).map(|number| (0, vec![number / 150, number % 150])));
    for protocol in PROTOCOLS {
        let parts = send(protocol, &window);
        assert_eq!(parts.iter().map(|part| part.samples.len()).collect::<Vec<_>>(), [10_000; 2]);
        assert_eq!(parts[1].millisecond, parts[0].millisecond + 1);
    }
}

#[test]
fn the_labels_that_name_holders_and_waiters_are_not_pushed() {
    let mut window = window((0..100).map(|_| (0, vec![1, 2])));
    let keys = [blame::HOLDER, blame::HOLDER_THREAD, blame::WAITER, blame::WAITED_FOR, blame::DEADLOCK];
    for (number, sample) in window.samples.iter_mut().enumerate() {
        let value = format!("blamed {number}");
        let labels = keys.map(|key| (key, value.as_str())).into_iter().chain([("endpoint", "/cart")]);
        sample.labels = window.label_sets.intern(LabelSet::new(labels));
    }
    for protocol in PROTOCOLS {
        let [part] = &send(protocol, &window)[..] else { panic!("not one request") };
        assert_eq!(part.samples.len(), 1);
        assert!(!part.strings.iter().any(|text| text.starts_with("jprof.") || text.starts_with("blamed")));
        assert!(part.strings.contains(&"endpoint".to_owned()));
    }
}

#[test]
fn otlp_is_split_by_its_size_as_pprof_where_threads_share_no_stack() {
    let window = window((0..1200).map(|thread| (thread, (0..900).collect())));
    assert!(send(Protocol::Otlp, &window).len() > 1);
}

#[test]
fn a_stack_that_is_too_deep_keeps_its_leaf_and_its_root() {
    for (protocol, depth) in PROTOCOLS.into_iter().flat_map(|it| [1000, 1001, 2000].map(|depth| (it, depth)))
    {
        let window = window([(0, (0..depth).collect())]);
        let Received { samples, strings, .. } = &send(protocol, &window)[0];
        let names: Vec<&str> = samples[0].1.iter().map(|&name| strings[name].as_str()).collect();
        assert_eq!((names.len(), names[0], names[999]), (1000, &*format!("f{}", depth - 1), "f0"));
        assert_eq!(names.contains(&"[frames omitted]"), depth > 1000);
        assert_eq!(pack(&mut Packer::new(protocol), &window)[0].has_cut_stack, depth > 1000);
    }
}

#[test]
fn each_event_has_a_request_and_a_type_that_can_name_a_series() {
    let mut window = window([(0, vec![0]), (0, vec![1]), (0, vec![2])]);
    window.threads[0].name = "é".repeat(2000);
    let counter = |name: &str| Event { name: name.into(), ..Event::of_kind(EventKind::PerfEvent) };
    window.events = ["cache-misses", "sched:sched_switch", "9p:req"].map(counter).to_vec();
    window.samples.iter_mut().zip(0..).for_each(|(sample, event)| sample.event = EventId(event));
    for protocol in PROTOCOLS {
        let parts = send(protocol, &window);
        let types: Vec<_> = parts.iter().map(|part| &part.sample_type).collect();
        assert_eq!(types, ["cache_misses", "sched_sched_switch", "_9p_req"]);
        assert!(parts[0].bytes < 2500, "the thread's name is cut");
    }
}

#[test]
fn two_jvms_that_began_in_one_millisecond_are_not_taken_for_replicas() {
    let window = window([(0, vec![0])]);
    for protocol in PROTOCOLS {
        let mut packer = Packer::new(protocol);
        let times = [(); 3].map(|()| receive(protocol, &pack(&mut packer, &window)[0]).millisecond);
        assert_eq!(HashSet::from(times).len(), 3);
    }
}
