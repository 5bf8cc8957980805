//! `cargo xtask fuzz`: runs the targets of the `fuzz` crate under libFuzzer.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    path::Path,
    process::Command,
    sync::Mutex,
    thread,
};

use anyhow::{Result, ensure};

use crate::{
    setup,
    shell::{Checked, cargo, target_dir},
};

const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run; all by default
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// How many run at once; one for each core by default
    #[arg(long)]
    jobs: Option<usize>,
}

pub fn run(options: &Options) -> Result<()> {
    setup::install(&[setup::BUILD, setup::FUZZ])?;
    // Naming the target keeps the flags away from build scripts.
    let triple = format!("{ARCH}-unknown-linux-gnu");
    cargo()
        .args([
            "build",
            "--locked",
            "--profile=fuzz",
            "--package=fabricdns-fuzz",
        ])
        .args(["--features=libfuzzer", "--target", &triple])
        .env("RUSTFLAGS", COVERAGE)
        .checked()?;
    let fuzzer = target_dir()?.join(triple).join("fuzz/fuzzer");
    let dir = target_dir()?.join("corpus");
    fs::create_dir_all(&dir)?;
    let known = Command::new(&fuzzer).current_dir(&dir).text()?;
    let mut chosen: Vec<_> = known.lines().collect();
    for name in &options.targets {
        ensure!(
            chosen.contains(&name.as_str()),
            "{name} is none of: {}",
            chosen.join(", ")
        );
    }
    chosen.retain(|name| options.targets.is_empty() || options.targets.iter().any(|t| t == name));

    let (queue, failed) = (Mutex::new(chosen.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no job panics").next();
    let jobs = options
        .jobs
        .unwrap_or(thread::available_parallelism()?.get());
    thread::scope(|scope| {
        for _ in 0..jobs {
            scope.spawn(|| {
                while let Some(target) = next() {
                    if let Err(error) = fuzz(&fuzzer, &dir, target, options.seconds) {
                        failed
                            .lock()
                            .expect("no job panics")
                            .push(format!("{error:#}"));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner()?;
    ensure!(
        failed.is_empty(),
        "{}\nFix it, and move the input to fuzz/kept.",
        failed.join("\n")
    );
    Ok(())
}

fn fuzz(fuzzer: &Path, dir: &Path, target: &str, seconds: u32) -> Result<()> {
    let log = dir.join(format!("{target}.log"));
    let status = Command::new(fuzzer)
        .current_dir(dir)
        .env("FUZZ_TARGET", target)
        .args([
            target,
            "-max_len=4096",
            "-timeout=120",
            "-rss_limit_mb=2048",
        ])
        .args([
            format!("-max_total_time={seconds}"),
            format!("-artifact_prefix={target}-"),
        ])
        .stderr(File::create(&log)?)
        .status()?;
    ensure!(
        status.success(),
        "{target} found a fault: see {}",
        log.display()
    );
    let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    println!("{target}: {}", text.lines().last().unwrap_or_default());
    Ok(())
}
