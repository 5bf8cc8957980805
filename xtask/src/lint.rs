//! `cargo xtask lint`: clippy on every crate, feature and target, with warnings denied.

use std::{env::consts::ARCH, process::Command};

use anyhow::Result;

use crate::{
    setup,
    shell::{Checked, cargo, target_dir},
};

/// Each feature but `dns-ebpf/programs`, which only builds for the BPF target.
const HOST_FEATURES: &str = "--features=fabricdns-tests/peers,fabricdns-tests/ferret,fabricdns-tests/vm,fabricdns-fuzz/libfuzzer";

pub fn run() -> Result<()> {
    setup::install(&[setup::BUILD, setup::LINT, setup::FUZZ])?;
    // Each of these selects the workspace, so that they share the checked dependencies.
    for features in [HOST_FEATURES, "--no-default-features"] {
        clippy(cargo(), &["--workspace", "--all-targets", features])?;
    }
    cargo()
        .args(["check", "--locked", "--workspace"])
        .checked()?;

    // As dns-user/build.rs compiles it.
    let mut bpf = cargo();
    bpf.env("RUSTC_BOOTSTRAP", "1")
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            format!("--cfg=bpf_target_arch=\"{ARCH}\""),
        )
        .env("CARGO_TARGET_DIR", target_dir()?.join("programs-lint"));
    let selection = ["--package=dns-ebpf", "--features=programs", "--profile=bpf"];
    let target = ["--target=bpfel-unknown-none", "-Zbuild-std=core"];
    clippy(bpf, &[selection.as_slice(), &target].concat())
}

fn clippy(mut cargo: Command, args: &[&str]) -> Result<()> {
    cargo
        .args(["clippy", "--locked"])
        .args(args)
        .args(["--", "-Dwarnings"])
        .checked()
}
