//! Shows what the daemon serves and does.

pub mod control;
pub mod doctor;
pub mod explain;
pub mod logger;
pub mod metrics;
mod prometheus;
mod status;
pub mod trace;

pub use self::status::status;
