//! A link without an Ethernet header, on which a reply finds its client by the routes.

use std::{
    fs::File,
    io::{Read, Write},
    net::UdpSocket,
    os::fd::AsRawFd,
    thread,
};

use fabricdns_tests::*;

/// A lab whose two machines are also joined by `tun0`, as network 2.
struct Tunnel {
    lab: Lab,
    clients: [Client; 2],
}

impl Tunnel {
    fn new(head_link_type: u16) -> Self {
        let lab = Lab::new();
        let [near, far] = [&lab.head, lab.node()].map(|it| it.open_tun("tun0", libc::IFF_TUN));
        let link_type = libc::c_ulong::from(head_link_type);
        // SAFETY: this request takes a plain number.
        assert_eq!(0, unsafe {
            libc::ioctl(near.as_raw_fd(), libc::TUNSETLINK, link_type)
        });
        relay(near.try_clone().unwrap(), far.try_clone().unwrap());
        relay(far, near);
        let clients = add_network(2, (&lab.head, "tun0"), (lab.node(), "tun0"));
        Self { lab, clients }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        for machine in [&self.lab.head, self.lab.node()] {
            machine.run("ip link delete dev tun0");
        }
    }
}

/// Copies packets until the device is deleted.
fn relay(mut from: File, mut to: File) {
    thread::spawn(move || {
        let mut packet = [0; 2048];
        while let Ok(length) = from.read(&mut packet) {
            let _ = to.write(&packet[..length]);
        }
    });
}

#[test]
fn tun_gives_userspaces_replies_from_the_kernel() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    let error = (lab.head.probe_daemon("--interface tun0 --mode native")).refused();
    assert!(
        error.contains("tun0") && error.contains("not Ethernet"),
        "{error}"
    );

    let mut daemon = lab.head.probe_daemon("--interface tun0").start();
    daemon.assert_mode("tun0 tc", "tunnel");
    daemon.assert_kernel_replies_as_userspace(clients);
    clients[0].assert_no_gap_during(|| daemon.restart(Signal::SIGKILL));
    assert_eq!(lab.head.programs_on("tun0"), ["tc"]);
}

#[test]
fn a_link_of_an_unknown_kind_is_served_from_userspace() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_SLIP);
    let error = lab
        .head
        .probe_daemon("--interface tun0 --mode tc")
        .refused();
    assert!(
        error.contains("tun0") && error.contains("not Ethernet"),
        "{error}"
    );

    let daemon = lab.head.probe_daemon("--interface tun0").start();
    daemon.assert_mode("tun0 userspace", "not Ethernet");
    clients[0].assert_probe();
    assert_eq!(
        (daemon.queries("kernel"), daemon.queries("userspace")),
        (0, 1)
    );
    assert!(lab.head.programs_on("tun0").is_empty());
}

#[test]
fn a_client_whose_route_leaves_by_another_link_is_left_to_userspace() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    lab.accept_asymmetric_routes();
    let daemon = lab.head.probe_daemon("--interface tun0").start();
    let routes = ["10.2.0.2 via 10.1.1.1", "fd00:2::2 via fd00:1::1:1"];
    for (client, route) in clients.iter().zip(routes) {
        lab.head.run(&format!("ip route add {route}"));
        daemon.await_pass(client, "other_route");
        (0..40).for_each(|_| client.assert_probe());
        assert_eq!(daemon.warnings(), [""; 0]);
        lab.head.run(&format!("ip route delete {route}"));
        daemon.await_kernel_answers(client);
    }
}

#[test]
fn more_routes_than_the_kernel_holds_give_a_warning() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    for host in 100..230 {
        (lab.head).run(&format!("ip route add 10.2.0.{host} via 10.1.1.1"));
    }
    let daemon = lab.head.probe_daemon("--interface tun0").start();
    eventually("status warns", || {
        (0..10).for_each(|_| clients[0].assert_probe());
        (daemon.warnings().iter()).any(|it| it.contains("passed packets as other_route"))
    });
}

#[test]
fn a_neighbour_that_only_another_table_reaches_gives_a_warning() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    for line in [
        "ip route add 10.2.0.0/24 dev tun0 table 7",
        "ip rule add to 10.2.0.0/24 table 7",
        "ip route delete 10.2.0.0/24 table main",
    ] {
        lab.head.run(line);
    }
    let daemon = lab.head.probe_daemon("--interface tun0").start();
    eventually("status warns", || {
        (0..10).for_each(|_| clients[0].assert_probe());
        (daemon.warnings().iter()).any(|it| it.contains("passed packets as other_route"))
    });
}

#[test]
fn a_reply_that_exceeds_the_mtu_is_left_to_userspace() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    let daemon = lab.head.probe_daemon("--interface tun0").start();
    let query = question("probe.hpc.cluster", RecordType::A)
        .to_vec()
        .unwrap();
    let len = 20 + 8 + clients[0].udp_bytes(&query).unwrap().len();
    lab.head
        .run(&format!("ip link set dev tun0 mtu {}", len - 1));
    daemon.await_pass(&clients[0], "over_mtu");
    lab.head.run(&format!("ip link set dev tun0 mtu {len}"));
    daemon.await_kernel_answers(&clients[0]);
}

#[test]
fn a_source_that_is_the_heads_own_gets_no_answer_from_the_kernel() {
    let Tunnel { lab, clients } = &Tunnel::new(libc::ARPHRD_NONE);
    lab.head.run("ip address add 10.2.0.7/24 dev tun0");
    let daemon = lab.head.probe_daemon("--interface tun0").start();
    let query = question("probe.hpc.cluster", RecordType::A)
        .to_vec()
        .unwrap();
    let allow = || std::fs::write("/proc/sys/net/ipv4/conf/tun0/route_localnet", "1");
    lab.node().enter(allow).unwrap();
    lab.node().run("nft add table ip rewrite");
    (lab.node()).run("nft add chain ip rewrite out { type filter hook postrouting priority 0 ; }");
    for source in ["10.2.0.1", "127.0.0.1", "10.2.0.255", "10.2.0.7"] {
        let rule = format!("udp sport 4000 ip saddr set {source}");
        lab.node()
            .run(&format!("nft add rule ip rewrite out {rule}"));
        let socket = lab
            .node()
            .enter(|| UdpSocket::bind("10.2.0.2:4000"))
            .unwrap();
        socket.send_to(&query, "10.2.0.1:53").unwrap();
    }
    // The relay keeps the order, so the others have been dealt with after this one.
    clients[0].assert_probe();
    assert_eq!(daemon.queries("kernel"), 1);
    assert_eq!(
        (daemon.passed("bad_source"), daemon.passed("other_route")),
        (3, 1)
    );
}
