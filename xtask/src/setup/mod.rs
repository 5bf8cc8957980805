//! Installs what a task lacks and says so. It never adds, enables or starts a service.

mod apt;
mod archive;
mod tools;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use fabricdns_tests::{find_tool, tools_dir, workspace_dir};

pub use self::{
    apt::{Package, kernel_release},
    archive::Archive,
    tools::*,
};
use crate::shell::{Checked, as_root, cargo};

/// Installs all that it can, and then fails if something is still missing.
pub fn install(groups: &[&[Tool]]) -> Result<()> {
    let has = |program| find_tool(program).is_some();
    let (has_apt, has_dnf) = (has("apt-get"), has("dnf"));
    let mut system = BTreeSet::new();
    let mut unpack = BTreeSet::new();
    let mut conda = BTreeSet::new();
    let mut missing = Vec::new();
    for tool in groups.iter().copied().flatten() {
        match *tool {
            Tool::Component { name, path } => add_component(name, path)?,
            Tool::Crate { name, version } => install_crate(name, version)?,
            // The system's own copy may be of any version, or built in another way.
            Tool::Unpacked { apt, .. } if has_apt => {
                unpack.extend(
                    apt.iter()
                        .map(|name| (Archive::System, Package::Named(name))),
                );
            }
            Tool::Debian(archive, package) if has_apt => unpack.extend([(archive, package)]),
            Tool::Debian(_, package) => missing.push(format!("Debian's {package}")),
            Tool::System { program, .. }
            | Tool::Unpacked { program, .. }
            | Tool::Expected { program }
            | Tool::Conda { program, .. }
                if has(program) => {}
            Tool::System { apt, .. } if has_apt => system.extend([apt]),
            Tool::System { dnf, .. } if has_dnf => system.extend([dnf]),
            Tool::System { program, .. }
            | Tool::Unpacked { program, .. }
            | Tool::Expected { program } => {
                missing.push(program.to_owned());
            }
            Tool::CondaFiles { path, .. } if tools_dir().join("conda").join(path).exists() => {}
            Tool::Conda { package, .. } | Tool::CondaFiles { package, .. } if has("micromamba") => {
                conda.extend([package])
            }
            Tool::Conda { program, package }
            | Tool::CondaFiles {
                path: program,
                package,
            } => missing.push(format!(
                "{program} (with micromamba on PATH it comes from conda-forge's {package})"
            )),
        }
    }
    if has_apt {
        apt::install(&system)?;
        apt::unpack(&unpack)?;
    } else {
        install_with_dnf(&system)?;
    }
    install_from_conda_forge(&conda)?;
    ensure!(
        missing.is_empty(),
        "install these by hand:\n  {}",
        missing.join("\n  ")
    );
    Ok(())
}

fn announce(action: &str, names: impl IntoIterator<Item = impl ToString>) {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    eprintln!("setup: {action}: {}", names.join(", "));
}

fn add_component(name: &str, path: &str) -> Result<()> {
    let mut rustc = Command::new("rustc");
    let sysroot = rustc
        .current_dir(workspace_dir())
        .arg("--print=sysroot")
        .text()?;
    if Path::new(sysroot.trim()).join(path).exists() {
        return Ok(());
    }
    announce("installing with rustup", [name]);
    let mut rustup = Command::new("rustup");
    rustup
        .current_dir(workspace_dir())
        .args(["component", "add", name])
        .checked()
}

fn install_crate(name: &str, version: &str) -> Result<()> {
    let installed = Command::new(name).arg("--version").output();
    if installed.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(version)) {
        return Ok(());
    }
    announce("installing with cargo", [format!("{name} {version}")]);
    cargo()
        .args(["install", "--locked", name, "--version", version])
        // Compiling it with optimisation takes longer than that ever saves.
        .args(["--debug", "--config=profile.dev.debug=false"])
        .quietly()
}

fn install_with_dnf(packages: &BTreeSet<&str>) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    announce("installing with dnf", packages);
    as_root("dnf")?
        .args(["install", "--assumeyes", "--setopt=install_weak_deps=False"])
        .args(packages)
        .quietly()
}

fn install_from_conda_forge(packages: &BTreeSet<&str>) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let prefix: PathBuf = tools_dir().join("conda");
    announce(
        &format!("installing from conda-forge in {}", prefix.display()),
        packages,
    );
    Command::new("micromamba")
        .arg(if prefix.join("conda-meta").exists() {
            "install"
        } else {
            "create"
        })
        .args(["--yes", "--quiet", "--channel=conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .checked()
}
