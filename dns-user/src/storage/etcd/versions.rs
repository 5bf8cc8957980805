//! Which edit of a name follows from which, and how two histories join. No I/O.
//!
//! These are dotted version vectors. Each commit has a [`Dot`], and a [`Clock`] says which commits
//! a state has seen. An edit that a state has seen and no longer holds was replaced or dropped
//! there, so nothing needs to be kept of a dropped edit.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use dns_names::inventory::Edit;
use serde::{Deserialize, Serialize};

/// The writers that a clock tells apart.
pub const WRITERS: usize = 256;
/// The rival edits that are kept for one name.
const RIVALS: usize = 8;

/// Names one commit. Dots are stored, so a change here needs a new format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dot {
    /// Unix milliseconds, or later if the writer had seen a later commit.
    pub time: u64,
    /// One run of one daemon, which has seen all of its own earlier commits.
    pub writer: u64,
}

/// The commits that a state follows from. Clocks are stored, so a change here needs a new format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// The time of each writer's last commit.
    writers: BTreeMap<u64, u64>,
    /// All commits up to this time count as seen, since their writers have been forgotten.
    floor: u64,
    /// The time of the first commit to an empty etcd, or 0 if a head without versions made it.
    pub began: Option<u64>,
    /// The random numbers of the last commits that were made before there were versions.
    pub unversioned: BTreeSet<u32>,
}

impl Clock {
    pub fn covers(&self, dot: Dot) -> bool {
        dot.time <= self.time_of(dot.writer).unwrap_or(self.floor)
    }

    pub fn time_of(&self, writer: u64) -> Option<u64> {
        self.writers.get(&writer).copied()
    }

    /// The earliest time that a new writer can have.
    pub fn first_free(&self) -> u64 {
        self.floor.saturating_add(1)
    }

    /// The dot of a commit that follows all that this clock has seen.
    pub fn next(&self, writer: u64, now: u64) -> Dot {
        let last = self.writers.values().copied().fold(self.floor, u64::max);
        let time = now.max(last.saturating_add(1));
        Dot { time, writer }
    }

    pub fn add(&mut self, dot: Dot) {
        let time = self.writers.entry(dot.writer).or_default();
        *time = dot.time.max(*time);
    }

    pub fn join(&self, other: &Self) -> Self {
        let mut joined = self.clone();
        other.dots().for_each(|dot| joined.add(dot));
        joined.floor = self.floor.max(other.floor);
        joined.began = self.began.into_iter().chain(other.began).min();
        let unversioned = self.unversioned.union(&other.unversioned);
        joined.unversioned = unversioned.copied().take(WRITERS).collect();
        joined.forget_oldest();
        joined
    }

    pub fn forget_oldest(&mut self) {
        let mut times = Vec::from_iter(self.writers.values().copied());
        times.sort_unstable_by_key(|&time| Reverse(time));
        self.floor = self.floor.max(times.get(WRITERS).copied().unwrap_or(0));
        self.writers.retain(|_, time| *time > self.floor);
    }

    /// Whether it has seen a commit that `other` has not.
    pub fn has_news_for(&self, other: &Self) -> bool {
        self.dots().any(|dot| !other.covers(dot))
    }

    /// Whether it may take commits of `other` for seen only because it has forgotten so much.
    pub fn has_lost_track_of(&self, other: &Self) -> bool {
        other.dots().any(|dot| dot.time <= self.floor)
            && other.dots().all(|dot| self.time_of(dot.writer).is_none())
    }

    fn dots(&self) -> impl Iterator<Item = Dot> {
        (self.writers.iter()).map(|(&writer, &time)| Dot { time, writer })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    pub dot: Dot,
    /// The commit since which the name has had an edit, if that is an earlier one.
    pub since: Option<Dot>,
    /// Another history dropped the edit that this one changed.
    pub was_dropped: bool,
    pub edit: Edit,
}

/// The edits of one name that no other has replaced: one, unless histories have joined. The
/// latest comes first, and is served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Versions(Arc<[Version]>);

/// What one history has for a name, and all that it has seen.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub versions: Option<&'a Versions>,
    pub clock: &'a Clock,
    /// Whether it has seen a commit that the other side has not.
    pub has_news: bool,
}

impl Versions {
    pub fn new(mut all: Vec<Version>) -> Option<Self> {
        all.sort_by_key(|version| Reverse(version.dot));
        all.dedup_by(|again, first| {
            let is_same = again.dot == first.dot;
            first.was_dropped |= is_same && again.was_dropped;
            is_same
        });
        all.truncate(RIVALS);
        (!all.is_empty()).then(|| Self(all.into()))
    }

    /// What a commit leaves of a name that had `old`.
    pub fn write(old: Option<&Self>, dot: Dot, edit: Option<Edit>) -> Option<Self> {
        // After a conflict the name starts afresh, so that the same drop is not reported again.
        let old = old.filter(|old| !old.is_conflict()).map(|old| &old.0[0]);
        let version = Version {
            dot,
            since: old.map(|old| old.since.unwrap_or(old.dot)),
            was_dropped: false,
            edit: edit?,
        };
        Some(Self([version].into()))
    }

    /// Keeps what both have, and what one has and the other has never seen.
    pub fn join(one: Side, other: Side) -> Option<Self> {
        if one.versions == other.versions {
            return one.versions.cloned();
        }
        Self::new(one.survivors(other).chain(other.survivors(one)).collect())
    }

    pub fn all(&self) -> &[Version] {
        &self.0
    }

    pub fn served(&self) -> &Edit {
        &self.0[0].edit
    }

    /// The edits that differ from the one served.
    pub fn rivals(&self) -> impl Iterator<Item = &Edit> {
        let edits = self.0.iter().skip(1).map(|version| &version.edit);
        edits.filter(|edit| edit.sets != self.served().sets)
    }

    pub fn is_conflict(&self) -> bool {
        self.rivals().next().is_some() || self.0.iter().any(|version| version.was_dropped)
    }
}

impl<'a> Side<'a> {
    fn all(self) -> &'a [Version] {
        self.versions.map_or(&[], Versions::all)
    }

    fn survivors(self, other: Self) -> impl Iterator<Item = Version> {
        let survives = move |version: &&Version| {
            !other.clock.covers(version.dot) || other.all().iter().any(|v| v.dot == version.dot)
        };
        self.all().iter().filter(survives).map(move |version| {
            let knew_the_name = version.since.is_some_and(|dot| other.clock.covers(dot));
            let was_dropped = other.has_news && other.versions.is_none() && knew_the_name;
            Version {
                was_dropped: version.was_dropped || was_dropped,
                ..version.clone()
            }
        })
    }
}
