//! The settings: what they are, how the file and the flags give them, and what is valid.

pub mod omnia;
mod settings;

pub use settings::*;
