//! File names with `%p`, `%t`, `%n`, `%n{MAX}` and `%{NAME}` in them.

use std::num::NonZeroU64;
use std::path::PathBuf;

use super::{Cause, OutputError};
use crate::model::Nanos;
use crate::options::Format;

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Time,
    /// The window's number, which begins again at this limit if there is one.
    Sequence(Option<NonZeroU64>),
}

/// What differs from one window's names to the next's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NameFields {
    /// The window's start, since the Unix epoch.
    pub(super) start: Nanos,
    pub(super) sequence: u64,
    /// How many names were found taken, where the pattern has no `%n` to count up.
    pub(super) retry: u64,
    /// How many names other processes have taken. From 1, the name has the pid in it.
    pub(super) alias: u32,
}

/// A file name, split before its extension so that a number or an event can be put there.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pattern {
    stem: Vec<Piece>,
    extension: String,
    pid: u32,
}

/// The name with each `%{NAME}` replaced by that environment variable, whose value holds no patterns.
pub fn expand_variables(name: &str) -> Result<String, OutputError> {
    expand(name, |variable| std::env::var(variable).ok())
}

fn expand(name: &str, value_of: impl Fn(&str) -> Option<String>) -> Result<String, OutputError> {
    let (mut expanded, mut rest) = (String::new(), name);
    while let Some((before, after)) = rest.split_once('%') {
        expanded += before;
        let Some(braced) = after.strip_prefix('{') else {
            rest = after.strip_prefix('%').unwrap_or(after);
            expanded += if rest.len() < after.len() { "%%" } else { "%" };
            continue;
        };
        let (variable, after) = (braced.split_once('}')).ok_or_else(|| {
            OutputError::mistyped(name, "%{ has no }; write %{NAME}, or %% for a percent sign")
        })?;
        let value = value_of(variable).filter(|value| !value.is_empty()).ok_or_else(|| {
            let reason = format!("the environment variable {variable} is unset, empty or not UTF-8; set it");
            OutputError::new(Cause::Refused, name, &reason)
        })?;
        expanded += &value.replace('%', "%%");
        rest = after;
    }
    expanded += rest;
    Ok(if expanded == "-" && name != "-" { "./-".to_owned() } else { expanded })
}

impl Pattern {
    /// Reads a pattern. `%%` is a percent sign, and so is a `%` before any other character.
    pub(super) fn parse(text: &str, pid: u32) -> Result<Pattern, OutputError> {
        let other_extension = || {
            let (stem, extension) = text.rsplit_once('.')?;
            (!stem.is_empty() && !stem.ends_with('/') && !extension.contains(['/', '%']))
                .then_some(stem.len())
        };
        let split = Format::of_file(text).map(|(_, length)| text.len() - length).or_else(other_extension);
        let (stem, extension) = split.and_then(|split| text.split_at_checked(split)).unwrap_or((text, ""));
        let mut pieces = Vec::new();
        let mut characters = stem.chars().peekable();
        while let Some(character) = characters.next() {
            let code =
                if character == '%' { characters.next_if(|&next| "ptn%".contains(next)) } else { None };
            pieces.push(match code {
                Some('p') => Piece::Text(pid.to_string()),
                Some('t') => Piece::Time,
                Some('n') if characters.next_if_eq(&'{').is_some() => {
                    let digits: String =
                        std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).collect();
                    let limit = digits.parse().ok().filter(|_| characters.next() == Some('}'));
                    let bad = || {
                        OutputError::mistyped(text, "%n{ needs a whole number and a }; write it like %n{10}")
                    };
                    Piece::Sequence(NonZeroU64::new(limit.ok_or_else(bad)?))
                }
                Some('n') => Piece::Sequence(None),
                _ => Piece::Text(character.into()),
            });
        }
        Ok(Pattern { stem: pieces, extension: extension.to_owned(), pid })
    }

    /// Makes the name differ between windows, if it does not already.
    pub(super) fn number_windows(&mut self) {
        if !self.stem.contains(&Piece::Time) && !self.is_numbered() {
            self.stem.extend([Piece::Text("-".into()), Piece::Sequence(None)]);
        }
    }

    pub(super) fn is_numbered(&self) -> bool {
        self.stem.iter().any(|piece| matches!(piece, Piece::Sequence(_)))
    }

    /// Whether its numbers come round again.
    pub(super) fn wraps(&self) -> bool {
        self.stem.iter().any(|piece| matches!(piece, Piece::Sequence(Some(_))))
    }

    /// The name for a window, and for one of several events if that is given.
    pub(super) fn path(&self, fields: NameFields, event: Option<&str>) -> PathBuf {
        let mut name = String::new();
        for piece in &self.stem {
            match piece {
                Piece::Text(text) => name += text,
                Piece::Time => name += &local_time(fields.start),
                Piece::Sequence(limit) => {
                    name += &limit.map_or(fields.sequence, |it| fields.sequence % it).to_string()
                }
            }
        }
        if fields.retry > 0 && !self.is_numbered() {
            name += &format!("_{}", fields.retry);
        }
        match fields.alias {
            0 => {}
            1 => name += &format!("-{}", self.pid),
            // JVMs in containers have the same pid.
            alias => name += &format!("-{}-{alias}", self.pid),
        }
        if let Some(event) = event {
            // The name comes from the target or from an input file, and must not choose the directory.
            let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            name.push('.');
            name.extend(event.chars().take(64).map(safe));
        }
        (name + &self.extension).into()
    }
}

fn local_time(instant: Nanos) -> String {
    let instant = jiff::Timestamp::from_nanosecond(instant.0.into()).unwrap_or_default();
    instant.to_zoned(jiff::tz::TimeZone::system()).strftime("%Y%m%d-%H%M%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_s_value_stays_text_and_an_unset_one_is_named() {
        let value_of = |name: &str| Some(name.strip_prefix("IS")?.to_owned());
        let path = |text| {
            Pattern::parse(&expand(text, value_of)?, 42).map(|it| it.path(NameFields::default(), None))
        };
        assert_eq!(path("%{IS/tmp}/%{IS%p%n{%{}-%p.jfr"), Ok("/tmp/%p%n{%{-42.jfr".into()));
        assert_eq!(path("%%{POD}%%%{ISa}.jfr"), Ok("%{POD}%a.jfr".into()));
        assert_eq!(path("%{IS-}"), Ok("./-".into()));
        for (text, cause) in
            [("%{POD}.jfr", "variable POD is unset"), ("%{IS}/a.jfr", "empty"), ("%{POD", "no }")]
        {
            assert!(path(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn numbers_and_events_go_before_the_whole_extension() {
        let fields = NameFields { sequence: 3, ..NameFields::default() };
        for (text, expected) in [
            ("a/%p.%n.pb.gz", "a/42.3.sched_x.pb.gz"),
            ("é.speedscope.json", "é-3.sched_x.speedscope.json"),
            ("100%%-%x.out", "100%-%x-3.sched_x.out"),
            ("a.d/.hidden", "a.d/.hidden-3.sched_x"),
            ("out.%n", "out.3.sched_x"),
            ("a%n{2}-%n{0}-%%n{2}.jfr", "a1-3-%n{2}.sched_x.jfr"),
        ] {
            let mut pattern = Pattern::parse(text, 42).unwrap();
            pattern.number_windows();
            assert_eq!(pattern.path(fields, Some("sched/x")), PathBuf::from(expected));
        }
    }
}
