//! What `cargo xtask test --all` has packaged and installed before the tests.

use std::{env, fs, path::PathBuf};

/// The package whose file name ends in `suffix`.
pub fn package(suffix: &str) -> PathBuf {
    let entries = fs::read_dir(prepared("FABRICDNS_DIST")).expect("cannot list the packages");
    let mut paths = entries.flatten().map(|entry| entry.path());
    let found = paths.find(|path| path.to_string_lossy().ends_with(suffix));
    found.unwrap_or_else(|| panic!("there is no {suffix} package"))
}

/// The program that `cargo install --git` built.
pub fn installed_from_git() -> PathBuf {
    prepared("FABRICDNS_INSTALLED")
}

fn prepared(variable: &str) -> PathBuf {
    match env::var_os(variable) {
        Some(path) => path.into(),
        None => panic!("{variable} is not set: run `cargo xtask test --all`"),
    }
}
