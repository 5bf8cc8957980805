//! Dynamic updates (RFC 2136). Section numbers in this folder are that RFC's.

mod operations;
mod owner;
mod prerequisites;
#[cfg(test)]
mod tests;

use dns_names::{
    inventory::{Changes, LimitError, Zone},
    snapshot::Snapshot,
};
use dns_wire::{DataError, Entry, Message, Name, Record, RecordType, ResponseCode};

use super::exchange::{Exchange, Refusal};
use crate::publish::Editor;

/// An update as it was sent. It is judged only when its turn comes, against the names of that time.
pub struct Update {
    zone: Name,
    prerequisites: Vec<Item>,
    operations: Vec<Item>,
}

/// One record of an update, whose class says what it means.
struct Item {
    name: Name,
    record_type: RecordType,
    class: u16,
    ttl: u32,
    has_data: bool,
    record: Result<Record, DataError>,
}

impl Update {
    pub fn read(zone: &Name, message: &Message<'_>) -> Self {
        Self {
            zone: zone.clone(),
            prerequisites: message.answers().map(Item::new).collect(),
            operations: message.authority().map(Item::new).collect(),
        }
    }

    /// Replies once the update is stored and served.
    pub async fn apply(self, exchange: Exchange, editor: Editor) {
        match editor
            .edit(move |snapshot| Ok(self.plan(snapshot)?.into()))
            .await
        {
            Ok(applied) => {
                log::info!("{exchange}: {} names changed", applied.changed);
                exchange.conclude(ResponseCode::NoError);
            }
            Err(error) => match error.downcast::<Refusal>() {
                // Controllers probe with prerequisites, so a failed one is no cause for a warning.
                Ok(refusal) if prerequisites::is_unmet(refusal.code) => {
                    exchange.conclude(refusal.code);
                }
                Ok(refusal) => exchange.refuse(refusal),
                Err(error) if error.is::<LimitError>() => {
                    exchange.refuse(Refusal::forbidden(error))
                }
                Err(error) => {
                    exchange.refuse(Refusal::new(ResponseCode::ServFail, format!("{error:#}")));
                }
            },
        }
    }

    fn plan(&self, snapshot: &Snapshot) -> Result<Changes, Refusal> {
        check_zone(snapshot, &self.zone)?;
        prerequisites::check(snapshot, &self.zone, &self.prerequisites)?;
        operations::plan(snapshot, &self.zone, &self.operations)
    }
}

pub fn check_zone(snapshot: &Snapshot, zone: &Name) -> Result<(), Refusal> {
    match snapshot.table().zone_at(zone.wire()) {
        None | Some(Zone::Forwarded) => Err(Refusal::new(
            ResponseCode::NotAuth,
            "that is not one of our zones",
        )),
        Some(Zone::Replica { .. } | Zone::Expired) => Err(Refusal::forbidden(
            "this server only copies the zone; send the update to its primary",
        )),
        Some(_) => Ok(()),
    }
}

impl Item {
    fn new(entry: Entry<'_>) -> Self {
        Self {
            name: entry.name.clone(),
            record_type: entry.record_type,
            class: entry.class,
            ttl: entry.ttl,
            has_data: entry.has_data(),
            record: entry.to_record(),
        }
    }

    fn check_within(&self, snapshot: &Snapshot, zone: &Name) -> Result<(), Refusal> {
        match snapshot.table().zone_of(self.name.wire()) {
            Some((apex, _)) if apex == zone => Ok(()),
            _ => Err(self.refusal(ResponseCode::NotZone, "the name is not in the zone")),
        }
    }

    fn malformed(&self) -> Refusal {
        let reason = "its class, type, TTL and data do not go together";
        self.refusal(ResponseCode::FormErr, reason)
    }

    fn refusal(&self, code: ResponseCode, reason: impl std::fmt::Display) -> Refusal {
        Refusal::new(
            code,
            format!("{} {}: {reason}", self.name, self.record_type),
        )
    }
}
