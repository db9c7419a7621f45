//! Tolerances for checks on sampled shares.

use super::Collapsed;

/// A true profiler misses by more than this once in 16,000 checks.
const STANDARD_DEVIATIONS: f64 = 4.0;

/// Four standard deviations, in points, of a share of `percent` that is estimated from `samples`.
pub fn sampling_error(percent: f64, samples: u64) -> f64 {
    STANDARD_DEVIATIONS * (percent * (100.0 - percent) / samples as f64).sqrt()
}

/// Checks that the share of stacks with a frame containing `text` is `percent`, to within `points`.
///
/// It also fails if the profile is too small for `points` to span four standard deviations, so
/// that a check can be neither flaky nor silently loose.
#[track_caller]
pub fn assert_share(profile: &Collapsed, text: &str, percent: f64, points: f64) {
    let share = profile.share(text);
    assert!(
        (share - percent).abs() <= points,
        "{text} has {share:.1}%, not {percent:.1}±{points}: {profile}"
    );
    let error = sampling_error(percent, profile.total());
    assert!(error <= points, "{} samples resolve only ±{error:.1} points, not ±{points}", profile.total());
}
