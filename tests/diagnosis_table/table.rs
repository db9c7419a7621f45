//! Judges the kept verdicts, and prints them as Markdown with their scores.

use std::collections::BTreeSet;

use jprof_profile::analysis::diagnosis::Cause;

use crate::jmc::{NO_RECORDER, RuleResult};
use crate::manifest::Row;
use crate::results::{self, DIAGNOSIS, Diagnosis, JDK_DIAGNOSIS, JMC_RESULTS, Outcome};

const SHOWN_RULES: usize = 3;
const LEAST_PERCENT_RIGHT: usize = 90;
const LEAST_INCIDENTS: usize = 30;
const LEAST_HEALTHY: usize = 10;

/// How one tool did on one row.
#[derive(Default)]
pub struct Judgement {
    /// What it said, for the table.
    pub text: String,
    /// `false` if it was not run, or failed.
    has_verdict: bool,
    has_finding: bool,
    /// Every finding of jprof's is one. JMC also informs of what is normal, such as the most allocated class.
    has_warning: bool,
    has_cause: bool,
    has_method: bool,
}

impl Judgement {
    fn of<T>(outcome: Option<Outcome<T>>, judge: impl FnOnce(T) -> Judgement) -> Judgement {
        let text = match outcome {
            Some(Outcome::Done(verdict)) => return Judgement { has_verdict: true, ..judge(verdict) },
            Some(Outcome::Failed { failure }) if failure == NO_RECORDER => NO_RECORDER,
            Some(Outcome::Failed { .. }) => "failed",
            None => "not run",
        };
        Judgement { text: text.into(), ..Judgement::default() }
    }

    fn is_right(&self, row: &Row) -> bool {
        if row.is_healthy() {
            self.has_verdict && !self.has_finding
        } else {
            self.has_cause && self.has_method
        }
    }
}

/// `Class.method`, without the package.
fn short(method: &str) -> &str {
    method.rmatch_indices('.').nth(1).map_or(method, |(dot, _)| &method[dot + 1..])
}

/// Judges the first finding of the diagnosis that is kept with this extension.
pub fn of_jprof(row: &Row, extension: &str) -> Judgement {
    let mut judgement = Judgement::of(results::load(row, extension), |diagnosis: Diagnosis| {
        let Some(first) = diagnosis.findings.first() else {
            return Judgement { text: "nothing".into(), ..Judgement::default() };
        };
        let place = first.method.as_ref().map(|method| format!(" in `{}`", short(method)));
        Judgement {
            text: format!("`{}`{}", first.cause, place.unwrap_or_default()),
            has_finding: true,
            has_warning: true,
            has_cause: row.causes.iter().any(|cause| cause.name() == first.cause),
            has_method: row.accepts_method(first.method.as_deref().unwrap_or_default()),
            ..Judgement::default()
        }
    });
    if judgement.has_verdict {
        judgement.text.insert_str(0, if judgement.is_right(row) { "✓ " } else { "✗ " });
    }
    judgement
}

/// Judges all of JMC's results together, since it does not claim to rank them by cost.
pub fn of_jmc(row: &Row) -> Judgement {
    Judgement::of(results::load(row, JMC_RESULTS), |mut results: Vec<RuleResult>| {
        results.retain(|result| result.has_fired() && !result.is_left_out(row));
        let names: Vec<&str> = results.iter().take(SHOWN_RULES).map(|result| &*result.name).collect();
        Judgement {
            text: match results.len() {
                0 => "nothing".into(),
                1..=SHOWN_RULES => names.join(", "),
                count => format!("{} and {} more", names.join(", "), count - SHOWN_RULES),
            },
            has_finding: !results.is_empty(),
            has_warning: results.iter().any(RuleResult::is_warning),
            has_cause: results.iter().any(|result| result.points_at_cause(row)),
            has_method: results.iter().any(|result| result.names_method(row)),
            ..Judgement::default()
        }
    })
}

fn print_line(cells: &[&str]) {
    let cells: Vec<String> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    println!("| {} |", cells.join(" | "));
}

fn print_rows(rows: &[&Row]) {
    println!(
        "| Program | JDK | Planted | jprof's first finding | JMC's results | JMC: cause | JMC: method |"
    );
    println!("| --- | --: | --- | --- | --- | :-: | :-: |");
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| (row.is_healthy(), row.is_held_out));
    for row in rows {
        let jmc = of_jmc(row);
        let mark = |applies, is_right| match (applies && jmc.has_verdict, is_right) {
            (false, _) => "",
            (true, true) => "✓",
            (true, false) => "✗",
        };
        print_line(&[
            &format!("`{}`{}", row.name, if row.is_held_out { " (held out)" } else { "" }),
            &row.jdk.to_string(),
            &row.planted,
            &of_jprof(row, DIAGNOSIS).text,
            &jmc.text,
            mark(!row.is_healthy(), jmc.has_cause),
            mark(!row.methods.is_empty(), jmc.has_method),
        ]);
    }
}

fn print_left_out(rows: &[&Row]) {
    let mut names = BTreeSet::new();
    for row in rows {
        if let Some(Outcome::Done(results)) = results::load::<Vec<RuleResult>>(row, JMC_RESULTS) {
            let left_out = results.into_iter().filter(|result| result.has_fired() && result.is_left_out(row));
            names.extend(left_out.map(|result| result.name));
        }
    }
    println!("\nJMC's results are those of severity warning or info, by score. Any of them may earn a mark.");
    if !names.is_empty() {
        println!(
            "Left out are its rules on the recording's settings and the environment: {}. \
             Those on competing processes count only where such processes are planted.",
            Vec::from_iter(names).join(", ")
        );
    }
}

/// `COUNTED of ROWS`, and how many of the rows have no verdict.
fn score(rows: &[&Row], judge: fn(&Row) -> Judgement, is_counted: fn(&Judgement) -> bool) -> String {
    let judgements: Vec<Judgement> = rows.iter().map(|row| judge(row)).collect();
    let counted = judgements.iter().filter(|judgement| is_counted(judgement)).count();
    match judgements.iter().filter(|judgement| !judgement.has_verdict).count() {
        0 => format!("{counted} of {}", rows.len()),
        lacking => format!("{counted} of {} ({lacking} with no verdict)", rows.len()),
    }
}

fn print_scores(rows: &[&Row]) {
    println!(
        "\n| Score | jprof's first finding | Any of JMC's results | jprof's first, from the JDK's recording |"
    );
    println!("| --- | --: | --: | --: |");
    let print = |title: &str, is_member: &dyn Fn(&Row) -> bool, is_counted: fn(&Judgement) -> bool| {
        let members: Vec<&Row> = rows.iter().copied().filter(|row| is_member(row)).collect();
        let judges: [fn(&Row) -> Judgement; 3] =
            [|row| of_jprof(row, DIAGNOSIS), of_jmc, |row| of_jprof(row, JDK_DIAGNOSIS)];
        if !members.is_empty() {
            let [own, jmc, foreign] = judges.map(|judge| score(&members, judge, is_counted));
            print_line(&[title, &own, &jmc, &foreign]);
        }
    };
    for (set, is_held_out) in [("Open", false), ("Held-out", true)] {
        let is_member = |row: &Row| !row.is_healthy() && row.is_held_out == is_held_out;
        print(&format!("{set} incidents: right cause and method"), &is_member, |it| {
            it.has_cause && it.has_method
        });
        print(&format!("{set} incidents: right cause"), &is_member, |it| it.has_cause);
    }
    print("Healthy programs with any finding", &Row::is_healthy, |it| it.has_finding);
    print("The same, without JMC's results of severity info", &Row::is_healthy, |it| it.has_warning);
}

pub fn print(rows: &[&Row]) {
    print_rows(rows);
    print_left_out(rows);
    print_scores(rows);
}

/// The targets that jprof misses on these rows. A row with no verdict counts against it.
pub fn missed_targets(rows: &[&Row]) -> Vec<String> {
    let (healthy, incidents): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.is_healthy());
    let is_right = |row: &Row| of_jprof(row, DIAGNOSIS).is_right(row);
    let (right, all) = (incidents.iter().filter(|row| is_right(row)).count(), incidents.len());
    let mut missed = Vec::new();
    if right * 100 < all * LEAST_PERCENT_RIGHT {
        missed.push(format!("{right} of {all} first findings are right, under {LEAST_PERCENT_RIGHT}%"));
    }
    let accused = healthy.iter().filter(|row| !is_right(row));
    missed.extend(accused.map(|row| format!("the healthy {} has a finding, or no verdict", row.name)));
    missed
}

/// What the manifests lack for a whole table.
pub fn missing_rows(rows: &[Row]) -> Vec<String> {
    let (healthy, incidents): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.is_healthy());
    let count = |is_counted: fn(&Row) -> bool| incidents.iter().filter(|row| is_counted(row)).count();
    let needs = [
        ("incidents", incidents.len(), LEAST_INCIDENTS),
        ("incidents in the services", count(Row::is_service), incidents.len() / 2),
        ("held-out incidents", count(|row| row.is_held_out), incidents.len() / 3),
        ("healthy programs", healthy.len(), LEAST_HEALTHY),
    ];
    let unmet = needs.into_iter().filter(|(_, count, least)| count < least);
    let unplanted = Cause::ALL.into_iter().filter(|cause| !rows.iter().any(|row| row.causes.contains(cause)));
    unmet
        .map(|(what, count, least)| format!("there are {count} {what}, not {least}"))
        .chain(unplanted.map(|cause| format!("no incident has the cause {}", cause.name())))
        .collect()
}
