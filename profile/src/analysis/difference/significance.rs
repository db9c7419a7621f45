//! Decides which of many differences are beyond noise.

use rustc_hash::FxHashMap;

use super::noise::Estimate;

/// The chance that a comparison of two equal things marks any method at all.
const FALSE_ALARM_RATE: f64 = 0.02;
/// A share with fewer samples than this on both sides together can never be significant.
const MIN_SAMPLES: f64 = 5.0;
/// The median of the square of a standard normal variable.
const MEDIAN_CHI_SQUARE: f64 = 0.455;
const MIN_TESTS_FOR_MEDIAN: usize = 20;
/// When most methods differ by more than this, the profiles really differ.
const MAX_INFLATION: f64 = 4.0;

/// The test of one share's difference.
#[derive(Clone, Copy, Debug)]
pub(super) struct Test {
    /// The square of Student's t.
    statistic: f64,
    degrees_of_freedom: f64,
    /// The samples in the share or, if they are fewer, outside it.
    samples: f64,
    /// Frames that always occur together have the same weights, and are one test.
    weights: (u64, u64),
}

impl Test {
    /// A likelihood-ratio test, which unlike the normal one holds for rare methods and unequal sides,
    /// with Yates's correction, divided by how much more than binomially the share varies.
    pub fn of(base: Estimate, new: Estimate) -> Test {
        let sides = [base, new].map(|side| (side.fraction(), side.whole.effective_samples().max(1.0)));
        let all: f64 = sides.iter().map(|(_, samples)| samples).sum();
        let pooled = sides.iter().map(|(fraction, samples)| fraction * samples).sum::<f64>() / all;
        let term = |seen: f64, expected: f64| {
            if seen > 0.0 && expected > 0.0 { seen * (seen / expected).ln() } else { 0.0 }
        };
        let mut ratio = 0.0;
        for (fraction, samples) in sides {
            let (seen, expected) = (fraction * samples, pooled * samples);
            let seen = seen + (expected - seen).clamp(-0.5, 0.5);
            ratio += 2.0 * (term(seen, expected) + term(samples - seen, samples - expected));
        }
        let binomial: f64 =
            sides.iter().map(|(fraction, samples)| fraction * (1.0 - fraction) / samples).sum();
        let variance = base.variance() + new.variance();
        let dispersion = if binomial > 0.0 { (variance / binomial).max(1.0) } else { 1.0 };
        let welch_term = base.welch_term() + new.welch_term();
        Test {
            statistic: ratio.max(0.0) / dispersion,
            degrees_of_freedom: if welch_term > 0.0 {
                variance * variance / welch_term
            } else {
                f64::INFINITY
            },
            samples: all * pooled.min(1.0 - pooled),
            weights: (base.mass.amount.weight, new.mass.amount.weight),
        }
    }

    /// The two-sided tail of Student's t, by Wallace's approximation.
    fn p_value(self, inflation: f64) -> f64 {
        let (square, degrees_of_freedom) =
            (self.statistic / inflation, self.degrees_of_freedom.clamp(1.0, 1e9));
        let normal = ((degrees_of_freedom - 0.5) * (square / degrees_of_freedom).ln_1p()).sqrt();
        libm::erfc(normal / std::f64::consts::SQRT_2)
    }
}

/// How much more than chance the typical well-sampled method differs. Most methods do not change, so
/// this measures the noise where neither times nor repeated runs can.
pub(super) fn inflation(tests: impl Iterator<Item = Test>) -> f64 {
    let mut statistics: Vec<f64> =
        tests.filter(|test| test.samples >= 4.0 * MIN_SAMPLES).map(|test| test.statistic).collect();
    if statistics.len() < MIN_TESTS_FOR_MEDIAN {
        return 1.0;
    }
    statistics.sort_by(f64::total_cmp);
    (statistics[statistics.len() / 2] / MEDIAN_CHI_SQUARE).clamp(1.0, MAX_INFLATION)
}

/// For each test, whether it is significant by Holm's correction for their number.
///
/// The chance of a false alarm is shared out in proportion to each test's samples, which say nothing of
/// the difference. So a long tail of rare methods does not blunt the test of the few that matter.
pub(super) fn holm_significance(tests: &[Test], inflation: f64) -> Vec<bool> {
    let score = |test: &Test| (test.samples >= MIN_SAMPLES).then(|| test.p_value(inflation) / test.samples);
    let distinct: FxHashMap<_, (f64, f64)> =
        tests.iter().filter_map(|test| Some((test.weights, (score(test)?, test.samples)))).collect();
    let mut sorted: Vec<(f64, f64)> = distinct.into_values().collect();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut undecided: f64 = sorted.iter().map(|(_, samples)| samples).sum();
    let mut limit = 0.0;
    for (score, samples) in sorted {
        limit = FALSE_ALARM_RATE / undecided.max(samples);
        if score > limit {
            break;
        }
        undecided -= samples;
    }
    tests.iter().map(|test| score(test).is_some_and(|score| score <= limit)).collect()
}
