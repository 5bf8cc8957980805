//! Building the program.

use std::path::{Path, PathBuf};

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

/// Builds as little as the demonstration needs, and returns the program's path. The kernel
/// programs are optimised in every build.
pub fn demonstration() -> Result<PathBuf> {
    setup::install(&[setup::BUILD])?;
    eprintln!(
        "Building without optimisation, etcd and Kubernetes; `cargo xtask build` leaves nothing out."
    );
    cargo()
        .args([
            "build",
            "--locked",
            "--package=fabricdns",
            "--no-default-features",
        ])
        .checked()?;
    Ok(target_dir()?.join("debug/fabricdns"))
}

/// Installs the last commit as `cargo install --git` does for a user, and returns the program.
pub fn install_from_git() -> Result<PathBuf> {
    let target = target_dir()?;
    let root = target.join("installed");
    // The release build's directory is shared for its dependencies. There cargo takes the commit's
    // crates and the working tree's for one another, so neither may find the other's.
    forget_own_crates(&target)?;
    let installed = cargo()
        .args(["install", "--locked", "--force", "fabricdns", "--git"])
        .arg(format!("file://{}", workspace_dir().display()))
        // Optimising takes minutes, and the packages are tested with it.
        .arg("--config=profile.release.package.fabricdns.opt-level=0")
        .arg("--root")
        .arg(&root)
        .arg("--target-dir")
        .arg(&target)
        .current_dir("/")
        .checked();
    forget_own_crates(&target)?;
    installed.map(|()| root.join("bin/fabricdns"))
}

fn forget_own_crates(target: &Path) -> Result<()> {
    let clean = ["clean", "--quiet", "--package=dns-ebpf"];
    cargo()
        .args(clean)
        .args(["--package=dns-wire", "--package=dns-names"])
        .args(["--package=fabricdns", "--release"])
        .checked()?;
    cargo()
        .args(clean)
        .args([
            "--profile=bpf",
            "--target=bpfel-unknown-none",
            "--target-dir",
        ])
        .arg(target.join("programs"))
        .checked()
}
