//! What a sampled object stands for, and how far apart sample points are before they are thinned.

/// From this interval on, a sudden burst of allocation cannot fill the rings in the longest time between two drains.
pub const SPARSE_INTERVAL: u64 = 256 << 10;
/// Points that are closer than this gain too little to be worth their cost.
const FINEST_INTERVAL: u64 = 16 << 10;

/// The mean distance of points that are thinned to `interval`, so many to one.
pub fn finer_by(factor: u64, interval: u64) -> u64 {
    (interval / factor).max(interval.min(FINEST_INTERVAL))
}

/// The bytes that a sampled object stands for: its size over the chance that it held a sample point.
pub fn inverse_probability_weight(size: u64, interval: u64) -> u64 {
    // For most objects, the first two terms of the series are right to within a byte.
    if size.saturating_mul(size) < interval {
        return interval + size / 2;
    }
    let size = size as f64;
    let chance = -libm::expm1(-size / interval as f64);
    (size / chance).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_stands_for_its_size_over_its_chance() {
        for size in [16, 1000, 100_000, 131_072, 2 << 20, 1 << 34] {
            let exact = size as f64 / -(-(size as f64) / 131_072.0).exp_m1();
            assert!((inverse_probability_weight(size, 131_072) as f64 - exact).abs() <= 1.0, "{size}");
        }
    }
}
