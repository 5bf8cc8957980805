//! Building the program.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    setup,
    shell::{Checked, cargo, target_dir},
};

/// Builds the optimised program and returns its path.
pub fn release() -> Result<PathBuf> {
    setup::install(&[setup::BUILD])?;
    cargo()
        .args(["build", "--locked", "--release", "--package=fabricdns"])
        .checked()?;
    Ok(target_dir()?.join("release/fabricdns"))
}

/// Builds the program with its debug assertions and returns its path.
pub fn debug() -> Result<PathBuf> {
    setup::install(&[setup::BUILD])?;
    // Selecting the workspace gives dependencies the features that they have in tests.
    cargo()
        .args(["build", "--locked", "--workspace", "--bin=fabricdns"])
        .checked()?;
    Ok(target_dir()?.join("debug/fabricdns"))
}
