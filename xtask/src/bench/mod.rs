//! `cargo xtask bench`: fabricdns and its peers on the same links, in one run.

mod cluster;
mod cost;
mod job;
mod link;
mod operations;
mod program;
mod report;
mod server;

use std::{env, fs, path::PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use self::report::Report;
pub use self::{cluster::Cluster, server::resident_bytes};
use crate::{
    build, setup,
    shell::{Checked, as_root, target_dir},
};

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// How often each server takes its turn
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The target directory of a finished build. With it, the part that needs root runs.
    #[arg(long, hide = true)]
    built: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// CPU per answer, memory, and the cost to other traffic
    Cost,
    /// The time inside the XDP program
    Program,
    /// Starting, and adding a host
    Operations,
    /// A job start through glibc
    Job,
}

/// What every part needs.
struct Bench {
    program: PathBuf,
    baselines: Vec<u8>,
    replay: Vec<u8>,
    rounds: usize,
    server_core: usize,
    client_core: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let Some(target) = &options.built else {
        setup::install(&[setup::BUILD, setup::LAB])?;
        if let Err(error) = setup::install(&[setup::BENCH]) {
            eprintln!("Some peers will not be measured: {error:#}");
        }
        build::release()?;
        let target = target_dir()?;
        fs::create_dir_all(target.join("bench"))?;
        let mut xtask = as_root(env::current_exe()?)?;
        return xtask
            .args(env::args_os().skip(1))
            .arg("--built")
            .arg(target)
            .checked();
    };
    let allowed = sched_getaffinity(Pid::this())?;
    let cores: Vec<_> = (0..CpuSet::count())
        .filter(|&core| allowed.is_set(core) == Ok(true))
        .collect();
    ensure!(cores.len() >= 2, "the benchmark needs two cores");
    let bench = Bench {
        program: target.join("release/fabricdns"),
        baselines: fs::read(target.join("programs/bpfel-unknown-none/bpf/baselines"))?,
        replay: fs::read(target.join("programs/bpfel-unknown-none/bpf/replay"))?,
        rounds: options.rounds.into(),
        server_core: cores[0],
        client_core: cores[1],
    };
    let mut report = Report::new(target.join("bench"))?;
    let wants = |part| options.parts.is_empty() || options.parts.contains(&part);
    if wants(Part::Cost) {
        cost::measure(&bench, &mut report)?;
    }
    if wants(Part::Program) {
        program::measure(&bench, &mut report)?;
    }
    if wants(Part::Operations) {
        operations::measure(&bench, &mut report)?;
    }
    if wants(Part::Job) {
        job::measure(&bench, &mut report)?;
    }
    report.save()
}

/// Keeps a thread on one core. Thread 0 is the caller.
fn pin(thread: i32, core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core)?;
    Ok(sched_setaffinity(Pid::from_raw(thread), &cores)?)
}
