//! Debian packages, installed or only unpacked.

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result};
use fabricdns_tests::{Scratch, tools_dir};

use super::announce;
use crate::shell::{Checked, as_root};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Package {
    Named(&'static str),
    /// The newest kernel of a series.
    Kernel(&'static str),
}

impl Package {
    /// A file that is written once the package is wholly unpacked.
    fn stamp(&self) -> PathBuf {
        let (Self::Named(name) | Self::Kernel(name)) = self;
        tools_dir().join("debian/.unpacked").join(name)
    }

    fn name(&self) -> Result<String> {
        match self {
            Self::Named(name) => Ok((*name).to_owned()),
            Self::Kernel(series) => newest_kernel(series),
        }
    }
}

pub fn install(packages: &BTreeSet<&str>) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    announce("installing with apt", packages);
    update_once()?;
    as_root("env")?
        // Where needrestart is installed, it would restart services afterwards.
        .args(["DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"])
        .args(["apt-get", "install", "-qq"])
        .args(["--no-install-recommends", "--no-remove", "--no-upgrade"])
        .args(["-o", "DPkg::Lock::Timeout=300"])
        .args(packages)
        .quietly()
}

/// Unpacks packages among the tools, where none of their scripts runs, and installs their libraries.
pub fn unpack(packages: &BTreeSet<Package>) -> Result<()> {
    let root = tools_dir().join("debian");
    for package in packages.iter().filter(|package| !package.stamp().exists()) {
        update_once()?;
        let name = package.name()?;
        announce(&format!("unpacking in {}", root.display()), [&name]);
        install(
            &missing_libraries(&name)?
                .iter()
                .map(String::as_str)
                .collect(),
        )?;
        fs::create_dir_all(root.join(".unpacked"))?;
        let downloads = Scratch::default();
        Command::new("apt-get")
            .args(["download", "-qq", "-o", "APT::Sandbox::User=root", &name])
            .current_dir(downloads.dir())
            .checked()?;
        for archive in fs::read_dir(downloads.dir())? {
            Command::new("dpkg-deb")
                .arg("--extract")
                .arg(archive?.path())
                .arg(&root)
                .checked()?;
        }
        fs::write(package.stamp(), name)?;
    }
    Ok(())
}

fn update_once() -> Result<()> {
    static UPDATED: AtomicBool = AtomicBool::new(false);
    if UPDATED.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    as_root("apt-get")?.args(["update", "-qq"]).quietly()
}

fn missing_libraries(package: &str) -> Result<Vec<String>> {
    let dependencies = Command::new("apt-cache")
        .env("LC_ALL", "C")
        .args(["depends", "--important", package])
        .text()?;
    Ok(dependencies
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Depends: "))
        .filter(|name| name.starts_with("lib") && !name.starts_with("libjs-"))
        .filter(|name| !is_installed(name))
        .map(str::to_owned)
        .collect())
}

fn is_installed(package: &str) -> bool {
    Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output()
        .is_ok_and(|output| output.stdout.starts_with(b"installed"))
}

fn newest_kernel(series: &str) -> Result<String> {
    let escaped = series.replace('.', r"\.");
    let pattern = format!(r"^linux-image-{escaped}\.[0-9]+(-[0-9]+|\+deb[0-9+]+)-amd64$");
    let found = Command::new("apt-cache")
        .args(["search", "--names-only", &pattern])
        .text()?;
    let numbers = |name: &&str| -> Vec<u32> {
        let parts = name.split(|letter: char| !letter.is_ascii_digit());
        parts.filter_map(|part| part.parse().ok()).collect()
    };
    let names = found.lines().filter_map(|line| line.split(' ').next());
    let newest = names.max_by_key(numbers).map(str::to_owned);
    newest.with_context(|| format!("apt offers no Linux {series}; Debian 12 has it"))
}
