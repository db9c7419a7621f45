//! Reads the processors' idle time from the text of `/proc/stat`.

/// How many of the allowed processors it lists, and the clock ticks for which they have had nothing to run.
pub fn idle_ticks(stat: &str, is_allowed: impl Fn(usize) -> bool) -> (u64, u64) {
    let of_line = |line: &str| {
        let (number, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        let times: Vec<u64> = times.split_whitespace().map_while(|word| word.parse().ok()).collect();
        let [_user, _nice, _system, idle, iowait, ..] = times[..] else { return None };
        is_allowed(number.parse().ok()?).then(|| idle.saturating_add(iowait))
    };
    stat.lines()
        .filter_map(of_line)
        .fold((0, 0), |(count, sum), ticks| (count + 1, sum.saturating_add(ticks)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_jvms_processors_count_as_idle() {
        let stat = "cpu  9 9 9 9 9 9\ncpu0 1 2 3 40 500 6\ncpu2 1 1 1 1 1 1\ncpu3 x\nintr 1 2 3 4 5 6\n";
        assert_eq!(idle_ticks(stat, |number| number == 0), (1, 540));
        assert_eq!(idle_ticks(stat, |_| true), (2, 542));
    }
}
