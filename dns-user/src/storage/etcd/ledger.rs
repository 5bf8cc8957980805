//! The versions that one head last had from etcd, and what etcd lacks of them. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use dns_names::inventory::{Edit, Edits};
use dns_wire::Name;

use super::{
    state::{State, Step},
    stored,
    versions::{Clock, Dot, Side, Versions},
};

#[derive(Clone, Default)]
pub struct Ledger {
    pub(super) clock: Clock,
    pub(super) versions: HashMap<Name, Versions>,
    conflicts: BTreeSet<Name>,
    /// The state that has these very versions, once this run has seen one.
    synced: Option<State>,
    /// Edits that the start found, and that have no version here.
    unversioned: Unversioned,
}

#[derive(Clone, Default)]
pub struct Unversioned {
    pub edits: Edits,
    /// In Unix milliseconds, when they last came from etcd. `None` if they were made here.
    pub cached_at: Option<u64>,
}

impl Ledger {
    pub(super) fn start_from(&mut self, mut served: Unversioned) {
        (served.edits)
            .retain(|name, edit| self.versions.get(name).map(Versions::served) != Some(edit));
        self.unversioned = served;
    }

    pub fn synced(&self) -> Option<&State> {
        self.synced.as_ref()
    }

    pub fn conflicts(&self) -> impl ExactSizeIterator<Item = (&Name, &Versions)> {
        (self.conflicts.iter()).map(|name| (name, &self.versions[name]))
    }

    /// What etcd needs so that it follows from our history too. `None` if it does already.
    pub fn merge(&self, state: &State, writer: u64, now: u64) -> Option<Step> {
        let claimed = self.claim_unversioned(state);
        let ours = claimed.as_ref().unwrap_or(self);
        let names = ours.names_since_sync(state);

        // A snapshot from before there were versions, which our history has come through.
        let last_commit = state.edits.head.recent().first();
        let is_ancestor = state.versions.stored_head.is_none()
            && last_commit.is_some_and(|nonce| ours.clock.unversioned.contains(nonce));
        let (mut their_clock, dot) = (state.clock.clone(), ours.dot_for(state, writer, now));
        if !is_ancestor && names.iter().any(|name| state.lacks_version(name)) {
            their_clock.add(dot);
        }
        if state.versions.stored_head.is_none() && last_commit.is_some() {
            their_clock.began = Some(0);
            (their_clock.unversioned).extend(state.edits.head.recent());
        }

        let we_have_news = ours.clock.has_news_for(&their_clock);
        let they_have_news = their_clock.has_news_for(&ours.clock);
        let join = |name: Name| {
            let (stored, lacks_version) = (state.versions.get(&name), state.lacks_version(&name));
            let theirs = match lacks_version && !is_ancestor {
                true => state.version(&name, dot, state.edit(&name).cloned()),
                false => stored.cloned(),
            };
            let joined = Versions::join(
                Side {
                    versions: ours.versions.get(&name),
                    clock: &ours.clock,
                    has_news: we_have_news,
                },
                Side {
                    versions: theirs.as_ref(),
                    clock: &their_clock,
                    has_news: they_have_news,
                },
            );
            (lacks_version || joined.as_ref() != stored).then_some((name, joined))
        };
        let changes = Vec::from_iter(names.into_iter().filter_map(join));
        let mut clock = ours.clock.join(&their_clock);
        if changes.is_empty() && clock == state.clock {
            return None;
        }
        clock.began.get_or_insert(now);
        Some(Step { clock, changes })
    }

    /// Whether taking the edits of `merged` may lose some that etcd has never had. `found` is
    /// what [`Self::merge`] was given.
    pub fn may_lose_edits(&self, found: &State, merged: &State) -> bool {
        let is_lost =
            |name: &Name, edit: &Edit| merged.edit(name).is_none_or(|new| new.sets != edit.sets);
        let mut unversioned = self.unversioned.edits.iter();
        let mut versioned = self.versions.iter();
        (!self.is_unversioned_new_to(found) && unversioned.any(|(name, edit)| is_lost(name, edit)))
            || (found.clock.has_lost_track_of(&self.clock)
                && versioned.any(|(name, versions)| is_lost(name, versions.served())))
    }

    /// Takes the versions of a state that needs no merge, and returns what has changed.
    pub(super) fn sync(&mut self, state: State) -> Step {
        let changes = self
            .names_since_sync(&state)
            .into_iter()
            .filter_map(|name| {
                let versions = state.versions.get(&name);
                (versions != self.versions.get(&name)).then(|| (name, versions.cloned()))
            });
        let step = Step {
            clock: state.clock.clone(),
            changes: changes.collect(),
        };
        self.apply(step.clone());
        (self.synced, self.unversioned) = (Some(state), Unversioned::default());
        step
    }

    pub(super) fn apply(&mut self, step: Step) {
        self.clock = step.clock;
        for (name, versions) in step.changes {
            match versions.as_ref().is_some_and(Versions::is_conflict) {
                true => self.conflicts.insert(name.clone()),
                false => self.conflicts.remove(&name),
            };
            match versions {
                Some(versions) => self.versions.insert(name, versions),
                None => self.versions.remove(&name),
            };
        }
    }

    fn names_since_sync(&self, state: &State) -> HashSet<Name> {
        match &self.synced {
            Some(synced) => state.names_since(synced),
            None => {
                let mut names = state.names_since(&State::default());
                names.extend(self.versions.keys().cloned());
                names
            }
        }
    }

    /// The dot for what a head without versions has committed to `state`.
    fn dot_for(&self, state: &State, writer: u64, now: u64) -> Dot {
        if state.versions.stored_head.is_none() {
            // Nothing says how old these edits are, so they yield to any others.
            let (time, writer) = (self.clock.first_free(), rand::random());
            return Dot { time, writer };
        }
        // Our own dot would claim that `state` has seen our earlier commits.
        let has_seen_ours = state.clock.time_of(writer) == self.clock.time_of(writer);
        let writer = if has_seen_ours {
            writer
        } else {
            rand::random()
        };
        self.clock.join(&state.clock).next(writer, now)
    }

    /// Whether the edits without a version cannot have come from the history that etcd holds.
    fn is_unversioned_new_to(&self, state: &State) -> bool {
        let is_before_its_start = |cached_at| match state.clock.began {
            Some(began) => cached_at < began,
            None => state.edits.stored_head.is_none(),
        };
        self.clock == Clock::default() && self.unversioned.cached_at.is_none_or(is_before_its_start)
    }

    /// A ledger that has the edits without a version as one commit, if etcd should get them.
    fn claim_unversioned(&self, state: &State) -> Option<Self> {
        let Unversioned { edits, cached_at } = &self.unversioned;
        if edits.is_empty() || !self.is_unversioned_new_to(state) {
            return None;
        }
        // The same edits have the same writer, so that they are given only once.
        let writer = stored::fingerprint(edits);
        if state.clock.time_of(writer).is_some() {
            return None;
        }
        let time = cached_at.unwrap_or(0).max(state.clock.first_free());
        let (dot, mut claimed) = (Dot { time, writer }, Self::default());
        claimed.clock.add(dot);
        for (name, edit) in edits {
            let versions = Versions::write(None, dot, Some(edit.clone()));
            claimed.versions.extend(versions.map(|v| (name.clone(), v)));
        }
        Some(claimed)
    }
}
