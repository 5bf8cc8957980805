//! Writes the man pages and shell completions into a directory, for `cargo xtask package`.
//! It is not part of the program, which would otherwise carry the generators.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use clap_complete::Shell;

fn main() -> Result<()> {
    let out: PathBuf = env::args_os().nth(1).context("usage: manuals DIR")?.into();
    let pages = out.join("man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(fabricdns::cli::command(), pages)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut fabricdns::cli::command(), "fabricdns", &out)?;
    }
    Ok(())
}
