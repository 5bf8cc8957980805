//! `cargo xtask vm`: runs the packet-path tests on Debian's kernels under QEMU. It needs no root.

mod initramfs;
mod kernel;
mod qemu;

use std::{fs, path::PathBuf, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::kernel::Kernel;
use crate::{
    build, setup,
    shell::{Checked, cargo, target_dir},
};

const SERIES: [&str; 2] = ["6.1", "6.12"];
/// Each start of the daemon costs seconds under emulation, so of some test files only the
/// tests whose outcome depends on the kernel run, chosen by these filters.
const SUITES: [(&str, &[&str]); 4] = [
    ("kernel_parity", &["mutated", "each_packet"]),
    (
        "links",
        &[
            "own_queries",
            "jumbo",
            "bridge",
            "not_ethernet",
            "other_tc_filters",
        ],
    ),
    ("links_vm", &[]),
    (
        "restart",
        &["in_tc_mode", "in_another_mode", "detach", "each_others"],
    ),
];

#[derive(clap::Args, Default)]
pub struct Options {
    /// Boot only this kernel
    #[arg(long, value_parser = SERIES)]
    kernel: Option<String>,
    /// Run all of this test file instead of the usual tests
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Arguments for each test program, such as a filter
    #[arg(last = true)]
    args: Vec<String>,
}

/// What a guest runs.
struct Payload {
    program: PathBuf,
    suites: Vec<Suite>,
}

struct Suite {
    executable: PathBuf,
    args: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the virtual machines run this machine's programs, so it must be x86-64"
    );
    setup::install(&[setup::BUILD, setup::LAB, setup::VM])?;
    let payload = Payload {
        program: build::debug()?,
        suites: build_suites(options)?,
    };
    let dir = target_dir()?.join("vm");
    fs::create_dir_all(&dir)?;
    let test_on = |series: &str| -> Result<()> {
        let start = Instant::now();
        let kernel = Kernel::find(series)?;
        let image = initramfs::build(&dir.join(series), &kernel, &payload)?;
        let log = dir.join(format!("{series}.log"));
        let outcome = qemu::boot(&kernel, &image, &log);
        fs::remove_file(image)?;
        outcome.with_context(|| format!("Linux {}: see {}", kernel.release, log.display()))?;
        eprintln!(
            "Linux {}: passed in {} s",
            kernel.release,
            start.elapsed().as_secs()
        );
        Ok(())
    };
    let results: Vec<_> = thread::scope(|scope| {
        let guests: Vec<_> = (SERIES.into_iter())
            .filter(|series| options.kernel.as_deref().is_none_or(|only| only == *series))
            .map(|series| scope.spawn(|| test_on(series)))
            .collect();
        guests
            .into_iter()
            .map(|guest| guest.join().expect("no guest's thread panics"))
            .collect()
    });
    results.into_iter().collect()
}

fn build_suites(options: &Options) -> Result<Vec<Suite>> {
    let suites: Vec<(&str, &[&str])> = match options.test.as_slice() {
        [] => SUITES.into(),
        names => names.iter().map(|name| (name.as_str(), &[][..])).collect(),
    };
    let messages = cargo()
        .args(["test", "--locked", "--workspace", "--no-run"])
        .args([
            "--features=fabricdns-tests/vm",
            "--message-format=json-render-diagnostics",
        ])
        .args(suites.iter().map(|(name, _)| format!("--test={name}")))
        .text()?;
    let artifacts: Vec<Value> = (messages.lines())
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let suite = |(name, filters): (&str, &[&str])| {
        let executable = (artifacts.iter())
            .filter(|artifact| artifact["target"]["name"] == name)
            .find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("cargo built no test named {name}"))?;
        let args = match options.args.as_slice() {
            [] => filters.iter().map(ToString::to_string).collect(),
            given => given.to_vec(),
        };
        Ok(Suite { executable, args })
    };
    suites.into_iter().map(suite).collect()
}
