//! Builds what a guest runs.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Options, arch::Arch, guests::Guest, kernel::Kernel};
use crate::{
    build,
    shell::{Checked, cargo},
};

pub struct Payload {
    pub program: PathBuf,
    pub suites: Vec<Suite>,
    pub own_modules: Vec<PathBuf>,
}

pub struct Suite {
    pub executable: PathBuf,
    pub args: Vec<String>,
}

impl Payload {
    pub fn build(guest: &Guest, kernel: &Kernel, options: &Options, dir: &Path) -> Result<Self> {
        let tests: Vec<(&str, &[&str])> = match options.test.as_slice() {
            [] if options.is_usual => guest.usual_tests.into(),
            [] => guest.tests.into(),
            names => names.iter().map(|name| (name.as_str(), &[][..])).collect(),
        };
        let mut command = match guest.arch() {
            Arch::Amd64 => native_build(),
            Arch::Arm64 => cross_build(dir),
        };
        let messages = command
            .args(["--locked", "--features=fabricdns-tests/vm"])
            .arg("--message-format=json-render-diagnostics")
            .args(tests.iter().map(|(name, _)| format!("--test={name}")))
            .text()?;
        let suite = |(name, filters): (&str, &[&str])| {
            let args = match options.args.as_slice() {
                [] => filters.iter().map(ToString::to_string).collect(),
                given => given.to_vec(),
            };
            executable(&messages, name).map(|executable| Suite { executable, args })
        };
        Ok(Self {
            program: match guest.arch() {
                Arch::Amd64 => build::debug()?,
                Arch::Arm64 => executable(&messages, "fabricdns")?,
            },
            suites: tests.into_iter().map(suite).collect::<Result<_>>()?,
            own_modules: match guest.has_infiniband {
                true => kernel.build_own_modules(guest.arch(), dir)?,
                false => Vec::new(),
            },
        })
    }
}

/// Shares everything with `cargo xtask test`.
fn native_build() -> Command {
    let mut cargo = cargo();
    cargo.args(["test", "--no-run", "--workspace"]);
    cargo
}

/// Builds as little as it can. It builds `std` too, so the pinned toolchain is all that it needs.
fn cross_build(dir: &Path) -> Command {
    let mut cargo = cargo();
    cargo
        .args(["build", "--package=fabricdns", "--package=fabricdns-tests"])
        .args(["--no-default-features", "--bin=fabricdns"])
        .args(["--target=aarch64-unknown-linux-gnu", "-Zbuild-std"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_INCREMENTAL", "0")
        .env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            "aarch64-linux-gnu-gcc",
        )
        // Build scripts watch RUSTC_BOOTSTRAP, so a shared directory would be built again and again.
        .arg("--target-dir")
        .arg(dir.join("cross"));
    // Otherwise reading the kernel's BTF takes ten seconds at each start of the daemon.
    for setting in ["opt-level=2", "debug-assertions=false"] {
        cargo.arg(format!("--config=profile.dev.package.aya-obj.{setting}"));
    }
    cargo
}

fn executable(messages: &str, name: &str) -> Result<PathBuf> {
    (messages.lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|artifact| artifact["target"]["name"] == name)
        .find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no program named {name}"))
}
