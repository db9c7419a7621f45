//! The settings with which a stopped recording goes on.

use super::{Format, JfrOptions, Log, Options, Setting, View};

fn is_action(setting: &Setting) -> bool {
    matches!(setting.key.as_str(), "start" | "resume")
}

fn is_destination(setting: &Setting) -> bool {
    matches!(setting.key.as_str(), "file" | "format") || setting.key.parse::<Format>().is_ok()
}

/// Whether it says what to record, and not for how long, where that goes or how it is shown.
fn is_for_recording(setting: &Setting) -> bool {
    !(is_action(setting)
        || is_destination(setting)
        || matches!(setting.key.as_str(), "timeout" | "perfmap" | "overwrite")
        || View::default().apply(setting) == Ok(true)
        || Log::default().apply(setting) == Ok(true)
        || JfrOptions::default().apply(setting) == Ok(true))
}

/// What `resume` is to record with, given the stopped recording's settings.
///
/// Those count only if the given ones have neither `start` nor any that says what to record. The result has `start`.
pub fn resumed_settings(stopped: &[Setting], given: &[Setting]) -> Vec<Setting> {
    let inherits = !given.iter().any(|it| it.key == "start" || is_for_recording(it));
    let has_files = given.iter().any(|it| it.key == "file");
    let is_replaced = |old: &Setting| {
        let is_for_files = is_destination(old) || JfrOptions::default().apply(old) == Ok(true);
        has_files && is_for_files || given.iter().any(|new| new.key == old.key)
    };
    let inherited = stopped.iter().filter(|old| inherits && !is_replaced(old));
    let all = inherited.chain(given).filter(|it| !is_action(it)).cloned();
    ["start", "resume"].map(Setting::flag).into_iter().chain(all).collect()
}

impl Options {
    /// Whether its only files are JFR files that grow in place, and that a recording with these options has written.
    ///
    /// A file of `jfrsync` is continued too, since nothing else has the JVM's events.
    pub fn continues_files_of(&self, stopped: &Options) -> bool {
        let jfr_files = |Options { destination, .. }: &Options| {
            let is_jfr = |name: &&String| {
                let by_name = Format::of_file(name).map(|(format, _)| format);
                let settled = by_name.filter(|_| destination.files.len() > 1);
                !destination.looping && settled.or(destination.format).or(by_name) == Some(Format::Jfr)
            };
            destination.files.iter().filter(is_jfr).cloned().collect::<Vec<_>>()
        };
        let (now, before) = (jfr_files(self), jfr_files(stopped));
        (self.destination.jfr.is_in_place || stopped.destination.jfr.sync.is_some())
            && self.sampling.rolling.is_none()
            && !now.is_empty()
            && self.destination.files.iter().all(|name| now.contains(name) && before.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_recording_s_settings_hold_until_others_say_what_to_record() {
        let stopped = Setting::split("start,event=wall,timeout=5,threads,jfr,inplace,file=a");
        for (given, expected) in [
            ("resume", "event=wall,timeout=5,threads,jfr,inplace,file=a"),
            ("resume,timeout=9,file=b.html", "event=wall,threads,timeout=9,file=b.html"),
            ("resume,interval=1ms", "interval=1ms"),
            ("start,resume,file=b.html", "file=b.html"),
        ] {
            let expected = Setting::split(&format!("start,resume,{expected}"));
            assert_eq!(resumed_settings(&stopped, &Setting::split(given)), expected);
        }
    }

    #[test]
    fn only_the_same_jfr_file_in_place_is_continued() {
        let options = |text| Options::from_settings(&Setting::split(text)).unwrap();
        let continues = |text| options(text).continues_files_of(&options("file=a.jfr,file=b.html"));
        assert!(continues("inplace,file=a.jfr"));
        for other in [
            "file=a.jfr",
            "inplace",
            "inplace,file=c.jfr",
            "inplace,file=b.html",
            "inplace,file=a.jfr,loop=1",
        ] {
            assert!(!continues(other), "{other}");
        }
    }
}
