//! The Ethernet cards of a guest of `cargo xtask vm`.

use std::{fs, net::Ipv4Addr, process::Command};

use crate::{Client, Daemon, Machine, Run, tool};

/// A node with the first card of one of QEMU's hubs, and a head with the others as `eth0`, `eth1`.
pub struct Hub {
    pub head: Machine,
    pub node: Machine,
}

impl Hub {
    pub fn take(hub: u8, head_cards: u8) -> Self {
        let (head, node) = (Machine::new("head"), Machine::new("node"));
        give_card(&node, "eth0", hub, 0);
        for card in 0..head_cards {
            give_card(&head, &format!("eth{card}"), hub, card + 1);
        }
        node.run("ip address add 10.1.1.1/16 dev eth0");
        Self { head, node }
    }

    pub fn serve(&self, interface: &str) -> Daemon {
        self.head
            .run(&format!("ip address add 10.1.0.1/16 dev {interface}"));
        self.head
            .probe_daemon(&format!("--interface {interface}"))
            .start()
    }

    pub fn client(&self) -> Client {
        self.node.client((Ipv4Addr::new(10, 1, 0, 1), 53))
    }
}

fn give_card(machine: &Machine, name: &str, hub: u8, card: u8) {
    let mac = format!("52:54:00:00:{hub:02x}:{card:02x}\n");
    let has_mac = |device: &fs::DirEntry| {
        fs::read_to_string(device.path().join("address")).is_ok_and(|found| found == mac)
    };
    let device = fs::read_dir("/sys/class/net")
        .unwrap()
        .flatten()
        .find(has_mac);
    let device = device
        .expect("this test runs in `cargo xtask vm`")
        .file_name();
    let mut ip = Command::new(tool("ip"));
    ip.args(["link", "set", "dev"]).arg(device);
    ip.args(["netns", &machine.netns_path(), "name", name, "up"])
        .finish()
        .success();
}
