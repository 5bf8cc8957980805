//! IP over InfiniBand and the kernel's tunnels, in a guest of `cargo xtask vm`.
//!
//! `ibN` are the kernel's own ib_ipoib on a software card, and `sibN` imitate other drivers.
#![cfg(feature = "vm")]

use std::{fs, process::Command};

use fabricdns_tests::*;

/// Serves each link as it gets an address, so that one start does for all.
const EVERYWHERE: &str = "--listen 0.0.0.0 --listen [::]:53";

/// Gives the machines the devices of a module, in their first state.
fn take_devices(module: &str, devices: &[(&Machine, &str)]) {
    let run = |line: String| {
        let mut words = line.split(' ');
        let mut command = Command::new(tool(words.next().unwrap()));
        command.args(words).finish().success();
    };
    run(format!("rmmod {module}"));
    run(format!("insmod /own/{module}.ko"));
    for (machine, device) in devices {
        run(format!(
            "ip link set dev {device} netns {}",
            machine.netns_path()
        ));
    }
}

#[track_caller]
fn assert_served(daemon: &Daemon, clients: &[Client]) {
    for client in clients {
        eventually("the link carries packets", || client.gets_probe_over_tcp());
        daemon.await_kernel_answers(client);
    }
    daemon.assert_kernel_replies_as_userspace(clients);
}

fn connected_sends() -> u64 {
    let count = fs::read_to_string("/sys/module/softhca/parameters/rc_sends");
    count.unwrap().trim().parse().unwrap()
}

#[test]
fn ipoib_is_answered_in_the_kernel_in_each_of_its_forms() {
    let lab = Lab::new();
    let (head, node) = (&lab.head, lab.node());
    lab.accept_asymmetric_routes();
    take_devices("softhca", &[(node, "ib0"), (head, "ib1"), (head, "ib2")]);
    let clients = add_network(2, (head, "ib1"), (node, "ib0"));
    let daemon = head.probe_daemon(EVERYWHERE).start();
    daemon.assert_mode("ib1 tc", "InfiniBand");
    assert_served(&daemon, &clients);

    println!("a cold neighbour cache");
    head.run("ip neighbour flush dev ib1");
    daemon.assert_kernel_answers(&clients.each_ref());

    println!("a route back by another link");
    head.run("ip route add 10.2.0.2 via 10.1.1.1");
    daemon.await_pass(&clients[0], "other_route");
    head.run("ip route delete 10.2.0.2");

    println!("a child interface");
    for (machine, parent) in [(head, "ib1"), (node, "ib0")] {
        machine.run(&format!("ip link add link {parent} name child type ipoib"));
    }
    assert_served(&daemon, &add_network(3, (head, "child"), (node, "child")));
    for machine in [head, node] {
        machine.run("ip link delete dev child");
    }

    println!("connected mode");
    for (machine, link) in [(head, "ib1"), (node, "ib0")] {
        machine.run(&format!("ip link set dev {link} type ipoib mode connected"));
        machine.run(&format!("ip neighbour flush dev {link}"));
    }
    assert_served(&daemon, &clients);
    let before = connected_sends();
    daemon.assert_kernel_answers(&clients.each_ref());
    assert!(connected_sends() >= before + 4);

    println!("a bond, which is Ethernet for as long as it is empty");
    head.run("ip address flush dev ib1");
    head.run("ip link add name bond0 type bond mode active-backup miimon 100");
    head.run("ip address add 10.9.0.1/24 dev bond0");
    eventually("the bond has a program", || {
        head.programs_on("bond0") == ["tc"]
    });
    node.run("ip link set dev ib0 type ipoib mode datagram");
    for member in ["ib1", "ib2"] {
        head.run(&format!(
            "ip link set dev {member} down type ipoib mode datagram"
        ));
        head.run(&format!("ip link set dev {member} master bond0"));
    }
    let clients = add_network(4, (head, "bond0"), (node, "ib0"));
    assert_served(&daemon, &clients);
    daemon.assert_mode("bond0 tc", "InfiniBand");
    head.run("ip link set dev bond0 type bond active_slave ib2");
    node.run("ip neighbour flush dev ib0");
    assert_served(&daemon, &clients);
    assert_eq!(daemon.warnings(), [""; 0]);
}

#[test]
fn omni_paths_header_and_each_checksum_state_lose_no_query() {
    let (head, node) = (&Machine::new("head"), &Machine::new("node"));
    take_devices("standin", &[(head, "sib0"), (node, "sib1")]);
    let clients = add_network(2, (head, "sib0"), (node, "sib1"));
    let daemon = head.probe_daemon("--interface sib0 --mode tc").start();
    let set = |name, value: u8| {
        fs::write(
            format!("/sys/module/standin/parameters/{name}"),
            value.to_string(),
        )
        .unwrap()
    };
    for shape in [0, 1] {
        set("shape", shape);
        // NONE, UNNECESSARY and COMPLETE. No IPoIB driver gives PARTIAL.
        for sum in 0..3 {
            set("sum", sum);
            daemon.assert_kernel_replies_as_userspace(&clients);
        }
    }
}

#[test]
fn tunnels_with_one_far_end_are_answered_in_the_kernel() {
    let lab = Lab::new();
    let (head, node) = (&lab.head, lab.node());
    let daemon = head.probe_daemon(EVERYWHERE).start();
    let ends = [(head, node), (node, head)];
    for (network, kind, options, families) in [
        (2, "gre", "key 7", 2),
        (3, "ipip", "", 1),
        (4, "sit", "mode any", 2),
    ] {
        for (near, far) in ends {
            let ends = format!("local {} remote {}", near.ipv4, far.ipv4);
            near.run(&format!(
                "ip link add name {kind}7 type {kind} {ends} {options}"
            ));
        }
        let link = format!("{kind}7");
        let clients = add_network(network, (head, &link), (node, &link));
        assert_served(&daemon, &clients[..families]);
        daemon.assert_mode(&format!("{link} tc"), "tunnel");
        for machine in [head, node] {
            machine.run(&format!("ip link delete dev {link}"));
        }
    }

    for (near, _) in ends {
        let key = lab.files.write(&near.name, near.run("wg genkey"));
        near.run("ip link add name wg0 type wireguard");
        near.run(&format!(
            "wg set wg0 listen-port 51820 private-key {}",
            key.display()
        ));
    }
    for (near, far) in ends {
        let peer = format!(
            "{} endpoint {}:51820",
            far.run("wg show wg0 public-key"),
            far.ipv4
        );
        near.run(&format!(
            "wg set wg0 peer {peer} allowed-ips 10.5.0.0/24,fd00:5::/64"
        ));
    }
    assert_served(&daemon, &add_network(5, (head, "wg0"), (node, "wg0")));

    // A redirected reply would not know which far end to go to.
    head.run("ip link add name many type gre local 10.1.0.1 key 8");
    node.run("ip link add name many type gre local 10.1.1.1 remote 10.1.0.1 key 8");
    let [client, _] = add_network(6, (head, "many"), (node, "many"));
    head.run("ip neighbour add 10.6.0.2 lladdr 10.1.1.1 dev many");
    eventually("userspace answers", || client.gets_probe());
    daemon.assert_mode("many userspace", "one far end");
}
