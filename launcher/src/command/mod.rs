//! The commands, a file each, and the parsing that picks one.

mod agent_path;
mod asprof;
mod asprof_layout;
mod collect;
mod compare;
mod completions;
mod convert;
mod diagnose;
mod diff;
mod doctor;
mod dump;
mod follow;
mod jcmd;
mod list;
mod load;
mod man_pages;
mod metrics;
mod perf_map;
mod ps;
mod report;
mod resume;
mod run;
mod start;
mod status;
mod stop;
mod top;
mod version;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::exit::{Exit, usage};
use crate::{console, dialect, target};

/// The commands whose names an application may well have, as `metrics.jar` does.
const ALSO_TARGETS: [&str; 4] = ["metrics", "load", "version", "jcmd"];

const AFTER_HELP: &str = "\
Examples:
  jprof 4121                              30 seconds of CPU, as a table
  jprof diagnose 4121                     what is wrong, and the code to change
  jprof -d 10 -f flame.html MyService     a flame graph, by main class
  jprof -e wall 4121                      where the time goes when the CPU is idle
  jprof -e cpu,alloc,lock -f all.jfr 4121 several events, for JMC or IntelliJ
  jprof run -f tests.html -- gradle --no-daemon test
  java -agentpath:$(jprof agent-path)=start,event=cpu,file=out.jfr -jar app.jar

Exit status: 0 done, 1 failed, 2 bad usage, 3 regression found, 4 the JVM died.";

#[derive(Parser)]
#[command(about, override_usage = "jprof [OPTIONS] TARGET\n       jprof <COMMAND> [OPTIONS] ...")]
#[command(name = "jprof", version, after_help = AFTER_HELP, max_term_width = 120)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(args_override_self = true, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    default: collect::Collect,
}

// A command's description is the doc comment of its struct.
#[derive(Subcommand)]
enum Command {
    Collect(collect::Collect),
    Diagnose(diagnose::Diagnose),
    Start(start::Start),
    Stop(stop::Stop),
    Resume(resume::Resume),
    Dump(dump::Dump),
    Status(status::Status),
    Metrics(metrics::Metrics),
    Follow(follow::Follow),
    Run(run::Run),
    Compare(compare::Compare),
    Top(top::Top),
    Report(report::Report),
    Diff(diff::Diff),
    Ps(ps::Ps),
    List(list::List),
    Doctor(doctor::Doctor),
    Jcmd(jcmd::Jcmd),
    Load(load::Load),
    AgentPath(agent_path::AgentPath),
    AsprofLayout(asprof_layout::AsprofLayout),
    PerfMap(perf_map::PerfMap),
    Convert(convert::Convert),
    Completions(completions::Completions),
    ManPages(man_pages::ManPages),
    Version(version::Version),
}

impl Command {
    fn run(self) -> anyhow::Result<Exit> {
        match self {
            Command::Collect(command) => command.run(),
            Command::Diagnose(command) => command.run(),
            Command::Start(command) => command.run(),
            Command::Stop(command) => command.run(),
            Command::Resume(command) => command.run(),
            Command::Dump(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::Metrics(command) => command.run(),
            Command::Follow(command) => command.run(),
            Command::Run(command) => command.run(),
            Command::Compare(command) => command.run(),
            Command::Top(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Diff(command) => command.run(),
            Command::Ps(command) => command.run(),
            Command::List(command) => command.run(),
            Command::Doctor(command) => command.run(),
            Command::Jcmd(command) => command.run(),
            Command::Load(command) => command.run(),
            Command::AgentPath(command) => command.run(),
            Command::AsprofLayout(command) => command.run(),
            Command::PerfMap(command) => command.run(),
            Command::Convert(command) => command.run(),
            Command::Completions(command) => command.run(),
            Command::ManPages(command) => command.run(),
            Command::Version(command) => command.run(),
        }
    }
}

/// Parses the command line and does what it says.
pub fn run(arguments: Vec<OsString>) -> anyhow::Result<Exit> {
    // `asprof start` leaves a follower behind, which is the same file run again.
    if dialect::is_async_profilers() && !matches!(&arguments[..], [_, word, _, ..] if word == "follow") {
        return Ok(asprof::run(&arguments));
    }
    let parsed = parse(with_percentile(arguments.clone()))
        .or_else(|error| if error.use_stderr() { as_collect(arguments).ok_or(error) } else { Err(error) });
    match parsed {
        Ok(cli) => cli.command.unwrap_or(Command::Collect(cli.default)).run(),
        Err(error) => match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => show(&error).map(|()| Exit::DONE),
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                let _ = error.print();
                Ok(Exit::USAGE)
            }
            _ => Err(usage(one_line(&error))),
        },
    }
}

/// Also heeds `--quiet`, whichever command has it.
fn parse(arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let matches = Cli::command().try_get_matches_from(arguments)?;
    if let Ok(Some(true)) = matches.subcommand().map_or(&matches, |it| it.1).try_get_one::<bool>("quiet") {
        console::be_quiet();
    }
    Cli::from_arg_matches(&matches)
}

/// The line as the default command's, if its target is a JVM that is called as a command is.
fn as_collect(mut arguments: Vec<OsString>) -> Option<Cli> {
    arguments.insert(1, "collect".into());
    let arguments = with_percentile(arguments);
    let matches = Cli::command().try_get_matches_from(&arguments).ok()?;
    let name = matches.subcommand()?.1.get_one::<String>("target")?;
    (ALSO_TARGETS.contains(&name.as_str()) && target::find(name).is_ok()).then(|| parse(arguments).ok())?
}

fn show(help: &clap::Error) -> anyhow::Result<()> {
    match console::has_colour(&std::io::stdout()) {
        true => console::print(help.render().ansi()),
        false => console::print(help.render()),
    }
}

/// Gives `--slow` the number that follows it, unless that is the only word that can be the target or the file.
fn with_percentile(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_number =
        |word: &str| word.trim_start_matches(['p', 'P']).trim_end_matches('%').parse::<f64>().is_ok();
    let mut pairs = arguments.windows(2).take_while(|pair| pair[0] != "--");
    let Some(at) = pairs.position(|pair| pair[0] == "--slow" && pair[1].to_str().is_some_and(is_number))
    else {
        return command_first(arguments);
    };
    let mut joined = arguments.clone();
    let number = joined.remove(at + 1);
    joined[at].push("=");
    joined[at].push(&number);
    let joined = command_first(joined);
    let lacks_subject = match Cli::command().try_get_matches_from(&joined) {
        Ok(all) => matches!(all.subcommand().map_or(&all, |it| it.1).try_get_raw("target"), Ok(None)),
        Err(error) => error.kind() == ErrorKind::MissingRequiredArgument,
    };
    let is_pid = number.to_str().is_some_and(|word| word.parse::<u32>().is_ok());
    if lacks_subject && is_pid { command_first(arguments) } else { joined }
}

/// Scripts written for asprof may put options before the command, as in `-e alloc start 4121`.
fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let cli = Cli::command();
    let takes_value = |word: &str| {
        let flags = cli.get_arguments().filter(|flag| !flag.is_require_equals_set());
        flags.filter(|flag| flag.get_action().takes_values()).any(|flag| {
            let mut names = flag.get_long_and_visible_aliases().into_iter().flatten();
            names.any(|long| word.strip_prefix("--") == Some(long))
                || flag.get_short().is_some_and(|short| word == format!("-{short}"))
        })
    };
    let mut index = 1;
    while let Some(word) = arguments.get(index).and_then(|word| word.to_str()).filter(|&word| word != "--") {
        if !word.starts_with('-') {
            if cli.find_subcommand(word).is_some() {
                arguments[1..=index].rotate_right(1);
            }
            break;
        }
        index += if takes_value(word) { 2 } else { 1 };
    }
    arguments
}

/// clap's complaint and its tips, without the usage text that follows them.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let paragraphs =
        text.split("\n\n").take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let lines = paragraphs.flat_map(|part| part.split("  tip: ")).filter(|part| !part.trim().is_empty());
    let parts: Vec<String> = lines
        .filter(|part| !part.starts_with("to pass "))
        .map(|part| part.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    format!("{}; see `jprof --help`", parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_come_before_the_command() {
        let reorder =
            |line: &str| command_first(line.split(' ').map(OsString::from).collect()).join(" ".as_ref());
        assert_eq!(reorder("jprof -e alloc -t start 7"), "jprof start -e alloc -t 7");
        assert_eq!(reorder("jprof --title stop 7"), "jprof --title stop 7");
    }

    #[test]
    fn slow_takes_a_percentile_and_never_the_target_or_a_file() {
        let read =
            |line: &str| with_percentile(line.split(' ').map(OsString::from).collect()).join(" ".as_ref());
        assert_eq!(read("jprof --slow 95 4121"), "jprof --slow=95 4121");
        assert_eq!(read("jprof --slow p99.9 stop 7"), "jprof stop --slow=p99.9 7");
        assert_eq!(read("jprof --slow stop 7"), "jprof stop --slow 7");
        assert_eq!(read("jprof report a.jfr --slow 90%"), "jprof report a.jfr --slow=90%");
        for same in [
            "jprof --slow 95",
            "jprof stop --slow 4121",
            "jprof report --slow a.jfr",
            "jprof run -- a --slow 9",
        ] {
            assert_eq!(read(same), same);
        }
    }

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
