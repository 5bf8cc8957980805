//! A guest's processor, and where the programs for it are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::setup::Archive;

#[derive(Clone, Copy)]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    pub fn triplet(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64-linux-gnu",
            Self::Arm64 => "aarch64-linux-gnu",
        }
    }

    pub fn tool(self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Amd64 => Ok(fabricdns_tests::tool(name)),
            Self::Arm64 => {
                let dirs = ["usr/bin", "usr/sbin", "bin", "sbin"];
                find_below(&Archive::Arm64.root(), &dirs, name)
            }
        }
    }

    /// The file for a path such as `lib/x86_64-linux-gnu/libc.so.6`.
    pub fn library(self, path: &str) -> Result<PathBuf> {
        let root = match self {
            Self::Amd64 => "/".into(),
            Self::Arm64 => Archive::Arm64.root(),
        };
        find_below(&root, &["", "usr"], path)
    }
}

fn find_below(root: &Path, dirs: &[&str], name: &str) -> Result<PathBuf> {
    (dirs.iter().map(|dir| root.join(dir).join(name)))
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is missing below {}", root.display()))
}
