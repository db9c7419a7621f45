//! The options that shape a JFR file.

use std::time::Duration;

use super::{Destination, Format, Moment, OptionError, Options, Setting, parse_duration, parse_size};

/// Each chunk repeats the types and the stacks that it uses, so a smaller one would hold little else.
const MIN_CHUNK_SIZE: u64 = 64 << 10;
const MIN_CHUNK_TIME: Duration = Duration::from_secs(1);

/// How a JFR file is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JfrOptions {
    /// Whether the file is there from the start, and only grows.
    pub is_in_place: bool,
    /// Whether the file already has what was recorded before a `resume`, and gets only what follows.
    pub is_continued: bool,
    /// About how many bytes a chunk takes.
    pub chunk_size: Option<u64>,
    /// About how much time a chunk covers.
    pub chunk_time: Option<Duration>,
    /// What the JVM's own Flight Recorder adds to the file.
    pub sync: Option<JvmEvents>,
}

/// What `jfrsync` has the JVM record.
#[derive(Clone, Debug, PartialEq)]
pub enum JvmEvents {
    /// One of the JDK's configurations by its name, or the path of a `.jfc` file.
    Configuration(String),
    /// Only these.
    Listed(Vec<ListedEvent>),
}

/// `jdk.SocketRead` or `jdk.SocketRead#threshold=1ms`.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedEvent {
    /// The type's name.
    pub name: String,
    /// The name and the value of one of its settings.
    pub setting: Option<(String, String)>,
}

impl JvmEvents {
    fn parse(text: &str) -> Result<JvmEvents, OptionError> {
        if text.contains('\0') {
            return Err(OptionError("the value of 'jfrsync' has a NUL character; remove it".into()));
        }
        let Some(list) = text.strip_prefix('+') else { return Ok(JvmEvents::Configuration(text.into())) };
        let events: Option<Vec<_>> =
            list.split('+').filter(|item| !item.is_empty()).map(ListedEvent::parse).collect();
        events.filter(|events| !events.is_empty()).map(JvmEvents::Listed).ok_or_else(|| {
            OptionError(format!(
                "bad list of events '{text}'; write it like +jdk.GarbageCollection+jdk.SocketRead#threshold=1ms"
            ))
        })
    }
}

impl ListedEvent {
    fn parse(text: &str) -> Option<ListedEvent> {
        let (name, setting) = match text.split_once('#') {
            Some((name, setting)) => (name, Some(setting.split_once('=').filter(|it| !it.0.is_empty())?)),
            None => (text, None),
        };
        let setting = setting.map(|(key, value)| (key.to_owned(), value.to_owned()));
        (!name.is_empty()).then(|| ListedEvent { name: name.to_owned(), setting })
    }
}

impl JfrOptions {
    /// The settings that are kept here.
    pub const KEYS: [&str; 4] = ["inplace", "chunksize", "chunktime", "jfrsync"];

    /// Takes a setting, and says whether it was one of these.
    pub(super) fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        match setting.key.as_str() {
            "inplace" => self.is_in_place = setting.switch()?,
            "chunksize" => self.chunk_size = Some(parse_size(setting.text()?)?.max(MIN_CHUNK_SIZE)),
            "chunktime" => self.chunk_time = Some(parse_duration(setting.text()?)?.max(MIN_CHUNK_TIME)),
            "jfrsync" if setting.value.is_none() => self.sync = Some(JvmEvents::parse("default")?),
            "jfrsync" => self.sync = Some(JvmEvents::parse(setting.text()?)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Destination {
    /// Whether any output is JFR, or has a name whose format only the environment will tell.
    pub fn may_have_jfr(&self) -> bool {
        let is_jfr = |name: &String| match Format::of_file(name) {
            Some((format, _)) if self.files.len() > 1 && format != Format::Text => format == Format::Jfr,
            by_name => {
                self.format.or(by_name.map(|it| it.0)).map_or(name.contains("%{"), |it| it == Format::Jfr)
            }
        };
        self.files.iter().any(is_jfr) || self.files.is_empty() && self.format == Some(Format::Jfr)
    }
}

impl Options {
    /// Refuses the options for JFR files that a recording could not honour. It needs the recording's outputs, which
    /// a launcher keeps to itself, so it is for whoever has them. A background recording may get them at its `stop`.
    pub fn check_jfr(&self, is_background: bool) -> Result<(), OptionError> {
        let (Options { destination, sampling, view, .. }, jfr) = (self, &self.destination.jfr);
        let is_undecided = is_background && destination.files.is_empty() && destination.format.is_none();
        let given = [
            jfr.is_in_place,
            jfr.chunk_size.is_some(),
            jfr.chunk_time.is_some(),
            jfr.sync.is_some() && !is_undecided,
        ];
        let first =
            JfrOptions::KEYS.into_iter().zip(given).find_map(|(key, is_given)| is_given.then_some(key));
        if let Some(key) = first.filter(|_| !destination.may_have_jfr()) {
            return Err(OptionError(format!(
                "option '{key}' is only for JFR, and no output is JFR; add -f FILE.jfr, or file=FILE.jfr"
            )));
        }
        let refuse = |first: &str, second: &str, reason: &str| {
            Err(OptionError(format!(
                "option '{first}' cannot be given with {second}: {reason}; remove one of them"
            )))
        };
        let selection = &view.selection;
        let counts_from_end =
            [selection.from, selection.to].iter().any(|it| matches!(it, Some(Moment::BeforeEnd(_))));
        if sampling.rolling.is_some() && jfr.sync.is_some() {
            refuse("jfrsync", "last or when", "the JVM's chunks cannot be cut to the recent past")
        } else if !jfr.is_in_place {
            Ok(())
        } else if sampling.rolling.is_some() {
            refuse("inplace", "last or when", "a file that only grows cannot forget")
        } else if counts_from_end || selection.goes_by_spans() {
            let other = if counts_from_end { "a time before the end" } else { "a selection of spans" };
            refuse("inplace", other, "only the end of the recording tells which samples that keeps")
        } else if destination.files.iter().all(|file| file == "-") {
            Err(OptionError("option 'inplace' is not for standard output; add -f FILE.jfr".into()))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn options(text: &str) -> Result<Options, String> {
        let options = Options::from_settings(&Setting::split(text)).map_err(|error| error.0)?;
        options.check_jfr(true).map(|()| options).map_err(|error| error.0)
    }

    #[test]
    fn a_bare_time_is_seconds_and_tiny_limits_are_raised() {
        let jfr = options("chunktime=300,chunksize=2m,file=a.jfr").unwrap().destination.jfr;
        assert_eq!((jfr.chunk_time, jfr.chunk_size), (Some(Duration::from_secs(300)), Some(2 << 20)));
        let jfr = options("chunktime=1ms,chunksize=1,jfr,file=a").unwrap().destination.jfr;
        assert_eq!((jfr.chunk_time, jfr.chunk_size), (Some(MIN_CHUNK_TIME), Some(MIN_CHUNK_SIZE)));
    }

    #[test]
    fn jfrsync_takes_a_configuration_or_a_list() {
        let sync = |text| options(text).unwrap().destination.jfr.sync.unwrap();
        assert_eq!(sync("jfrsync"), JvmEvents::Configuration("default".into()));
        assert_eq!(sync("jfrsync=/a+b/c.jfc"), JvmEvents::Configuration("/a+b/c.jfc".into()));
        let with = ListedEvent { name: "b.B".into(), setting: Some(("period".into(), "1 s".into())) };
        let listed = vec![ListedEvent { name: "a.A".into(), setting: None }, with];
        assert_eq!(sync("jfrsync=+a.A+b.B#period=1 s"), JvmEvents::Listed(listed));
    }

    #[test]
    fn what_cannot_work_is_refused_by_name() {
        for (text, refusal) in [
            ("chunksize=1m", "'chunksize' is only for JFR"),
            ("chunktime=5,file=a.html", "'chunktime' is only for JFR"),
            ("inplace,collapsed,file=a.jfr", "'inplace' is only for JFR"),
            ("jfrsync,file=a.html", "'jfrsync' is only for JFR"),
            ("jfrsync,last=10,file=a.jfr", "'jfrsync' cannot be given with last"),
            ("inplace,last=10,file=a.jfr", "'inplace' cannot be given with last"),
            ("inplace,from=-5s,file=a.jfr", "'inplace' cannot be given with a time before the end"),
            ("jfrsync=+", "bad list of events"),
            ("jfrsync=+a#b", "bad list of events"),
        ] {
            assert!(options(text).unwrap_err().contains(refusal), "{text}: {:?}", options(text).err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_list_is_refused_or_has_only_named_events(text in "\\+[a.+#= é]{0,12}") {
            if let Ok(JvmEvents::Listed(events)) = JvmEvents::parse(&text) {
                prop_assert!(events.iter().all(|it| !it.name.is_empty() && !it.name.contains(['+', '#'])));
            }
        }
    }
}
