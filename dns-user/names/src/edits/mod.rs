//! What the `host` and `record` commands and dynamic updates mean: the changes that they make.

mod aliases;
mod draft;
mod hosts;
mod import;
mod notes;
mod pointers;
mod records;
mod rrsets;
mod runs;
pub mod update;

use anyhow::Result;
use dns_wire::Name;
use serde::{Deserialize, Serialize};

pub(crate) use self::aliases::aliases_of;
use self::draft::Draft;
pub use self::{import::Import, records::record_name};
use crate::{
    inventory::{Changes, Reading},
    snapshot::Snapshot,
};

/// Names stay as they were typed, since only the daemon knows the domain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    AddHosts {
        names: String,
        addresses: Vec<String>,
        replace: bool,
    },
    RemoveHosts {
        names: String,
    },
    ResetHosts {
        names: String,
    },
    ImportHosts {
        hosts: Import,
        replace: bool,
    },
    AddRecord {
        record: String,
    },
    RemoveRecord {
        name: String,
        record_type: Option<String>,
    },
}

impl Request {
    /// Imports the hosts of a file that the client has read. A faulty line refuses all of it.
    pub fn import(reading: &Reading, replace: bool) -> Result<Self> {
        let hosts = Import::new(reading)?;
        Ok(Self::ImportHosts { hosts, replace })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// Empty if all is already as asked.
    pub changes: Changes,
    /// The names that were asked for, and whose edit is as asked already.
    pub confirmed: Vec<Name>,
    /// What the administrator may not expect.
    pub notes: Vec<String>,
}

impl From<Changes> for Plan {
    fn from(changes: Changes) -> Self {
        Self {
            changes,
            ..Self::default()
        }
    }
}

pub fn plan(snapshot: &Snapshot, request: &Request) -> Result<Plan> {
    let domain = snapshot.domain();
    let mut draft = Draft::new(snapshot);
    match request {
        Request::AddHosts {
            names,
            addresses,
            replace,
        } => hosts::add(&mut draft, &runs::pair(names, addresses, domain)?, *replace)?,
        Request::RemoveHosts { names } => hosts::remove(&mut draft, &runs::hosts(names, domain)?),
        Request::ResetHosts { names } => hosts::reset(&mut draft, &runs::owners(names, domain)?),
        Request::ImportHosts { hosts, replace } => hosts.add_to(&mut draft, *replace)?,
        Request::AddRecord { record } => records::add(&mut draft, record)?,
        Request::RemoveRecord { name, record_type } => {
            records::remove(&mut draft, name, record_type.as_deref())?;
        }
    }
    draft.finish()
}
