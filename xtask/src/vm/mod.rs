//! `cargo xtask vm`: runs the packet-path tests on Debian's kernels under QEMU. It needs no root.

mod arch;
mod guests;
mod initramfs;
mod kernel;
mod payload;
mod qemu;

use std::{fs, path::Path, sync::Mutex, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use self::{
    guests::{GUESTS, Guest},
    kernel::Kernel,
    payload::Payload,
};
use crate::{setup, shell::target_dir};

#[derive(clap::Args, Default)]
pub struct Options {
    /// Boot only this guest
    #[arg(long, value_parser = PossibleValuesParser::new(GUESTS.iter().map(|guest| guest.name)))]
    guest: Vec<String>,
    /// Run all of this test file instead of the guest's own tests
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Install and build, but boot nothing
    #[arg(long)]
    no_run: bool,
    /// Arguments for each test program, such as a filter
    #[arg(last = true)]
    args: Vec<String>,
    #[arg(skip)]
    is_usual: bool,
}

impl Options {
    /// The guests and the tests of `cargo xtask test --all`.
    pub fn usual() -> Self {
        let usual = GUESTS.iter().filter(|guest| !guest.usual_tests.is_empty());
        Self {
            guest: usual.map(|guest| guest.name.to_owned()).collect(),
            is_usual: true,
            ..Self::default()
        }
    }

    fn guests(&self) -> impl Iterator<Item = &'static Guest> {
        (GUESTS.iter()).filter(|guest| {
            self.guest.is_empty() || self.guest.iter().any(|name| name == guest.name)
        })
    }
}

pub fn install_usual() -> Result<()> {
    install(&Options::usual())
}

fn install(options: &Options) -> Result<()> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the guests run this machine's programs, so it must be x86-64"
    );
    let own: Vec<_> = options.guests().flat_map(Guest::tools).collect();
    setup::install(&[setup::BUILD, setup::LAB, setup::VM, &own])
}

pub fn run(options: &Options) -> Result<()> {
    install(options)?;
    let dir = target_dir()?.join("vm");
    fs::create_dir_all(&dir)?;
    let mut ready = Vec::new();
    for guest in options.guests() {
        let kernel = Kernel::find(guest.kernel.0, guest.kernel.1)?;
        let payload = Payload::build(guest, &kernel, options, &dir)?;
        ready.push((guest, kernel, payload));
    }
    if options.no_run {
        return Ok(());
    }

    // A guest keeps one processor busy, and the tests' time limits assume that it has one.
    let (waiting, verdicts) = (Mutex::new(ready.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no holder panics").next();
    let processors = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        for _ in 0..processors {
            scope.spawn(|| {
                while let Some((guest, kernel, payload)) = next() {
                    let name = format!("{} (Linux {})", guest.name, kernel.release);
                    let verdict = (name, test_on(guest, kernel, payload, &dir));
                    verdicts.lock().expect("no holder panics").push(verdict);
                }
            });
        }
    });
    let verdicts = verdicts.into_inner().expect("no holder panics");
    for (name, verdict) in &verdicts {
        match verdict {
            Ok(seconds) => eprintln!("{name}: passed in {seconds} s"),
            Err(error) => eprintln!("{name}: {error:#}"),
        }
    }
    let failures = verdicts
        .iter()
        .filter(|(_, verdict)| verdict.is_err())
        .count();
    ensure!(
        failures == 0,
        "{failures} of {} guests failed",
        verdicts.len()
    );
    Ok(())
}

/// Returns the seconds that it took.
fn test_on(guest: &Guest, kernel: &Kernel, payload: &Payload, dir: &Path) -> Result<u64> {
    let start = Instant::now();
    let image = initramfs::build(&dir.join(guest.name), guest, kernel, payload)?;
    let log = dir.join(format!("{}.log", guest.name));
    let outcome = qemu::boot(guest, kernel, &image, &log);
    fs::remove_file(image)?;
    outcome.with_context(|| format!("see {}", log.display()))?;
    Ok(start.elapsed().as_secs())
}
