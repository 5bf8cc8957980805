//! Boots a guest and relays what it prints.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use fabricdns_tests::tool;

use super::kernel::Kernel;

const TIME_LIMIT: &str = "20m";
const VIRTIO: &str = "virtio-net-pci";
/// The cards on each hub, which leads nowhere else. `tests/tests/links_vm.rs` takes a hub for each
/// test, and knows a card by its address, 52:54:00:00:HUB:CARD.
const HUBS: [&[&str]; 4] = [
    &[VIRTIO, VIRTIO],
    &[VIRTIO, VIRTIO],
    &[VIRTIO, VIRTIO, VIRTIO],
    &[VIRTIO, "e1000"],
];

pub fn boot(kernel: &Kernel, initramfs: &Path, log: &Path) -> Result<()> {
    let mut log = File::create(log)?;
    let mut qemu = Command::new("timeout")
        // In the foreground, Ctrl-C reaches QEMU too.
        .args(["--foreground", TIME_LIMIT])
        .arg(tool("qemu-system-x86_64"))
        .args(["-accel", "tcg", "-m", "1024", "-no-reboot"])
        .args(["-nodefaults", "-display", "none", "-serial", "stdio"])
        .args([
            "-append",
            "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests",
        ])
        .arg("-kernel")
        .arg(&kernel.image)
        .arg("-initrd")
        .arg(initramfs)
        .args(cards())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()
        .context("cannot start QEMU")?;
    let console = qemu.stdout.take().context("QEMU has no output")?;
    let mut has_passed = false;
    for line in BufReader::new(console).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        println!("[{}] {line}", kernel.series);
        writeln!(log, "{line}")?;
        has_passed |= line == "guest: passed";
    }
    let status = qemu.wait()?;
    ensure!(
        status.success(),
        "QEMU failed, or ran for over {TIME_LIMIT}: {status}"
    );
    ensure!(has_passed, "a test failed");
    Ok(())
}

fn cards() -> Vec<String> {
    let mut args = Vec::new();
    for (hub, models) in HUBS.iter().enumerate() {
        for (card, model) in models.iter().enumerate() {
            let id = format!("hub{hub}card{card}");
            args.extend([
                "-netdev".into(),
                format!("hubport,id={id},hubid={hub}"),
                "-device".into(),
                format!("{model},netdev={id},romfile=,mac=52:54:00:00:{hub:02x}:{card:02x}"),
            ]);
        }
    }
    args
}
