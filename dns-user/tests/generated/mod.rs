//! Seeded inventories, edits and packets.

pub mod packets;
pub mod site;
