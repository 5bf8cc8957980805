//! Edits that several heads share through etcd.

#![cfg_attr(
    not(feature = "etcd"),
    allow(dead_code, reason = "nothing is read or committed")
)]

#[cfg(not(feature = "etcd"))]
#[path = "absent.rs"]
mod shared;
#[cfg(feature = "etcd")]
mod shared;
#[cfg(feature = "etcd")]
mod stack;
#[cfg(feature = "etcd")]
mod store;
#[cfg(feature = "etcd")]
mod stored;

use dns_names::inventory::{Changes, Edits};

pub use self::shared::SharedEdits;

/// News from etcd. A revision counts commits, and is 0 while nothing has been stored.
pub enum Update {
    /// Comes first, and when etcd has gone back in time, as after restoring a backup.
    All {
        revision: i64,
        edits: Edits,
    },
    /// Follows on the last update or commit. It may be empty, and shows that etcd works.
    Changed {
        revision: i64,
        changes: Changes,
    },
    Failed(anyhow::Error),
}

pub enum Commit {
    Committed {
        revision: i64,
    },
    /// Nothing was stored. Take the next update and plan again.
    Conflict,
}
