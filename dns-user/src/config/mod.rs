//! The settings: what they are, how the file and the flags give them, and what is valid.

mod file;
mod flags;
mod load;
pub mod omnia;
pub mod paths;
mod review;
pub(crate) mod secrets;
mod section;
mod settings;
mod source_tables;
#[cfg(test)]
mod tests;
mod upstreams;
pub mod values;

pub use self::{
    flags::{Flags, parse_inventory},
    load::{Loaded, load},
    review::warnings,
    settings::*,
};
