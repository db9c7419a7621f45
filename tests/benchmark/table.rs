//! Runs each contender in turn, round after round, and prints a row of medians and ratios.

use crate::contender::{ALL, BASELINE, Contender};

/// The table on standard output.
pub struct Table {
    rounds: usize,
    columns: &'static [Contender],
    /// What jprof's ratio is to.
    reference: Contender,
}

/// The middle value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn mean_and_error(values: &[f64]) -> Option<(f64, f64)> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (!values.is_empty()).then(|| (mean, (squares / (count - 1.0) / count).sqrt()))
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
        let (heading, columns, reference): (_, &[_], _) = match *BASELINE {
            Some(_) => ("jprof | baseline", &[Contender::Jprof, Contender::Baseline], Contender::Baseline),
            None => ("jprof | jprof, AGCT | async-profiler | JFR", &ALL, Contender::AsyncProfiler),
        };
        println!("| Measure | {heading} | Ratio (range) |\n|{}", " --- |".repeat(columns.len() + 2));
        Table { rounds, columns, reference }
    }

    /// Each contender's results. Their order turns with each round.
    fn measure<T>(&self, contenders: &[Contender], mut measure: impl FnMut(Contender) -> T) -> [Vec<T>; 5] {
        let contenders = if BASELINE.is_some() { self.columns } else { contenders };
        let mut results: [Vec<T>; 5] = Default::default();
        for round in 0..self.rounds {
            for &contender in contenders.iter().cycle().skip(round).take(contenders.len()) {
                results[contender as usize].push(measure(contender));
            }
        }
        results
    }

    fn print(&self, name: &str, cells: &[String], ratio: &str) {
        let cells: Vec<&str> = self.columns.iter().map(|&column| cells[column as usize].as_str()).collect();
        println!("| {name} | {} | {ratio} |", cells.join(" | "));
    }

    /// Prints means with their standard errors, for a figure that may be too small to have a ratio.
    pub fn row_of_means(&self, name: &str, contenders: &[Contender], measure: impl FnMut(Contender) -> f64) {
        let means = self.measure(contenders, measure).map(|values| mean_and_error(&values));
        let cells =
            means.map(|it| it.map_or(String::new(), |(mean, error)| format!("{mean:.1} ± {error:.1}")));
        let clear = |contender| means[contender as usize].filter(|(mean, error)| *mean > 2.0 * error);
        let ratio = match (clear(Contender::Jprof), clear(self.reference)) {
            (Some((ours, _)), Some((theirs, _))) => format!("{:.2}", ours / theirs),
            _ => "in the noise".into(),
        };
        self.print(name, &cells, &ratio);
    }

    /// Prints a row for each figure that `measure` gives.
    pub fn rows<const N: usize>(
        &self,
        names: [String; N],
        contenders: &[Contender],
        measure: impl FnMut(Contender) -> [f64; N],
    ) {
        let results = self.measure(contenders, measure);
        for (index, name) in names.iter().enumerate() {
            let columns = results
                .each_ref()
                .map(|rounds| rounds.iter().map(|figures| figures[index]).collect::<Vec<_>>());
            let cells = columns
                .each_ref()
                .map(|values| if values.is_empty() { String::new() } else { rounded(median(values)) });
            let (ours, theirs) = (&columns[Contender::Jprof as usize], &columns[self.reference as usize]);
            let ratios: Vec<f64> = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect();
            let ratio = match theirs.is_empty() {
                true => String::new(),
                false if ours.iter().chain(theirs).any(|&value| value <= 0.0) => {
                    format!("in the noise: {} and {}", with_range(ours), with_range(theirs))
                }
                false => format!("{:.2} {}", median(ours) / median(theirs), with_range(&ratios)),
            };
            self.print(name, &cells, &ratio);
        }
    }
}
