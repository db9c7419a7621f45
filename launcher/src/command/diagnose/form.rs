//! Tells which of its three forms `jprof diagnose` was given.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::bail;
use jprof_profile::options::Format;

use crate::exit::usage;
use crate::target::Process;

/// What is to be diagnosed.
#[derive(Debug, PartialEq)]
pub enum Form<'a> {
    /// A pid, or a JVM's name.
    Target(&'a str),
    /// Recordings.
    Files(&'a [PathBuf]),
    /// A command to run.
    Command(&'a [OsString]),
}

impl Form<'_> {
    /// Goes by the words before `--`, and those after it.
    pub fn of<'a>(words: &'a [PathBuf], command: &'a [OsString]) -> anyhow::Result<Form<'a>> {
        if words.is_empty() == command.is_empty() {
            return Err(usage("diagnose takes one thing; give a TARGET, or FILE..., or -- COMMAND..."));
        }
        let is_pid = |word: &str| word.parse().is_ok_and(|pid| Process::open(pid).is_ok());
        match (words, words.iter().find(|word| !is_file(word))) {
            ([], _) => Ok(Form::Command(command)),
            ([word], None) if word.to_str().is_some_and(is_pid) => Err(usage(format!(
                "{0} is both a file and a process; write ./{0} for the file, or name the JVM by its main class",
                word.display()
            ))),
            (_, None) => Ok(Form::Files(words)),
            (_, Some(word)) if word.is_dir() && word.to_string_lossy().contains('/') => {
                bail!("{} is a directory; give the recordings in it", word.display())
            }
            (_, Some(word)) if names_file(word) => bail!("there is no file {}", word.display()),
            ([word], _) => Ok(Form::Target(word.to_str().unwrap_or_default())),
            (_, Some(word)) => Err(usage(format!(
                "'{}' is not a recording, and diagnose takes either one JVM or only files; for a command, put -- before it",
                word.display()
            ))),
        }
    }
}

/// A jar is no recording, and is the name of the JVM that runs it.
fn is_jar(word: &Path) -> bool {
    word.extension().is_some_and(|it| it.eq_ignore_ascii_case("jar") || it.eq_ignore_ascii_case("war"))
}

fn is_file(word: &Path) -> bool {
    word == "-" || !is_jar(word) && word.metadata().is_ok_and(|it| !it.is_dir())
}

/// Whether a word can only have been meant as a recording's name. A main class has capitals where an extension has none.
fn names_file(word: &Path) -> bool {
    let has_extension = |text: &str| Format::extensions().any(|extension| text.ends_with(extension));
    !is_jar(word) && word.to_str().is_none_or(|text| text.starts_with(['/', '.']) || has_extension(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_wins_over_a_name_but_a_jar_or_a_directory_does_not() {
        let directory = tempfile::tempdir().unwrap();
        let [file, jar] = ["Main", "app.jar"].map(|name| [directory.path().join(name)]);
        [&file, &jar].iter().for_each(|[path]| std::fs::write(path, "").unwrap());
        assert_eq!(Form::of(&file, &[]).unwrap(), Form::Files(&file));
        assert_eq!(Form::of(&jar, &[]).unwrap(), Form::Target(jar[0].to_str().unwrap()));
        for name in ["src", "com.example.Main", "4121"] {
            assert_eq!(Form::of(&[name.into()], &[]).unwrap(), Form::Target(name));
        }
    }
}
