//! Shows what the daemon serves and does.

pub mod explain;
pub mod listing;
pub mod logger;
pub mod metrics;
mod prometheus;
mod status;
mod text;
pub mod trace;

pub use self::{
    status::status,
    text::{count, join, printable, table},
};
