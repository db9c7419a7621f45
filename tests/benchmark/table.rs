//! Runs each contender in turn, round after round, and prints a row of medians and ratios.

use crate::contender::Contender;

/// The table on standard output.
pub struct Table {
    rounds: usize,
}

/// The middle value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&step| value.abs() < step).count();
    format!("{value:.decimals$}")
}

fn with_range(values: &[f64]) -> String {
    let (least, most) =
        values.iter().fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
    format!("({} to {})", rounded(least), rounded(most))
}

impl Table {
    /// Prints the heading.
    pub fn begin(rounds: usize) -> Table {
        println!("| Measure | jprof | jprof, AGCT | async-profiler | JFR | Ratio (range) |");
        println!("| --- | --- | --- | --- | --- | --- |");
        Table { rounds }
    }

    /// Prints a row for each figure that `measure` gives. The order of the contenders turns with each round.
    pub fn rows<const N: usize>(
        &self,
        names: [String; N],
        contenders: &[Contender],
        mut measure: impl FnMut(Contender) -> [f64; N],
    ) {
        let mut results: [Vec<[f64; N]>; 4] = Default::default();
        for round in 0..self.rounds {
            for &contender in contenders.iter().cycle().skip(round).take(contenders.len()) {
                results[contender as usize].push(measure(contender));
            }
        }
        for (index, name) in names.iter().enumerate() {
            let columns = results
                .each_ref()
                .map(|rounds| rounds.iter().map(|figures| figures[index]).collect::<Vec<_>>());
            let cells = columns
                .each_ref()
                .map(|values| if values.is_empty() { String::new() } else { rounded(median(values)) });
            let (ours, theirs) =
                (&columns[Contender::Jprof as usize], &columns[Contender::AsyncProfiler as usize]);
            let ratios: Vec<f64> = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect();
            let ratio = match theirs.is_empty() {
                true => String::new(),
                false if ours.iter().chain(theirs).any(|&value| value <= 0.0) => {
                    format!("in the noise: {} and {}", with_range(ours), with_range(theirs))
                }
                false => format!("{:.2} {}", median(ours) / median(theirs), with_range(&ratios)),
            };
            println!("| {name} | {} | {ratio} |", cells.join(" | "));
        }
    }
}
