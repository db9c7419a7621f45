//! Orders byte strings so that those which end alike are neighbours.

use std::ops::Range;

/// The number of bytes at the end that are the same in both.
pub fn common_suffix(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_rchunks::<8>().1.iter().rev().zip(right.as_rchunks::<8>().1.iter().rev());
    let whole = words.take_while(|(left, right)| left == right).count() * 8;
    let rest = left[..left.len() - whole].iter().rev().zip(right[..right.len() - whole].iter().rev());
    whole + rest.take_while(|(left, right)| left == right).count()
}

/// Where a string parts from another, and its next bytes from there: how many, up to 8, and which.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fork {
    common: usize,
    next: u64,
    length: usize,
}

impl Fork {
    fn of(string: &[u8], other: &[u8]) -> Fork {
        let common = common_suffix(string, other);
        let rest = &string[..string.len() - common];
        let (mut next, length) = ([0; 8], rest.len().min(8));
        next[8 - length..].copy_from_slice(&rest[rest.len() - length..]);
        Fork { common, next: u64::from_le_bytes(next), length }
    }
}

/// The positions of `strings`, in an order in which each shares with the one before it the longest ending
/// that it shares with any earlier one.
///
/// A comparison sort would read long common endings again at each comparison. This splits a group by where
/// each member parts from one of them, so each byte is read once.
pub fn grouped(strings: &[&[u8]]) -> impl Iterator<Item = usize> + use<> {
    let mut order: Vec<(Fork, usize)> = (0..strings.len()).map(|at| (Fork::default(), at)).collect();
    let mut groups: Vec<(Range<usize>, usize)> = vec![(0..order.len(), 0)];
    while let Some((range, shared)) = groups.pop() {
        let (mut start, group) = (range.start, &mut order[range]);
        let unread = |at: usize| &strings[at][..strings[at].len() - shared];
        let Some(pivot) = group.get(group.len() / 2).map(|&(_, at)| unread(at)) else { continue };
        group.iter_mut().for_each(|(fork, at)| *fork = Fork::of(unread(*at), pivot));
        group.sort_unstable_by_key(|&(fork, _)| fork);
        for alike in group.chunk_by(|left, right| left.0 == right.0) {
            if let [(Fork { common, length: 8, .. }, _), _, _, ..] = alike {
                groups.push((start..start + alike.len(), shared + common + 8));
            }
            start += alike.len();
        }
    }
    order.into_iter().map(|(_, at)| at)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;

    use super::*;

    proptest::proptest! {
        #[test]
        fn no_earlier_string_ends_more_like_one_than_its_neighbour(parts in vec(vec(1..3u8, 0..8), 0..40)) {
            let strings: Vec<Vec<u8>> =
                parts.iter().map(|parts| parts.iter().flat_map(|&part| [part; 5]).collect()).collect();
            let strings: Vec<&[u8]> = strings.iter().map(Vec::as_slice).collect();
            let mut order: Vec<usize> = grouped(&strings).collect();
            for last in 1..order.len() {
                let with = |earlier: usize| common_suffix(strings[order[earlier]], strings[order[last]]);
                assert_eq!((0..last).map(with).max(), Some(with(last - 1)));
            }
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..strings.len()));
        }
    }
}
