//! The options that say when, and on which threads, samples are taken.

use super::{EventRequest, OptionError, Setting};
use crate::model::EventKind;

/// Which samples are taken at all. [`super::Selection`] chooses among those that were.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gates {
    /// Which threads `wall` samples; `None` for all.
    pub threads: Option<ThreadFilter>,
    /// The native function whose call opens a window.
    pub begin: Option<String>,
    /// The native function whose call closes it.
    pub end: Option<String>,
    /// Whether the samples outside the windows are kept too.
    pub keeps_all: bool,
}

/// Patterns for the names of threads. With none, only the threads that the application adds are sampled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadFilter {
    /// If there are any, a name must match one.
    pub include: Vec<String>,
    /// A name must match none.
    pub exclude: Vec<String>,
}

impl Gates {
    /// Takes a setting, and says whether it was one of these.
    pub(super) fn apply(&mut self, setting: &Setting) -> Result<bool, OptionError> {
        let text = || setting.text().map(str::to_owned);
        match setting.key.as_str() {
            "filter" => setting.switch().map(|_| _ = self.threads.get_or_insert_default())?,
            "ithread" => self.threads.get_or_insert_default().include.push(text()?),
            "xthread" => self.threads.get_or_insert_default().exclude.push(text()?),
            "begin" => self.begin = Some(text()?),
            "end" => self.end = Some(text()?),
            "nostop" => self.keeps_all = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Refuses what would have no effect in a recording of these events.
    pub(super) fn check(&self, events: &[EventRequest]) -> Result<(), OptionError> {
        let has_wall = events.iter().any(|request| request.event.kind == EventKind::Wall);
        if self.threads.is_some() && !has_wall {
            return Err(OptionError(
                "--ithread, --xthread and --filter choose the threads of wall, which is not recorded; add -e wall, \
                 or select another event's threads with --thread"
                    .into(),
            ));
        }
        if self.keeps_all && !self.has_windows() {
            return Err(OptionError(
                "--nostop keeps the samples outside the windows of --begin and --end; add one of those"
                    .into(),
            ));
        }
        Ok(())
    }

    /// Whether calls of a function open or close windows.
    pub fn has_windows(&self) -> bool {
        self.begin.is_some() || self.end.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Options;

    fn gates(text: &str) -> Result<Gates, String> {
        Options::from_settings(&Setting::split(text)).map(|it| it.sampling.gates).map_err(|error| error.0)
    }

    #[test]
    fn patterns_add_up_and_each_turns_the_filter_on() {
        let filter = gates("event=wall,ithread=a*,xthread=ab,ithread=c").unwrap().threads.unwrap();
        assert_eq!(
            filter,
            ThreadFilter { include: vec!["a*".into(), "c".into()], exclude: vec!["ab".into()] }
        );
        assert_eq!(gates("event=cpu,wall=1s,filter").unwrap().threads, Some(ThreadFilter::default()));
        assert_eq!(gates("event=wall"), Ok(Gates::default()));
    }

    #[test]
    fn an_option_that_would_do_nothing_is_refused() {
        for (text, complaint) in [
            ("event=cpu,ithread=a", "add -e wall"),
            ("event=wall,filter=7", "takes no value"),
            ("event=wall,xthread=", "needs a value"),
            ("begin", "needs a value"),
            ("nostop", "add one of those"),
        ] {
            assert!(gates(text).unwrap_err().contains(complaint), "{text}");
        }
        assert!(gates("end=A::b,nostop").is_ok_and(|it| it.keeps_all && it.end.as_deref() == Some("A::b")));
    }
}
