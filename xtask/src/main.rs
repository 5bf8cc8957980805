//! Development tasks, run as `cargo xtask TASK`. Each installs what it lacks.

mod bench;
mod build;
mod demo;
mod fuzz;
mod imports;
mod lint;
mod package;
mod run;
mod setup;
mod shell;
mod soak;
mod test;
mod vm;

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Development tasks of fabricdns")]
enum Task {
    /// Install what building, linting and testing need
    Setup {
        /// Also install the peers, kernels and packaging tools
        #[arg(long)]
        all: bool,
    },
    /// Build target/release/fabricdns
    Build,
    /// Show fabricdns at work in a private lab, or run `fabricdns ARGS`
    Run {
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// The part of `run` that needs root
    #[command(hide = true)]
    Demo { program: PathBuf },
    /// Run the tests
    Test(test::Options),
    /// Measure fabricdns and its peers
    Bench(bench::Options),
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Check that nothing grows under load, and that random failures lose nothing
    Soak(soak::Options),
    /// Check the direction of imports, and run clippy on every crate, feature and target
    Lint {
        /// Leave clippy out
        #[arg(long)]
        imports_only: bool,
    },
    /// Write a .deb, an .rpm and a tarball to target/dist
    Package {
        /// Pack this executable instead of building one
        #[arg(long, value_name = "FILE")]
        program: Option<PathBuf>,
    },
    /// Run the packet-path tests on other kernels, drivers and links under QEMU
    Vm(vm::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Setup { all: false } => {
            setup::install(&[setup::BUILD, setup::LINT, setup::FUZZ, setup::LAB])
        }
        Task::Setup { all: true } => {
            setup::install(setup::EVERYTHING).and_then(|()| vm::install_usual())
        }
        Task::Build => build::release().map(|program| println!("{}", program.display())),
        Task::Run { args } => run::run(&args),
        Task::Demo { program } => demo::show(&program),
        Task::Test(options) => test::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Lint { imports_only: true } => imports::check(),
        Task::Lint { .. } => imports::check().and_then(|()| lint::run()),
        Task::Package { program } => package::write(program).map(drop),
        Task::Vm(options) => vm::run(&options),
    }
}
