//! The types in a segment. They are apart from those in memory so that no refactoring changes the
//! format: any change to this file needs a new format number, and a reader for the old one.

use std::collections::HashMap;

use anyhow::Result;
use dns_names::inventory::{self, EditedRecord, Edits};
use dns_wire::Name;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    state,
    versions::{self, Clock, Dot, Versions},
};
use crate::storage::{
    format::{self, FormatError},
    stable_hash,
    stored::{self, WireName},
};

/// `None` drops what an older segment gives the name.
pub type Entries<V> = HashMap<Name, Option<V>>;

type Segment<'a, S> = Vec<(WireName<'a>, Option<S>)>;

/// What a stack holds for a name.
pub trait Value: Clone + PartialEq + Send + Sync + 'static {
    type Stored: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Stored;
    fn load(stored: &Self::Stored) -> Result<Self, FormatError>;
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    sets: Vec<(u16, Vec<Record>)>,
    sequence: u64,
}

/// The type's code, and the record as the state directory has it.
#[derive(Serialize, Deserialize)]
struct Record(u16, stored::Record);

#[derive(Serialize, Deserialize)]
pub struct Version {
    dot: Dot,
    since: Option<Dot>,
    was_dropped: bool,
    edit: Edit,
}

/// A frame of the journal of versions in the state directory.
#[derive(Serialize, Deserialize)]
pub struct Step<'a> {
    clock: Clock,
    #[serde(borrow)]
    changes: Segment<'a, Vec<Version>>,
}

pub fn encode<V: Value>(entries: &Entries<V>) -> Result<Vec<u8>> {
    let entries = entries.iter().map(|(name, value)| (name, value.as_ref()));
    Ok(postcard::to_stdvec(&store(entries))?)
}

pub fn decode<V: Value>(bytes: &[u8]) -> Result<Entries<V>> {
    Ok(load(&postcard::from_bytes(bytes)?)?)
}

/// The same for the same edits, in any order and in any build.
pub fn fingerprint(edits: &Edits) -> u64 {
    // Only a sequence of unknown length fails to encode.
    let encode = |(name, edit): (&Name, &inventory::Edit)| {
        postcard::to_stdvec(&(name.wire(), edit.store())).unwrap_or_default()
    };
    let mut entries = Vec::from_iter(edits.iter().map(encode));
    entries.sort_unstable();
    stable_hash(entries.into_iter().flatten())
}

fn store<'a, V: Value>(
    entries: impl Iterator<Item = (&'a Name, Option<&'a V>)>,
) -> Segment<'a, V::Stored> {
    (entries.map(|(name, value)| (WireName(name.wire()), value.map(V::store)))).collect()
}

fn load<V: Value, C: FromIterator<(Name, Option<V>)>>(
    segment: &Segment<V::Stored>,
) -> Result<C, FormatError> {
    (segment.iter())
        .map(|(name, value)| Ok((name.load()?, value.as_ref().map(V::load).transpose()?)))
        .collect()
}

impl<'a> Step<'a> {
    pub fn frame(
        clock: &Clock,
        changes: impl Iterator<Item = (&'a Name, Option<&'a Versions>)>,
    ) -> Result<Vec<u8>> {
        let (clock, changes, mut bytes) = (clock.clone(), store(changes), Vec::new());
        format::push_frame(&mut bytes, &Self { clock, changes })?;
        Ok(bytes)
    }

    pub fn load(self) -> Result<state::Step, FormatError> {
        Ok(state::Step {
            changes: load(&self.changes)?,
            clock: self.clock,
        })
    }
}

impl Value for inventory::Edit {
    type Stored = Edit;

    fn store(&self) -> Edit {
        let record = |r: &EditedRecord| {
            Record(
                r.data.record_type().into(),
                stored::Record::store(&r.data, r.ttl, r.role),
            )
        };
        let sets = self.sets.iter();
        Edit {
            sets: (sets.map(|(&code, set)| (code, set.iter().map(record).collect()))).collect(),
            sequence: self.sequence,
        }
    }

    fn load(edit: &Edit) -> Result<Self, FormatError> {
        let sets = edit.sets.iter().map(|(code, set)| {
            let records = set.iter().map(|Record(code, record)| record.load(*code));
            Ok((*code, records.collect::<Result<_, _>>()?))
        });
        Ok(Self {
            sets: sets.collect::<Result<_, _>>()?,
            sequence: edit.sequence,
        })
    }
}

impl Value for Versions {
    type Stored = Vec<Version>;

    fn store(&self) -> Vec<Version> {
        let store = |version: &versions::Version| Version {
            dot: version.dot,
            since: version.since,
            was_dropped: version.was_dropped,
            edit: version.edit.store(),
        };
        self.all().iter().map(store).collect()
    }

    fn load(all: &Vec<Version>) -> Result<Self, FormatError> {
        let load = |version: &Version| {
            Ok(versions::Version {
                dot: version.dot,
                since: version.since,
                was_dropped: version.was_dropped,
                edit: Value::load(&version.edit)?,
            })
        };
        Self::new(all.iter().map(load).collect::<Result<_, _>>()?)
            .ok_or(FormatError::Damaged("a name has no version"))
    }
}
