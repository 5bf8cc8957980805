//! The settings: what they are, how the file and the flags give them, and what is valid.

mod settings;

pub use settings::*;
