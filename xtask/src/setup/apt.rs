//! Debian packages, installed or only unpacked.

use std::{collections::BTreeSet, fmt, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use fabricdns_tests::Scratch;

use super::{Archive, announce};
use crate::shell::{Checked, as_root};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Package {
    Named(&'static str),
    /// The newest kernel of a series.
    Kernel(&'static str),
    /// What building a module for that kernel needs. It sorts, and so is unpacked, after it.
    Headers(&'static str),
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Kernel(series) => write!(f, "linux-image-{series}"),
            Self::Headers(series) => write!(f, "linux-headers-{series}"),
        }
    }
}

impl Package {
    /// A file that is written once the package is wholly unpacked, and holds its full name.
    fn stamp(self, archive: Archive) -> PathBuf {
        archive.root().join(".unpacked").join(self.to_string())
    }

    fn names(self, archive: Archive) -> Result<Vec<String>> {
        match self {
            Self::Named(name) if archive.runs_here() => Ok(vec![name.to_owned()]),
            Self::Named(name) => with_libraries(archive, name),
            Self::Kernel(series) => Ok(vec![newest_kernel(archive, series)?]),
            Self::Headers(series) => {
                let headers = format!("linux-headers-{}", kernel_release(archive, series)?);
                let mut names = dependencies(archive, &headers)?;
                names.retain(|name| {
                    name.starts_with("linux-headers-") || name.starts_with("linux-kbuild-")
                });
                names.push(headers);
                Ok(names)
            }
        }
    }
}

/// The release of the kernel that was unpacked for a series, such as `6.1.0-59-amd64`.
pub fn kernel_release(archive: Archive, series: &'static str) -> Result<String> {
    let name = fs::read_to_string(Package::Kernel(series).stamp(archive))
        .with_context(|| format!("Linux {series} is not unpacked"))?;
    Ok(name.trim_start_matches("linux-image-").to_owned())
}

pub fn install(packages: &BTreeSet<&str>) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    announce("installing with apt", packages);
    Archive::System.update_once()?;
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
pub fn unpack(packages: &BTreeSet<(Archive, Package)>) -> Result<()> {
    for &(archive, package) in packages {
        if package.stamp(archive).exists() {
            continue;
        }
        let root = archive.root();
        archive.update_once()?;
        let names = package.names(archive)?;
        announce(&format!("unpacking in {}", root.display()), &names);
        for name in &names {
            let libraries = missing_libraries(archive, name)?;
            install(&libraries.iter().map(String::as_str).collect())?;
        }
        fs::create_dir_all(root.join(".unpacked"))?;
        let downloads = Scratch::default();
        for name in &names {
            // Its programs run here, whichever machine a module is built for.
            let from = if name.starts_with("linux-kbuild-") {
                Archive::System
            } else {
                archive
            };
            from.update_once()?;
            (from.command("apt-get").args(["download", "-qq", name]))
                .current_dir(downloads.dir())
                .checked()?;
        }
        for file in fs::read_dir(downloads.dir())? {
            Command::new("dpkg-deb")
                .arg("--extract")
                .arg(file?.path())
                .arg(&root)
                .checked()?;
        }
        fs::write(package.stamp(archive), names.join(" "))?;
    }
    Ok(())
}

fn dependencies(archive: Archive, package: &str) -> Result<Vec<String>> {
    let text = (archive.command("apt-cache"))
        .args(["depends", "--important", package])
        .text()?;
    Ok((text.lines())
        .filter_map(|line| {
            line.trim()
                .trim_start_matches("Pre")
                .strip_prefix("Depends: ")
        })
        .map(str::to_owned)
        .collect())
}

/// A package, and the libraries that it needs directly or through other libraries.
fn with_libraries(archive: Archive, package: &str) -> Result<Vec<String>> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![package.to_owned()]);
    while let Some(name) = waiting.pop() {
        if found.insert(name.clone()) {
            let needed = dependencies(archive, &name)?.into_iter();
            waiting.extend(needed.filter(|name| is_library(name)));
        }
    }
    Ok(found.into_iter().collect())
}

fn missing_libraries(archive: Archive, package: &str) -> Result<Vec<String>> {
    if !archive.runs_here() {
        return Ok(Vec::new());
    }
    let mut names = dependencies(archive, package)?;
    names.retain(|name| is_library(name) && !is_installed(name));
    Ok(names)
}

fn is_library(package: &str) -> bool {
    package.starts_with("lib") && !package.starts_with("libjs-") || package == "zlib1g"
}

fn is_installed(package: &str) -> bool {
    Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output()
        .is_ok_and(|output| output.stdout.starts_with(b"installed"))
}

fn newest_kernel(archive: Archive, series: &str) -> Result<String> {
    let (escaped, arch) = (series.replace('.', r"\."), archive.arch());
    let pattern = format!(r"^linux-image-{escaped}\.[0-9]+(-[0-9]+|\+deb[0-9+]+)-{arch}$");
    let found = (archive.command("apt-cache"))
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
