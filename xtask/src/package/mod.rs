//! `cargo xtask package`: a .deb, an .rpm and a tarball in target/dist.

mod portable;
mod tree;

use std::{
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use fabricdns_tests::{Scratch, find_tool};

use self::tree::{Contents, Layout, Tree};
use crate::{
    setup,
    shell::{Checked, target_dir},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const INSTALLED: &str = include_str!("../../../packaging/scripts/installed.sh");
const REMOVING: &str = include_str!("../../../packaging/scripts/removing.sh");

/// Packs `program`, or else a release build, and returns the directory of the packages.
pub fn write(program: Option<PathBuf>) -> Result<PathBuf> {
    setup::install(&[setup::BUILD, setup::PACKAGE])?;
    let program = program.map_or_else(portable::build, Ok)?;
    eprintln!(
        "The packages need glibc {}.",
        portable::glibc_needed(&program)?
    );
    let contents = Contents::around(program)?;
    let dist = target_dir()?.join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    // RHEL has it only from EPEL.
    match find_tool("dpkg-deb") {
        Some(_) => println!("{}", deb(&contents, &dist)?.display()),
        None => eprintln!("Without dpkg-deb there is no .deb."),
    }
    for pack in [rpm, tarball] {
        println!("{}", pack(&contents, &dist)?.display());
    }
    Ok(dist)
}

fn deb(contents: &Contents, dist: &Path) -> Result<PathBuf> {
    let tree = Tree::new(contents, Layout::Deb)?;
    let architecture = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let usage = Command::new("du").arg("-sk").arg(tree.root()).text()?;
    let kilobytes = usage.split('\t').next().context("du printed nothing")?;
    let control = include_str!("../../../packaging/deb-control")
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", architecture)
        .replace("@GLIBC@", &portable::glibc_needed(&contents.program)?)
        .replace("@KILOBYTES@", kilobytes);
    tree.add("DEBIAN/control", control, 0o644)?;
    tree.add("DEBIAN/conffiles", "/etc/fabricdns/fabricdns.toml\n", 0o644)?;
    for (path, script) in [("DEBIAN/postinst", INSTALLED), ("DEBIAN/prerm", REMOVING)] {
        tree.add(path, format!("#!/bin/sh\nset -e\n{script}"), 0o755)?;
    }
    let package = dist.join(format!("fabricdns_{VERSION}-1_{architecture}.deb"));
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "--build"])
        .args([tree.root(), &package])
        .text()?;
    Ok(package)
}

fn rpm(contents: &Contents, dist: &Path) -> Result<PathBuf> {
    let tree = Tree::new(contents, Layout::Rpm)?;
    let work = Scratch::default();
    let spec = include_str!("../../../packaging/fabricdns.spec")
        .replace("@VERSION@", VERSION)
        .replace("@INSTALLED@", INSTALLED)
        .replace("@REMOVING@", REMOVING);
    let name = format!("fabricdns-{VERSION}-1.{ARCH}.rpm");
    Command::new("rpmbuild")
        .args(["-bb", "--quiet"])
        .arg(format!("--define=tree {}", tree.root().display()))
        .arg(format!("--define=_topdir {}", work.dir().display()))
        .arg(format!("--define=_dbpath {}", work.dir().display()))
        .arg(format!("--define=_rpmdir {}", dist.display()))
        .arg(format!("--define=_rpmfilename {name}"))
        .arg(work.write("fabricdns.spec", spec))
        .text()?;
    Ok(dist.join(name))
}

fn tarball(contents: &Contents, dist: &Path) -> Result<PathBuf> {
    let tree = Tree::new(contents, Layout::Tarball)?;
    let name = format!("fabricdns-{VERSION}-{ARCH}");
    let package = dist.join(format!("{name}.tar.gz"));
    Command::new("tar")
        .args([
            "--create",
            "--gzip",
            "--owner=0",
            "--group=0",
            "--sort=name",
        ])
        .arg(format!("--transform=s/^usr/{name}/"))
        .arg("--file")
        .arg(&package)
        .arg("usr")
        .current_dir(tree.root())
        .checked()?;
    Ok(package)
}
