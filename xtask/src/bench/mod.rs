//! `cargo xtask bench`: fabricdns and its peers on the same links, in one run.

mod changes;
mod cluster;
mod contestant;
mod cost;
mod forwarding;
mod job;
mod kind;
mod link;
mod operations;
mod program;
mod reloads;
mod report;
mod server;
mod targets;

use std::{
    env, fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

pub use self::{cluster::Cluster, server::resident_bytes};
use self::{kind::Kind, report::Report};
use crate::{
    build, setup,
    shell::{Checked, as_root, target_dir},
};

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// Measure this executable instead of building one
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Also measure this executable, such as the last release, in `cost` and `operations`
    #[arg(long, value_name = "FILE")]
    earlier: Option<PathBuf>,
    /// How often each server takes its turn
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only show that the benchmark works: one round, with a twentieth of the hosts
    #[arg(long, conflicts_with = "rounds")]
    quick: bool,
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
    /// Cached answers for outside names
    Forwarding,
    /// Starting, and adding a host
    Operations,
    /// A changed line, and adding a host during a reload
    Changes,
    /// Memory after many reloads
    Reloads,
    /// A job start through glibc
    Job,
}

impl Part {
    fn name(self) -> String {
        let value = self.to_possible_value().expect("no part is hidden");
        value.get_name().to_owned()
    }

    fn measure(self, bench: &Bench, report: &mut Report) -> Result<()> {
        match self {
            Self::Cost => cost::measure(bench, report),
            Self::Program => program::measure(bench, report),
            Self::Forwarding => forwarding::measure(bench, report),
            Self::Operations => operations::measure(bench, report),
            Self::Changes => changes::measure(bench, report),
            Self::Reloads => reloads::measure(bench, report),
            Self::Job => job::measure(bench, report),
        }
    }
}

/// What every part needs.
struct Bench {
    program: PathBuf,
    earlier: Option<PathBuf>,
    baselines: Vec<u8>,
    replay: Vec<u8>,
    rounds: usize,
    is_quick: bool,
    server_core: usize,
    client_core: usize,
}

impl Bench {
    fn new(options: &Options, target: &Path) -> Result<Self> {
        let allowed = sched_getaffinity(Pid::this())?;
        let cores: Vec<_> = (0..CpuSet::count())
            .filter(|&core| allowed.is_set(core) == Ok(true))
            .collect();
        ensure!(cores.len() >= 2, "the benchmark needs two cores");
        let object = |name| {
            let path = target.join("programs/bpfel-unknown-none/bpf").join(name);
            fs::read(&path)
                .with_context(|| format!("cannot read {}; `cargo check` makes it", path.display()))
        };
        let built = target.join("release/fabricdns");
        Ok(Self {
            program: executable(options.program.as_ref().unwrap_or(&built))?,
            earlier: options.earlier.as_deref().map(executable).transpose()?,
            baselines: object("baselines")?,
            replay: object("replay")?,
            rounds: if options.quick {
                1
            } else {
                options.rounds.into()
            },
            is_quick: options.quick,
            server_core: cores[0],
            client_core: cores[1],
        })
    }

    /// A number of hosts or queries, cut down for a quick run.
    fn size(&self, full: usize) -> usize {
        if self.is_quick { full / 20 } else { full }
    }

    /// Those that there is an executable for.
    fn available(&self, kinds: &[Kind]) -> Vec<Kind> {
        let kinds = kinds.iter().copied();
        kinds.filter(|kind| kind.program(self).is_some()).collect()
    }
}

pub fn run(options: &Options) -> Result<()> {
    match &options.built {
        Some(target) => measure(options, target),
        None => prepare(options),
    }
}

fn prepare(options: &Options) -> Result<()> {
    for given in options.program.iter().chain(&options.earlier) {
        executable(given)?;
    }
    setup::install(&[setup::LAB])?;
    if let Err(error) = setup::install(&[setup::BENCH]) {
        eprintln!("Some peers will not be measured: {error:#}");
    }
    if options.program.is_none() {
        build::release()?;
    }
    let target = target_dir()?;
    fs::create_dir_all(target.join("bench"))?;
    as_root(env::current_exe()?)?
        .args(env::args_os().skip(1))
        .arg("--built")
        .arg(target)
        .checked()
}

fn measure(options: &Options, target: &Path) -> Result<()> {
    let bench = Bench::new(options, target)?;
    let (parts, name) = match options.parts.as_slice() {
        [] => (Part::value_variants(), "report".into()),
        parts => (
            parts,
            Vec::from_iter(parts.iter().map(|p| p.name())).join("-"),
        ),
    };
    let mut report = Report::new(&bench, target.join(format!("bench/{name}.md")))?;
    let mut failed = Vec::new();
    for part in parts {
        let start = Instant::now();
        // The other parts are still worth having.
        let outcome = catch_unwind(AssertUnwindSafe(|| part.measure(&bench, &mut report)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("the lab has failed"))) {
            eprintln!("error: {}: {error:#}", part.name());
            failed.push(part.name());
        }
        report.save()?;
        eprintln!("\n({} took {:.0?})", part.name(), start.elapsed());
    }
    report.finish()?;
    ensure!(failed.is_empty(), "failed parts: {}", failed.join(", "));
    Ok(())
}

/// The full path of a fabricdns that runs here.
fn executable(path: &Path) -> Result<PathBuf> {
    let full = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    let version = Command::new(&full).arg("--version").text()?;
    ensure!(
        version.starts_with("fabricdns "),
        "{} is not fabricdns",
        path.display()
    );
    Ok(full)
}

/// Keeps a thread on one core. Thread 0 is the caller.
fn pin(thread: i32, core: usize) -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(core)?;
    Ok(sched_setaffinity(Pid::from_raw(thread), &cores)?)
}
