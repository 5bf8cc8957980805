//! The types in a segment. They are apart from those in memory so that no refactoring changes the
//! format: any change to this file needs a new format number, and a reader for the old one.

use std::collections::HashMap;

use anyhow::Result;
use dns_names::inventory::{self, EditedRecord};
use dns_wire::Name;
use serde::{Deserialize, Serialize};

use crate::storage::stored::{self, WireName};

/// `None` drops the edit that an older segment gives the name.
pub type Entries = HashMap<Name, Option<inventory::Edit>>;

type Segment<'a> = Vec<(WireName<'a>, Option<Edit>)>;

#[derive(Serialize, Deserialize)]
struct Edit {
    sets: Vec<(u16, Vec<Record>)>,
    sequence: u64,
}

/// The type's code, and the record as the state directory has it.
#[derive(Serialize, Deserialize)]
struct Record(u16, stored::Record);

pub fn encode(entries: &Entries) -> Result<Vec<u8>> {
    let entries = entries.iter();
    let segment =
        entries.map(|(name, edit)| (WireName(name.wire()), edit.as_ref().map(Edit::store)));
    Ok(postcard::to_stdvec(&segment.collect::<Segment>())?)
}

pub fn decode(bytes: &[u8]) -> Result<Entries> {
    let segment: Segment = postcard::from_bytes(bytes)?;
    let entries = segment.iter();
    entries
        .map(|(name, edit)| Ok((name.load()?, edit.as_ref().map(Edit::load).transpose()?)))
        .collect()
}

impl Edit {
    fn store(edit: &inventory::Edit) -> Self {
        let record = |r: &EditedRecord| {
            Record(
                r.data.record_type().into(),
                stored::Record::store(&r.data, r.ttl, r.role),
            )
        };
        let sets = edit.sets.iter();
        Self {
            sets: (sets.map(|(&code, set)| (code, set.iter().map(record).collect()))).collect(),
            sequence: edit.sequence,
        }
    }

    fn load(&self) -> Result<inventory::Edit> {
        let sets = self.sets.iter().map(|(code, set)| {
            let records = set.iter().map(|Record(code, record)| record.load(*code));
            Ok((*code, records.collect::<Result<_, _>>()?))
        });
        Ok(inventory::Edit {
            sets: sets.collect::<Result<_>>()?,
            sequence: self.sequence,
        })
    }
}
