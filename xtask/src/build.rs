//! Building the program.

use std::path::PathBuf;

use anyhow::Result;
use fabricdns_tests::workspace_dir;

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

/// Installs the last commit as `cargo install --git` does for a user, and returns the program.
pub fn install_from_git() -> Result<PathBuf> {
    let target = target_dir()?;
    let root = target.join("installed");
    let installed = cargo()
        .args(["install", "--locked", "--force", "fabricdns", "--git"])
        .arg(format!("file://{}", workspace_dir().display()))
        .arg("--root")
        .arg(&root)
        // The release build's dependencies are there already.
        .arg("--target-dir")
        .arg(&target)
        .current_dir("/")
        .checked();
    // Cargo would take the commit's kernel programs for those of the working tree.
    cargo()
        .args(["clean", "--quiet", "--package=dns-ebpf", "--profile=bpf"])
        .args(["--target=bpfel-unknown-none", "--target-dir"])
        .arg(target.join("programs"))
        .checked()?;
    installed.map(|()| root.join("bin/fabricdns"))
}
