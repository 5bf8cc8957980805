//! Numbers that order the entries of a reading, and stay with them while lines come and go.

use std::{cell::LazyCell, hash::Hash, sync::Arc};

use foldhash::HashMap;

/// Between the keys of a first reading, which leaves room for later entries.
const SPACING: u64 = 1 << 32;
/// New entries that would lie closer than this take their successors along to new keys.
const LEAST_SPACING: u64 = 1 << 8;
/// Until they lie this far apart, so that the next entries find room.
const RESTORED_SPACING: u64 = 1 << 30;

/// One for each entry, rising.
#[derive(Clone, Default)]
pub(super) enum Keys {
    #[default]
    Even,
    Listed(Arc<[u64]>),
}

/// The indexes of the entries that one reading has and the next has not, and the reverse.
#[derive(Default)]
pub(super) struct Turnover {
    pub removed: Vec<usize>,
    pub added: Vec<usize>,
}

impl Keys {
    pub(super) fn key(&self, index: usize) -> u64 {
        match self {
            Self::Even => (index as u64 + 1) * SPACING,
            Self::Listed(keys) => keys[index],
        }
    }

    pub(super) fn index(&self, key: u64) -> Option<usize> {
        match self {
            Self::Even => (key / SPACING).checked_sub(1).map(|index| index as usize),
            Self::Listed(keys) => keys.binary_search(&key).ok(),
        }
    }

    /// The keys of `new`, if these are the keys of `old`. An entry keeps its key if its `content`
    /// and its order stay. `None` once the keys are used up.
    pub(super) fn follow<'a, T, C: Hash + Eq>(
        &self,
        old: &'a [T],
        new: &'a [T],
        content: impl Fn(&'a T) -> C,
    ) -> Option<(Self, Turnover)> {
        let mut keys = Vec::with_capacity(new.len());
        let mut turnover = Turnover::default();
        let (mut next_old, mut needed) = (0, LEAST_SPACING);
        let end = (old.len(), new.len());
        for (was, is) in kept(old, new, content).chain([end]) {
            let low = keys.last().copied().unwrap_or(0);
            let high = match (was, is) == end {
                true => u64::MAX,
                false => self.key(was),
            };
            let added = keys.len()..is;
            let step = SPACING.min((high - low) / (added.len() as u64 + 1));
            if step < needed {
                needed = RESTORED_SPACING;
                continue;
            }
            keys.extend((1..=added.len() as u64).map(|number| low + number * step));
            turnover.added.extend(added);
            turnover.removed.extend(next_old..was);
            if (was, is) == end {
                return Some((Self::Listed(keys.into()), turnover));
            }
            keys.push(high);
            (next_old, needed) = (was + 1, LEAST_SPACING);
        }
        None
    }
}

/// The indexes in `old` and in `new` of entries that both have, rising on both sides.
fn kept<'a, T, C: Hash + Eq>(
    old: &'a [T],
    new: &'a [T],
    content: impl Fn(&'a T) -> C,
) -> impl Iterator<Item = (usize, usize)> {
    let is_same = |&(a, b): &(&'a T, &'a T)| content(a) == content(b);
    let head = old.iter().zip(new).take_while(is_same).count();
    let from_end = old[head..].iter().rev().zip(new[head..].iter().rev());
    let tail = from_end.take_while(is_same).count();
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);

    let indexes = LazyCell::new(|| {
        HashMap::from_iter((head..old_end).map(|index| (content(&old[index]), index)))
    });
    let (mut pairs, mut expected) = (Vec::new(), head);
    for (is, entry) in new.iter().enumerate().take(new_end).skip(head) {
        let was = match expected < old_end && is_same(&(&old[expected], entry)) {
            true => Some(expected),
            false => indexes.get(&content(entry)).copied(),
        };
        pairs.extend(was.map(|was| (was, is)));
        expected = was.map_or(expected, |was| was + 1);
    }
    ((0..head).zip(0..head))
        .chain(longest_rising(&pairs))
        .chain((old_end..old.len()).zip(new_end..))
}

/// The most pairs whose first members rise, so that a moved line counts alone as changed.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    // By length, where the run with the lowest end ends.
    let mut ends: Vec<usize> = Vec::new();
    let mut previous = Vec::with_capacity(pairs.len());
    for (at, &(value, _)) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].0 < value);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = at,
            None => ends.push(at),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |&at| previous[at]);
    let mut run: Vec<_> = backwards.map(|at| pairs[at]).collect();
    run.reverse();
    run
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moved_entry_counts_alone_as_changed() {
        let (_, turnover) = (Keys::Even.follow(b"abcdef", b"aebcdxf", |&c| c)).unwrap();
        assert_eq!((turnover.removed, turnover.added), (vec![4], vec![1, 5]));
    }

    #[test]
    fn entries_added_at_one_spot_stay_in_order_and_disturb_few_others() {
        for spot in [|_| 0, |_| 1, |len| len / 2, |len| len - 1, |len| len] {
            let (mut keys, mut old, mut disturbed) = (Keys::Even, vec![0, 1], 0);
            for entry in 2..500 {
                let mut new = old.clone();
                new.insert(spot(old.len()), entry);
                let (next, turnover) = keys.follow(&old, &new, |&entry| entry).unwrap();
                for (was, entry) in old.iter().enumerate() {
                    let now = next.index(keys.key(was)).map(|is| new[is]);
                    assert!(turnover.removed.contains(&was) || now == Some(*entry));
                }
                assert!(
                    (0..new.len())
                        .map(|i| next.key(i))
                        .is_sorted_by(|a, b| a < b)
                );
                disturbed += turnover.removed.len();
                (keys, old) = (next, new);
            }
            assert!(disturbed < 5000, "{disturbed}");
        }
    }
}
