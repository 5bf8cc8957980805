//! The types on disk. They are apart from those in memory so that no refactoring changes the
//! format: any change to this file needs a new version, and a reader for the old one.

use std::borrow::Cow;

use dns_names::{
    inventory,
    inventory::{EditedRecord, Role},
};
use dns_wire::{Data, Name};
use serde::{Deserialize, Serialize};

use super::format::FormatError;

/// The journal's first frame, which is rewritten in place and so has a fixed size.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    /// The length of the file up to which every frame is known to have been synced.
    #[serde(with = "postcard::fixint::le")]
    pub synced: u64,
    #[serde(with = "postcard::fixint::le")]
    pub serial: u32,
}

/// One atomic step of edits.
#[derive(Serialize, Deserialize)]
pub(super) struct Step<'a> {
    pub serial: u32,
    #[serde(borrow)]
    pub changes: Vec<(WireName<'a>, Option<Edit>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Edit {
    sequence: u64,
    sets: Vec<(u16, Vec<Record>)>,
}

/// A copy's first frame. The statements follow in frames of their own.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline<'a> {
    pub statements: u64,
    pub files: Cow<'a, [String]>,
    pub warnings: Vec<String>,
    /// Name, target and place.
    #[serde(borrow)]
    pub references: Vec<(WireName<'a>, WireName<'a>, Place)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Statement<'a> {
    #[serde(borrow)]
    name: WireName<'a>,
    record_type: u16,
    record: Record,
    place: Place,
}

/// When a replica's primary last confirmed the copy, and when it expires, in Unix milliseconds.
#[derive(Serialize, Deserialize)]
pub(super) struct Validity {
    pub confirmed: u64,
    pub until: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WireName<'a>(pub &'a [u8]);

/// File and line.
#[derive(Serialize, Deserialize)]
pub(super) struct Place(u32, u32);

/// Segments in etcd hold this too.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    wire: Vec<u8>,
    ttl: Option<u32>,
    role: u8,
}

impl WireName<'_> {
    pub(super) fn load(&self) -> Result<Name, FormatError> {
        match Name::read(self.0) {
            Ok((name, [])) => Ok(name),
            _ => Err(FormatError::Damaged("a name is malformed")),
        }
    }
}

impl Place {
    pub(super) fn store(place: inventory::Place) -> Self {
        Self(place.file, place.line)
    }

    pub(super) fn load(&self) -> inventory::Place {
        let &Self(file, line) = self;
        inventory::Place { file, line }
    }
}

impl Record {
    pub(super) fn store(data: &Data, ttl: Option<u32>, role: Role) -> Self {
        let role = match role {
            Role::Host => 0,
            Role::Alias => 1,
            Role::Plain => 2,
        };
        let wire = data.to_wire().into_vec();
        Self { wire, ttl, role }
    }

    pub(super) fn load(&self, record_type: u16) -> Result<EditedRecord, FormatError> {
        const MALFORMED: FormatError = FormatError::Damaged("a record is malformed");
        Ok(EditedRecord {
            data: Data::from_wire(record_type.into(), &self.wire).map_err(|_| MALFORMED)?,
            ttl: self.ttl,
            role: match self.role {
                0 => Role::Host,
                1 => Role::Alias,
                2 => Role::Plain,
                _ => return Err(MALFORMED),
            },
        })
    }
}

impl Edit {
    pub(super) fn store(edit: &inventory::Edit) -> Self {
        let record = |r: &EditedRecord| Record::store(&r.data, r.ttl, r.role);
        let sets = edit.sets.iter();
        Self {
            sequence: edit.sequence,
            sets: (sets.map(|(&code, set)| (code, set.iter().map(record).collect()))).collect(),
        }
    }

    pub(super) fn load(&self) -> Result<inventory::Edit, FormatError> {
        let sets = self.sets.iter().map(|(code, set)| {
            let records = set.iter().map(|record| record.load(*code));
            Ok((*code, records.collect::<Result<_, _>>()?))
        });
        Ok(inventory::Edit {
            sets: sets.collect::<Result<_, _>>()?,
            sequence: self.sequence,
        })
    }
}

impl<'a> Statement<'a> {
    pub(super) fn store(statement: &'a inventory::Statement) -> Self {
        Self {
            name: WireName(statement.name.wire()),
            record_type: statement.data.record_type().into(),
            record: Record::store(&statement.data, statement.ttl, statement.role),
            place: Place::store(statement.place),
        }
    }

    pub(super) fn load(&self) -> Result<inventory::Statement, FormatError> {
        let EditedRecord { data, ttl, role } = self.record.load(self.record_type)?;
        Ok(inventory::Statement {
            name: self.name.load()?,
            data,
            ttl,
            role,
            place: self.place.load(),
        })
    }
}
