//! How much a method's share varies when nothing has changed.
//!
//! Sampling alone would give a binomial variance. A JVM adds bursts of collection and compilation, and
//! phases of work, so the variance is also measured between slices of each run and between runs.

use crate::analysis::methods::{Mass, Methods, OwnAndTotal};
use crate::model::{Id, Nanos};
use crate::transform::NameId;

const MAX_SLICES: usize = 32;
const MIN_SLICES: usize = 8;
const SAMPLES_PER_SLICE: usize = 8;
/// Keeps the correction for a drift that lasts the whole run finite: at most ninefold.
const MAX_CORRELATION: f64 = 0.8;
/// The standard deviation of a share's log odds between windows that no number of samples removes: clock
/// speed, caches and neighbours on the machine change more slowly than a run can show.
const DRIFT: f64 = 0.03;
/// Slices of a binomial share vary by up to about this factor by chance.
const CHANCE_DISPERSION: f64 = 1.25;
/// What varies from slice to slice beyond that is taken to vary this much again at slower rates.
const SLOWER_VARIATION: f64 = 2.0;

/// How the runs of a comparison lie in time.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::analysis) enum Timing {
    /// One after another.
    Apart,
    /// The same, but a sample's time is not when it was taken, as for a live object.
    ApartWithoutTimes,
    /// Both sides saw the same bursts and drift, so only sampling is noise.
    SameWindow,
}

/// One share in one run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Observed {
    pub mass: Mass,
    /// The variance of the share, judging by how it moved during the run.
    over_time: f64,
}

/// One run, reduced to what a comparison needs.
pub(super) struct Measured {
    /// Indexed by the comparison's number for a name; names that only later runs have lie past the end.
    shares: Vec<OwnAndTotal<Observed>>,
    pub whole: Mass,
    /// How many slices of time it was cut into; 0 if it was not.
    pub slices: usize,
}

/// Sums over a share's distances from its mean, slice by slice.
#[derive(Clone, Copy, Default)]
struct Residuals {
    last: f64,
    squares: f64,
    neighbours: f64,
}

impl Residuals {
    fn add(&mut self, residual: f64) {
        self.squares += residual * residual;
        self.neighbours += residual * self.last;
        self.last = residual;
    }

    /// The variance of the mean by batch means, widened for variation that is slower than a slice. There
    /// are two signs of that: neighbours that agree, and more variance than `sampling` would give.
    fn variance(self, slices: f64, whole: f64, sampling: f64) -> f64 {
        if self.squares <= 0.0 {
            return 0.0;
        }
        let sliced = self.squares * slices / (slices - 1.0) / (whole * whole);
        let correlation = (self.neighbours / self.squares).min(MAX_CORRELATION);
        let is_correlated = correlation > slices.sqrt().recip();
        let by_neighbours = if is_correlated { (1.0 + correlation) / (1.0 - correlation) } else { 1.0 };
        (sliced * by_neighbours).max(sliced + SLOWER_VARIATION * (sliced - CHANCE_DISPERSION * sampling))
    }
}

impl Measured {
    /// `numbers` gives the comparison's number for each of the run's names.
    pub fn of(methods: &mut Methods, numbers: &[NameId], timing: Timing) -> Measured {
        methods.samples.sort_by_key(|(_, sample)| sample.time);
        let (samples, whole) = (&methods.samples, methods.whole);
        let time = |position: usize| samples.get(position).map_or(Nanos(0), |(_, sample)| sample.time);
        let slices = (samples.len() / SAMPLES_PER_SLICE).min(MAX_SLICES);
        let has_times = timing == Timing::Apart && slices >= MIN_SLICES && time(samples.len() / 2) > time(0);
        let slices = if has_times { slices } else { 0 };

        let mut residuals = vec![OwnAndTotal::<Residuals>::default(); numbers.len()];
        for slice in 0..slices {
            let part = &samples[slice * samples.len() / slices..(slice + 1) * samples.len() / slices];
            let (weights, all) = methods.sum(part, |sample| sample.weight as f64);
            for ((residual, weight), mass) in residuals.iter_mut().zip(weights).zip(&methods.masses) {
                residual.own.add(weight.own - mass.own.fraction_of(whole) * all);
                residual.total.add(weight.total - mass.total.fraction_of(whole) * all);
            }
        }
        let observed = |mass: Mass, residuals: Residuals| {
            let (sampling, fraction) = (mass.variance_in(whole), mass.fraction_of(whole));
            let sliced = if has_times {
                residuals.variance(slices as f64, whole.weight(), sampling)
            } else {
                sampling
            };
            let drift = if timing == Timing::SameWindow { 0.0 } else { DRIFT * fraction * (1.0 - fraction) };
            Observed { mass, over_time: sliced.max(drift * drift) }
        };
        let mut shares =
            vec![OwnAndTotal::default(); numbers.iter().map(|number| number.index() + 1).max().unwrap_or(0)];
        for ((number, mass), residual) in numbers.iter().zip(&methods.masses).zip(residuals) {
            shares[number.index()] = OwnAndTotal {
                own: observed(mass.own, residual.own),
                total: observed(mass.total, residual.total),
            };
        }
        Measured { shares, whole, slices }
    }

    pub fn share(&self, number: NameId) -> OwnAndTotal<Observed> {
        self.shares.get(number.index()).copied().unwrap_or_default()
    }
}

/// One share on one side of a comparison.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub mass: Mass,
    pub whole: Mass,
    runs: f64,
    /// The variance within runs: never less than sampling gives.
    within: f64,
    within_freedom: f64,
    /// What the spread between runs adds to it.
    excess: f64,
    excess_freedom: f64,
}

impl Estimate {
    pub fn of(runs: &[Measured], pick: impl Fn(&Measured) -> Observed) -> Estimate {
        let (mut mass, mut whole) = (Mass::default(), Mass::default());
        for run in runs {
            mass += pick(run).mass;
            whole += run.whole;
        }
        let (mut over_time, mut between, mut within_freedom) = (0.0, 0.0, 0.0);
        for run in runs {
            let (observed, part) = (pick(run), run.whole.fraction_of(whole));
            over_time += part * part * observed.over_time;
            between += (part * (observed.mass.fraction_of(run.whole) - mass.fraction_of(whole))).powi(2);
            within_freedom += if run.slices > 0 { run.slices as f64 - 1.0 } else { f64::INFINITY };
        }
        let (runs, within) = (runs.len() as f64, over_time.max(mass.variance_in(whole)));
        let excess = if runs > 1.0 { (between * runs / (runs - 1.0) - within).max(0.0) } else { 0.0 };
        // The variance within runs bounds the estimate from below, which is credited as one degree of freedom.
        Estimate { mass, whole, runs, within, within_freedom, excess, excess_freedom: runs }
    }

    /// A lone run is taken to vary as the other side's runs do.
    pub fn with_spread_of(self, other: Estimate) -> Estimate {
        match self.runs > 1.0 {
            true => self,
            false => {
                Estimate { excess: other.excess * other.runs, excess_freedom: other.excess_freedom, ..self }
            }
        }
    }

    pub fn fraction(self) -> f64 {
        self.mass.fraction_of(self.whole)
    }

    pub fn variance(self) -> f64 {
        self.within + self.excess
    }

    /// How uncertain the variance itself is: this side's term in the Welch-Satterthwaite equation.
    pub fn welch_term(self) -> f64 {
        self.within.powi(2) / self.within_freedom + self.excess.powi(2) / self.excess_freedom
    }
}
