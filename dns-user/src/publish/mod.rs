//! The one owner of the inventory. It takes changes, stores them, and publishes snapshots.
//!
//! ```text
//! Sources ─┐
//! Editor ──┼─► Queue ─► Publisher ─► the store, the kernel's tables, and then Served
//! links ───┘
//! ```

mod batch;
mod conflicts;
mod editor;
mod publisher;
mod queue;
mod served;
mod shared_edits;
mod sources;
#[cfg(test)]
mod tests;

pub use self::{
    batch::Applied,
    editor::Editor,
    publisher::{Addresses, Publisher},
    queue::Queue,
    served::{Publication, Served},
    shared_edits::Mirror,
    sources::{Reload, Sources, time_left},
};
