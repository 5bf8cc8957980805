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
const SUITES: [&str; 3] = ["links", "links_vm", "restart"];

#[derive(clap::Args, Default)]
pub struct Options {
    /// Boot only this kernel
    #[arg(long, value_parser = SERIES)]
    kernel: Vec<String>,
    /// Run only this test file
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Arguments for each test program, such as a filter
    #[arg(last = true)]
    args: Vec<String>,
}

/// What a guest runs.
struct Payload<'a> {
    program: PathBuf,
    suites: Vec<PathBuf>,
    args: &'a [String],
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the virtual machines run this machine's programs, so it must be x86-64"
    );
    setup::install(&[setup::BUILD, setup::LAB, setup::VM])?;
    let payload = Payload {
        program: build::debug()?,
        suites: build_suites(&chosen(&options.test, &SUITES))?,
        args: &options.args,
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
        let guests: Vec<_> = (chosen(&options.kernel, &SERIES).into_iter())
            .map(|series| scope.spawn(|| test_on(series)))
            .collect();
        guests
            .into_iter()
            .map(|guest| guest.join().expect("no guest's thread panics"))
            .collect()
    });
    results.into_iter().collect()
}

fn chosen<'a>(given: &'a [String], all: &[&'a str]) -> Vec<&'a str> {
    match given {
        [] => all.to_vec(),
        _ => given.iter().map(String::as_str).collect(),
    }
}

fn build_suites(names: &[&str]) -> Result<Vec<PathBuf>> {
    let messages = cargo()
        .args(["test", "--locked", "--workspace", "--no-run"])
        .args([
            "--features=fabricdns-tests/vm",
            "--message-format=json-render-diagnostics",
        ])
        .args(names.iter().map(|name| format!("--test={name}")))
        .text()?;
    let artifacts: Vec<Value> = (messages.lines())
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let executable = |name: &&str| {
        (artifacts.iter())
            .filter(|artifact| artifact["target"]["name"] == *name)
            .find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("cargo built no test named {name}"))
    };
    names.iter().map(executable).collect()
}
