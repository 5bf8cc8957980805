//! How edits are laid out in etcd. No I/O.
//!
//! One key, the head, lists immutable segments, each of which overrides those before it. A commit
//! writes a segment and then swaps the head, so it is atomic whatever its size. The new segment
//! absorbs those of similar size, which keeps their number logarithmic and drops dead edits.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use dns_wire::Name;
use serde::{Deserialize, Serialize};

use super::stored::{self, Entries, Value};

const FORMAT: u32 = 1;
const RECENT_COMMITS: usize = 64;

/// Stored as JSON, so that `etcdctl get` shows it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    format: u32,
    /// Counts commits.
    pub revision: i64,
    /// Oldest first.
    pub segments: Vec<Label>,
    /// Random numbers that tell the last commits apart, newest first.
    recent: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// Sorts after those of older segments.
    pub id: String,
    pub bytes: usize,
    crc32: u32,
}

/// All edits, or all of their versions, at one revision.
#[derive(Clone)]
pub struct Stack<V> {
    pub head: Head,
    /// The head as etcd has it; `None` before the first commit.
    pub stored_head: Option<Vec<u8>>,
    /// In the order of `head.segments`.
    pub segments: Vec<Arc<Entries<V>>>,
}

impl<V> Default for Stack<V> {
    fn default() -> Self {
        Self {
            head: Head::default(),
            stored_head: None,
            segments: Vec::new(),
        }
    }
}

impl Head {
    pub fn decode(stored: Option<&[u8]>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        const FOREIGN: &str = "it was not written by fabricdns; choose another prefix";
        let Some(bytes) = stored else {
            return Ok(Self::default());
        };
        let Format { format } = serde_json::from_slice(bytes).ok().context(FOREIGN)?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this fabricdns reads {FORMAT}; upgrade this head"
        );
        serde_json::from_slice(bytes).ok().context(FOREIGN)
    }

    /// Whether this head follows from the commit that made `other`, if it can still tell.
    pub fn includes(&self, other: &Self) -> Option<bool> {
        self.includes_commit(other.revision, *other.recent.first()?)
    }

    pub fn includes_commit(&self, revision: i64, nonce: u32) -> Option<bool> {
        let age = usize::try_from(self.revision.checked_sub(revision)?).ok()?;
        Some(*self.recent.get(age)? == nonce)
    }

    pub fn recent(&self) -> &[u32] {
        &self.recent
    }
}

impl Label {
    pub fn decode<V: Value>(&self, bytes: &[u8]) -> Result<Arc<Entries<V>>> {
        ensure!(
            bytes.len() == self.bytes && crc32fast::hash(bytes) == self.crc32,
            "it is incomplete or damaged"
        );
        Ok(Arc::new(stored::decode(bytes)?))
    }
}

impl<V: Value> Stack<V> {
    /// The stack after a commit, and the bytes of its last segment, which is the only new one.
    pub fn push(&self, changes: Vec<(Name, Option<V>)>) -> Result<(Self, Vec<u8>)> {
        let (mut head, mut segments) = (self.head.clone(), self.segments.clone());
        let mut merged = Entries::from_iter(changes);
        while let Some(older) = segments.pop_if(|older| older.len() <= 2 * merged.len()) {
            for (name, edit) in older.iter() {
                merged.entry(name.clone()).or_insert_with(|| edit.clone());
            }
        }
        if segments.is_empty() {
            merged.retain(|_, edit| edit.is_some());
        }
        let bytes = stored::encode(&merged)?;
        let nonce: u32 = rand::random();
        head.format = FORMAT;
        head.revision = head.revision.checked_add(1).context("too many commits")?;
        head.recent.insert(0, nonce);
        head.recent.truncate(RECENT_COMMITS);
        head.segments.truncate(segments.len());
        head.segments.push(Label {
            id: format!("{:016x}-{nonce:08x}", head.revision),
            bytes: bytes.len(),
            crc32: crc32fast::hash(&bytes),
        });
        segments.push(Arc::new(merged));
        let next = Self {
            stored_head: Some(serde_json::to_vec(&head)?),
            head,
            segments,
        };
        Ok((next, bytes))
    }

    /// Stores the fields of `more` in the head too.
    pub fn extend_head(&mut self, more: &impl Serialize) -> Result<()> {
        #[derive(Serialize)]
        struct Extended<'a, T> {
            #[serde(flatten)]
            head: &'a Head,
            #[serde(flatten)]
            more: T,
        }
        let head = &self.head;
        self.stored_head = Some(serde_json::to_vec(&Extended { head, more })?);
        Ok(())
    }

    /// How many of the oldest segments are also those of `head`.
    pub fn shared_with(&self, head: &Head) -> usize {
        let pairs = self.head.segments.iter().zip(&head.segments);
        pairs.take_while(|(ours, theirs)| ours == theirs).count()
    }

    /// The names that may differ between the two, some more than once.
    pub fn names_since<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Name> {
        let shared = self.shared_with(&other.head);
        let unshared = [self, other].map(|stack| stack.segments.iter().skip(shared));
        unshared.into_iter().flatten().flat_map(|s| s.keys())
    }

    /// What turns the entries of `other` into these.
    pub fn changes_since(&self, other: &Self) -> Vec<(Name, Option<V>)> {
        let changed: Entries<V> = (self.names_since(other))
            .filter(|name| self.get(name) != other.get(name))
            .map(|name| (name.clone(), self.get(name).cloned()))
            .collect();
        changed.into_iter().collect()
    }

    pub fn entries(&self) -> HashMap<Name, V> {
        let all = self.changes_since(&Self::default()).into_iter();
        all.filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    pub fn get(&self, name: &Name) -> Option<&V> {
        let mut newest_first = self.segments.iter().rev();
        newest_first.find_map(|s| s.get(name))?.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use dns_names::inventory::{Changes, Edit, Edits};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn change(host: u32, sequence: Option<u64>) -> (Name, Option<Edit>) {
        let edit = sequence.map(|sequence| Edit {
            sequence,
            ..Edit::default()
        });
        (format!("n{host}").parse().unwrap(), edit)
    }

    fn apply(edits: &mut Edits, changes: Changes) {
        for (name, edit) in changes {
            match edit {
                Some(edit) => edits.insert(name, edit),
                None => edits.remove(&name),
            };
        }
    }

    #[test]
    fn a_follower_that_skips_commits_gets_the_same_edits_from_a_bounded_store() {
        let mut random = StdRng::seed_from_u64(1);
        let (mut stack, mut expected) = (Stack::default(), Edits::new());
        let (mut seen, mut followed) = (Stack::default(), Edits::new());
        for step in 0..1000 {
            let changes: Changes = (0..random.random_range(1..8))
                .map(|_| change(random.random_range(0..100), (step % 3 > 0).then_some(step)))
                .collect();
            apply(&mut expected, changes.clone());
            let bytes;
            (stack, bytes) = stack.push(changes).unwrap();
            let head = Head::decode(stack.stored_head.as_deref()).unwrap();
            let stored = head.segments.last().unwrap().decode(&bytes).unwrap();
            assert_eq!(Some(&stored), stack.segments.last());
            assert!(stack.segments.iter().map(|s| s.len()).sum::<usize>() <= 200);
            if random.random_ratio(1, 5) {
                apply(&mut followed, stack.changes_since(&seen));
                assert_eq!(followed, expected);
                seen = stack.clone();
            }
        }
        assert_eq!(stack.entries(), expected);
    }

    #[test]
    fn a_later_head_tells_which_of_two_rival_commits_won() {
        let push = |stack: &Stack<Edit>| stack.push(vec![change(1, Some(1))]).unwrap().0;
        let (winner, loser) = (push(&Stack::default()), push(&Stack::default()));
        let mut later = push(&winner);
        assert_eq!(later.head.includes(&winner.head), Some(true));
        assert_eq!(later.head.includes(&loser.head), Some(false));
        (0..RECENT_COMMITS).for_each(|_| later = push(&later));
        assert_eq!(later.head.includes(&winner.head), None);
    }

    #[test]
    fn newer_foreign_and_damaged_values_are_refused() {
        let error = |text: &str| Head::decode(Some(text.as_bytes())).unwrap_err().to_string();
        assert!(error(r#"{"format": 2}"#).contains("upgrade"));
        assert!(error("hello").contains("another prefix"));
        let (stack, mut bytes) = Stack::default().push(vec![change(1, Some(1))]).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        assert!(stack.head.segments[0].decode::<Edit>(&bytes).is_err());
    }
}
