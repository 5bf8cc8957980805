//! The guest's only file system: busybox, the program, the tests and what they need.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fabricdns_tests::tool;

use super::{Payload, arch::Arch, guests::Guest, kernel::Kernel};
use crate::shell::Checked;

const TOOLS: [&str; 7] = ["ethtool", "ip", "nft", "prlimit", "setpriv", "tc", "wg"];
/// Loaded at boot, in this order.
const MODULES: &[&str] = &[
    // libcrc32c needs it without depending on it.
    "crc32c_generic",
    "8021q",
    "bonding",
    "bridge",
    "cls_bpf",
    "dummy",
    "ip6_gre",
    "ip_gre",
    "ipip",
    "macvlan",
    "nft_chain_nat",
    "nft_ct",
    "nft_masq",
    "nft_nat",
    "sch_ingress",
    "sit",
    "tun",
    "veth",
    "wireguard",
];

/// Gathers the files in `root`, which it removes again, and returns the path of their archive.
pub fn build(root: &Path, guest: &Guest, kernel: &Kernel, payload: &Payload) -> Result<PathBuf> {
    if root.exists() {
        fs::remove_dir_all(root)?;
    }
    for dir in ["bin", "modules", "own", "suites", "tools"] {
        fs::create_dir_all(root.join(dir))?;
    }
    let arch = guest.arch();
    copy(&arch.tool("busybox")?, &root.join("bin/busybox"))?;
    add_program(arch, root, &payload.program, "tools/fabricdns")?;
    for name in TOOLS {
        add_program(arch, root, &arch.tool(name)?, &format!("tools/{name}"))?;
    }
    for (number, suite) in payload.suites.iter().enumerate() {
        let name = format!("suites/{number:02}");
        add_program(arch, root, &suite.executable, &format!("{name}/program"))?;
        fs::write(root.join(name).join("arguments"), suite.args.join("\n"))?;
    }
    for file in &payload.own_modules {
        copy(
            file,
            &root.join("own").join(file.file_name().unwrap_or_default()),
        )?;
    }
    let mut modules = [MODULES, guest.cards.drivers()].concat();
    if guest.has_infiniband {
        modules.push("ib_ipoib");
    }
    for (number, module) in kernel.modules(&modules)?.iter().enumerate() {
        let name = format!("modules/{number:02}-{}.ko", module.name);
        fs::write(root.join(name), &module.object)?;
    }
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), Permissions::from_mode(0o755))?;

    let archive = root.with_added_extension("cpio");
    let status = Command::new("sh")
        .args(["-c", r#""$0" find . | "$0" cpio -o -H newc -R 0:0"#])
        .arg(tool("busybox"))
        .current_dir(root)
        .stdout(File::create(&archive)?)
        .status()?;
    ensure!(status.success(), "cannot write {}", archive.display());
    fs::remove_dir_all(root)?;
    Ok(archive)
}

/// Copies a program or a library, and the libraries that it needs.
fn add_program(arch: Arch, root: &Path, program: &Path, name: &str) -> Result<()> {
    copy(program, &root.join(name))?;
    let headers = Command::new("readelf")
        .env("LC_ALL", "C")
        .args(["--dynamic", "--program-headers"])
        .arg(program)
        .text()?;
    for line in headers.lines().filter_map(|line| line.strip_suffix(']')) {
        let path = if let Some((_, loader)) = line.split_once("interpreter: /") {
            loader.to_owned()
        } else if let Some((_, library)) = line.split_once("Shared library: [") {
            format!("lib/{}/{library}", arch.triplet())
        } else {
            continue;
        };
        if !root.join(&path).exists() {
            add_program(arch, root, &arch.library(&path)?, &path)?;
        }
    }
    Ok(())
}

fn copy(source: &Path, target: &Path) -> Result<()> {
    (target.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::copy(source, target))
        .map(drop)
        .with_context(|| format!("cannot copy {}", source.display()))
}
