//! Reads the manifests: which programs to run, and the right answer for each.

use std::fs;
use std::time::Duration;

use jprof_profile::analysis::diagnosis::Cause;

use crate::harness::{JDK_VERSIONS, repository};

/// The programs that are real services, and not classes of `jvm-tests/`.
const SERVICES: [&str; 3] = ["spring-shop", "netty-service", "service"];

/// What a program has to live with.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Plain,
    /// A cgroup's limit, in percent of one core.
    Quota(u32),
    /// This many busy processes, on one processor with the JVM.
    Hogs(u32),
}

/// One line of a manifest.
pub struct Row {
    pub name: String,
    pub is_held_out: bool,
    /// Any of these is right. A healthy program has none.
    pub causes: Vec<Cause>,
    /// Any of these is right, as `Class.method`. If there are none, every method is.
    pub methods: Vec<String>,
    pub jdk: u32,
    pub program: String,
    /// With `SECONDS` in place of the program's lifetime.
    pub arguments: String,
    pub flags: Vec<String>,
    pub setting: Setting,
    pub warm_up: Duration,
    /// About how much processor time it uses in a second.
    pub cores: f64,
    pub planted: String,
}

impl Row {
    fn parse(line: &str, is_held_out: bool) -> Result<Row, String> {
        let cells: Vec<&str> = line.split('\t').map(str::trim).collect();
        let [name, causes, methods, jdk, program, arguments, flags, setting, warm_up, cores, planted] =
            cells[..]
        else {
            return Err(format!("it has {} columns, not 11", cells.len()));
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(format!("the name '{name}' may have only letters, digits, '-' and '_'"));
        }
        let cause = |word| {
            let known = Cause::ALL.into_iter().find(|cause| cause.name() == word);
            known.ok_or_else(|| format!("'{word}' is not a cause"))
        };
        let release = jdk.parse().ok().filter(|release| JDK_VERSIONS.contains(release));
        Ok(Row {
            name: name.into(),
            is_held_out,
            causes: list(causes, '|', "none").map(cause).collect::<Result<_, _>>()?,
            methods: list(methods, '|', "-").map(String::from).collect(),
            jdk: release.ok_or_else(|| format!("'{jdk}' is not a supported JDK"))?,
            program: program.into(),
            arguments: if arguments == "-" { "" } else { arguments }.into(),
            flags: list(flags, ' ', "-").map(String::from).collect(),
            setting: match setting.split_once('=') {
                None if setting == "-" => Setting::Plain,
                Some(("quota", cores)) => Setting::Quota((number(cores)? * 100.0).round() as u32),
                Some(("hogs", count)) => Setting::Hogs(number(count)? as u32),
                _ => return Err(format!("the setting '{setting}' is not -, quota=CORES or hogs=N")),
            },
            warm_up: Duration::from_secs_f64(number(warm_up)?),
            cores: number(cores)?,
            planted: planted.into(),
        })
    }

    pub fn is_healthy(&self) -> bool {
        self.causes.is_empty()
    }

    pub fn is_service(&self) -> bool {
        SERVICES.contains(&&*self.program)
    }

    /// Whether a word of the command line chooses it.
    pub fn answers_to(&self, word: &str) -> bool {
        match word {
            "open" => !self.is_held_out,
            "held-out" => self.is_held_out,
            "healthy" => self.is_healthy(),
            name => name == self.name,
        }
    }

    /// Whether `method`, which may have a package or an outer class, is a right one.
    pub fn accepts_method(&self, method: &str) -> bool {
        let is_right = |right: &String| {
            method.strip_suffix(right).is_some_and(|outer| outer.is_empty() || outer.ends_with(['.', '$']))
        };
        self.methods.is_empty() || self.methods.iter().any(is_right)
    }
}

fn list<'a>(cell: &'a str, separator: char, nothing: &'a str) -> impl Iterator<Item = &'a str> {
    cell.split(separator).filter(move |item| !item.is_empty() && *item != nothing)
}

fn number(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=3600.0).contains(number));
    number.ok_or_else(|| format!("'{text}' is not a number from 0 to 3600"))
}

/// The rows of `open.tsv`, then those of `held_out.tsv`.
pub fn read() -> Result<Vec<Row>, String> {
    let mut rows: Vec<Row> = Vec::new();
    for (file, is_held_out) in [("open.tsv", false), ("held_out.tsv", true)] {
        let path = repository().join("tests/diagnosis_table").join(file);
        let text = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        let lines =
            text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty() && !line.starts_with('#'));
        for (line, number) in lines.skip(1) {
            let place = format!("{}:{number}", path.display());
            let row = Row::parse(line, is_held_out).map_err(|reason| format!("{place}: {reason}"))?;
            if rows.iter().any(|earlier| earlier.name == row.name) {
                return Err(format!("{place}: an earlier row has the name '{}'", row.name));
            }
            rows.push(row);
        }
    }
    Ok(rows)
}
