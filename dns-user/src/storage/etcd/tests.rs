//! Heads and an etcd without any I/O, against a model that remembers everything.

use std::collections::{BTreeMap, BTreeSet};

use dns_names::inventory::{Edit, Edits};
use dns_wire::Name;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    State,
    ledger::{Ledger, Unversioned},
    state::Step,
    versions::WRITERS,
};

fn name(number: u32) -> Name {
    format!("n{number}").parse().unwrap()
}

fn edit(value: u16) -> Edit {
    let sets = [(value, Vec::new())].into();
    Edit { sets, sequence: 0 }
}

fn values(edits: &Edits) -> BTreeMap<Name, u16> {
    let value = |edit: &Edit| *edit.sets.keys().next().unwrap();
    (edits.iter().map(|(name, edit)| (name.clone(), value(edit)))).collect()
}

#[track_caller]
fn assert_holds(etcd: &State, expected: &[(u32, u16)]) {
    let expected = expected.iter().map(|&(n, value)| (name(n), value));
    assert_eq!(values(&etcd.edits()), expected.collect());
}

/// A commit by version 0.1.0.
fn write_without_versions(etcd: &mut State, number: u32, value: Option<u16>) {
    let changes = vec![(name(number), value.map(edit))];
    etcd.edits = etcd.edits.push(changes).unwrap().0;
}

#[derive(Clone)]
struct Head {
    ledger: Ledger,
    writer: u64,
    /// Its clock, which stands still.
    now: u64,
    may_have_lost_edits: bool,
}

impl Head {
    fn new(now: u64) -> Self {
        Self {
            ledger: Ledger::default(),
            writer: rand::random(),
            now,
            may_have_lost_edits: false,
        }
    }

    fn holding(edits: &[(u32, u16)], cached_at: Option<u64>) -> Self {
        let mut head = Self::new(1000);
        let edits = edits.iter().map(|&(n, v)| (name(n), edit(v))).collect();
        head.ledger.start_from(Unversioned { edits, cached_at });
        head
    }

    fn restart(&mut self) {
        let old = std::mem::take(&mut self.ledger);
        let changes = old.versions.into_iter().map(|(name, v)| (name, Some(v)));
        self.ledger.apply(Step {
            clock: old.clock,
            changes: changes.collect(),
        });
        self.writer = rand::random();
    }

    fn meet(&mut self, etcd: &mut State) {
        let found = etcd.clone();
        if let Some(step) = self.ledger.merge(etcd, self.writer, self.now) {
            *etcd = etcd.push(step).unwrap().state;
        }
        self.may_have_lost_edits |= self.ledger.may_lose_edits(&found, etcd);
        self.ledger.sync(etcd.clone());
        assert_eq!(self.ledger.merge(etcd, self.writer, self.now), None);
    }

    fn write(&mut self, etcd: &mut State, number: u32, value: Option<u16>) {
        self.meet(etcd);
        let changes = vec![(name(number), value.map(edit))];
        let step = etcd.write(&changes, &[], self.writer, self.now);
        *etcd = etcd.push(step).unwrap().state;
        self.ledger.sync(etcd.clone());
    }

    fn conflicts(&self) -> Vec<Name> {
        (self.ledger.conflicts().map(|(name, _)| name.clone())).collect()
    }
}

/// One edit, and all that had been seen where it was made.
struct Event {
    name: Name,
    value: Option<u16>,
    after: BTreeSet<usize>,
}

/// For each name, the values of the edits in `seen` that no other there has followed.
fn last_values(events: &[Event], seen: &BTreeSet<usize>) -> BTreeMap<Name, BTreeSet<Option<u16>>> {
    let mut last = BTreeMap::<_, BTreeSet<_>>::new();
    for &id in seen {
        let Event { name, value, .. } = &events[id];
        let follows =
            |&other: &usize| events[other].name == *name && events[other].after.contains(&id);
        if !seen.iter().any(follows) {
            last.entry(name.clone()).or_default().insert(*value);
        }
    }
    last
}

#[test]
fn whatever_is_lost_or_restored_the_heads_keep_exactly_the_edits_that_nothing_has_followed() {
    let mut conflicts = 0;
    for seed in 0..150 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut events = Vec::new();
        // Each comes with the events that it has seen.
        let mut heads = [5, 1000, 1020].map(|now| (Head::new(now), BTreeSet::new()));
        let mut etcd = (State::default(), BTreeSet::new());
        let (mut snapshot, mut old_heads) = (etcd.clone(), heads.clone());
        for turn in 0..63 {
            let is_last_round = turn >= 60;
            let at = if is_last_round {
                turn - 60
            } else {
                random.random_range(0..3)
            };
            match if is_last_round {
                6
            } else {
                random.random_range(0..16)
            } {
                0 => etcd = Default::default(),
                1 => snapshot = etcd.clone(),
                2 => etcd = snapshot.clone(),
                3 => heads[at].0.restart(),
                4 => old_heads[at] = heads[at].clone(),
                5 => {
                    heads[at] = old_heads[at].clone();
                    heads[at].0.restart();
                }
                action => {
                    let (head, seen) = &mut heads[at];
                    head.meet(&mut etcd.0);
                    etcd.1.extend(seen.iter());
                    if action > 8 {
                        let number = random.random_range(0..5);
                        let value = random.random_ratio(2, 3).then(|| random.random_range(1..5));
                        head.write(&mut etcd.0, number, value);
                        let (name, after) = (name(number), etcd.1.clone());
                        etcd.1.insert(events.len());
                        events.push(Event { name, value, after });
                    }
                    seen.clone_from(&etcd.1);
                    let served = values(&etcd.0.edits());
                    for (name, last) in last_values(&events, seen) {
                        let kept = BTreeSet::from_iter(last.iter().flatten());
                        let versions = head.ledger.versions.get(&name);
                        let all = versions.iter().flat_map(|versions| versions.all());
                        let found = BTreeSet::from_iter(all.flat_map(|v| v.edit.sets.keys()));
                        assert_eq!(found, kept, "seed {seed}, {name}");
                        assert_eq!(served.contains_key(&name), !kept.is_empty());
                        assert!(served.get(&name).is_none_or(|value| kept.contains(value)));
                        let is_reported = head.conflicts().contains(&name);
                        assert!(is_reported || kept.len() < 2, "seed {seed}, {name}");
                        assert!(!is_reported || last.len() > 1, "seed {seed}, {name}");
                        conflicts += usize::from(is_reported);
                    }
                }
            }
        }
        let revision = etcd.0.edits.head.revision;
        heads
            .iter_mut()
            .for_each(|(head, _)| head.meet(&mut etcd.0));
        assert_eq!(etcd.0.edits.head.revision, revision, "seed {seed}");
        for (head, _) in &heads {
            assert_eq!(head.ledger.versions, heads[0].0.ledger.versions);
            assert!(!head.may_have_lost_edits);
        }
    }
    assert!(conflicts > 100);
}

#[test]
fn a_change_wins_over_a_reset_that_did_not_see_it_and_is_reported_until_it_is_confirmed() {
    for resetter_is_first in [true, false] {
        let (mut a, mut b, mut etcd) = (Head::new(1), Head::new(1), State::default());
        a.write(&mut etcd, 1, Some(1));
        b.meet(&mut etcd);
        a.write(&mut etcd, 1, Some(2));
        b.write(&mut State::default(), 1, None);
        let (mut late, mut etcd) = (b.clone(), State::default());
        if resetter_is_first {
            b.meet(&mut etcd);
        }
        a.meet(&mut etcd);
        b.meet(&mut etcd);
        assert_holds(&etcd, &[(1, 2)]);
        assert_eq!(b.conflicts(), [name(1)]);
        let step = etcd.write(&Vec::new(), &[name(1)], b.writer, 1);
        etcd = etcd.push(step).unwrap().state;
        late.meet(&mut etcd);
        assert_holds(&etcd, &[(1, 2)]);
        assert_eq!(late.conflicts(), []);
    }
}

#[test]
fn commits_of_a_head_without_versions_are_followed_and_outlast_a_loss() {
    let (mut a, mut etcd) = (Head::new(1), State::default());
    (1..=3).for_each(|n| write_without_versions(&mut etcd, n, Some(1)));
    let before_the_upgrade = etcd.clone();
    write_without_versions(&mut etcd, 3, None);
    a.write(&mut etcd, 4, Some(1));
    let mut stale = a.clone();
    stale.restart();
    write_without_versions(&mut etcd, 1, None);
    write_without_versions(&mut etcd, 2, Some(2));
    a.meet(&mut etcd);
    assert_holds(&etcd, &[(2, 2), (4, 1)]);
    for mut etcd in [State::default(), before_the_upgrade] {
        let mut a = a.clone();
        stale.clone().meet(&mut etcd);
        a.meet(&mut etcd);
        assert_holds(&etcd, &[(2, 2), (4, 1)]);
        assert_eq!(a.conflicts(), []);
    }
}

#[test]
fn a_head_without_versions_that_commits_to_a_restored_etcd_takes_no_edit_away() {
    let (mut a, mut etcd) = (Head::new(1), State::default());
    a.write(&mut etcd, 1, Some(1));
    let snapshot = etcd.clone();
    a.write(&mut etcd, 2, Some(1));
    for mut etcd in [snapshot, State::default()] {
        write_without_versions(&mut etcd, 3, Some(1));
        a.clone().meet(&mut etcd);
        assert_holds(&etcd, &[(1, 1), (2, 1), (3, 1)]);
    }
}

#[test]
fn local_edits_join_etcds_once() {
    let (mut a, mut etcd) = (Head::new(1), State::default());
    a.write(&mut etcd, 1, Some(1));
    let local = Head::holding(&[(2, 1), (3, 1)], None);
    local.clone().meet(&mut etcd);
    a.write(&mut etcd, 2, None);
    local.clone().meet(&mut etcd);
    assert_holds(&etcd, &[(1, 1), (3, 1)]);
}

#[test]
fn a_cache_without_versions_joins_a_history_that_began_later_and_else_is_kept_aside() {
    for (cached_at, is_joined) in [(499, true), (501, false)] {
        let mut etcd = State::default();
        Head::new(500).write(&mut etcd, 1, Some(1));
        let mut upgraded = Head::holding(&[(1, 1), (2, 1)], Some(cached_at));
        upgraded.meet(&mut etcd);
        assert_eq!(etcd.edit(&name(2)).is_some(), is_joined);
        assert_eq!(upgraded.may_have_lost_edits, !is_joined);
        assert_eq!(upgraded.conflicts(), []);
    }
}

#[test]
fn many_restarts_leave_a_bounded_clock_and_a_head_that_missed_them_all_keeps_a_backup() {
    let (mut a, mut etcd) = (Head::new(1), State::default());
    a.write(&mut etcd, 1, Some(1));
    a.write(&mut etcd, 2, Some(1));
    let (mut long_gone, mut just_gone) = (a.clone(), a.clone());
    for turn in 0..2 * WRITERS {
        just_gone = a.clone();
        a.restart();
        a.write(&mut etcd, 3, Some(turn as u16));
    }
    a.write(&mut etcd, 1, None);
    assert!(etcd.versions.stored_head.as_ref().unwrap().len() < 12_000);
    for head in [&mut long_gone, &mut just_gone] {
        head.restart();
        head.meet(&mut etcd);
        assert_holds(&etcd, &[(2, 1), (3, 2 * WRITERS as u16 - 1)]);
    }
    assert!(long_gone.may_have_lost_edits && !just_gone.may_have_lost_edits);
}
