//! Listening, the addresses of replies, bursts and pipelining.

use std::{
    collections::HashSet,
    io::Write,
    net::{IpAddr, Shutdown, SocketAddr, SocketAddrV6, UdpSocket},
    time::Duration,
};

use fabricdns_tests::{
    Client, DaemonBuilder, Lab, Message, RecordType::A, Reply, ResponseCode, Signal, Upstream,
    WAIT_TIMEOUT, eventually, question,
};
use nix::{
    net::if_::if_nametoindex,
    sys::socket::{setsockopt, sockopt},
};

fn userspace(lab: &Lab, flags: &str) -> DaemonBuilder {
    (lab.head.daemon().inventory(&lab.hosts()))
        .flags("--mode userspace")
        .flags(flags)
}

fn numbered(name: &str, id: u16) -> Vec<u8> {
    let mut query = question(name, A);
    query.metadata.id = id;
    query.to_vec().unwrap()
}

#[test]
fn a_wildcard_listener_replies_from_the_address_that_was_asked() {
    let lab = Lab::new();
    for address in ["10.1.0.2/16", "fd00:1::2/64", "fe80::53/64"] {
        lab.head.run(&format!("ip address add {address} dev eth0"));
    }
    let upstream = Upstream::answering(lab.node(), 53, "192.0.2.1");
    let _daemon = userspace(
        &lab,
        "--listen 0.0.0.0:53 --listen [::]:53 --listen 10.1.0.1:53",
    )
    .flags(&format!("--upstream {}", upstream.address))
    .start();
    let link = lab.node().enter(|| if_nametoindex("eth0").unwrap());
    let servers = [
        "10.1.0.1:53",
        "10.1.0.2:53",
        "[fd00:1::1]:53",
        "[fd00:1::2]:53",
        &format!("[fe80::53%{link}]:53"),
    ];
    for server in servers {
        // The client's socket is connected, and hears no other address.
        let client = lab.node().client(server.parse::<SocketAddr>().unwrap());
        assert_eq!(client.addresses("node1"), ["10.1.1.1"], "{server}");
        assert_eq!(client.addresses("www.example"), ["192.0.2.1"], "{server}");
    }
}

#[test]
fn responses_and_broadcast_queries_get_no_reply() {
    let lab = Lab::new();
    let _daemon = userspace(&lab, "--listen 0.0.0.0:53").start();
    let socket = lab.node().enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    socket.set_broadcast(true).unwrap();
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let mut response = numbered("node1", 2);
    response[2] |= 0x80;
    socket
        .send_to(&numbered("node1", 1), "10.1.255.255:53")
        .unwrap();
    socket.send_to(&response, "10.1.0.1:53").unwrap();
    socket
        .send_to(&numbered("node1", 3), "10.1.0.1:53")
        .unwrap();
    let mut reply = [0; 512];
    socket.recv(&mut reply).unwrap();
    assert_eq!(reply[..2], [0, 3]);
    socket
        .set_read_timeout(Some(Duration::from_millis(300)))
        .unwrap();
    assert!(socket.recv(&mut reply).is_err());
}

#[test]
fn an_address_that_arrives_later_is_served() {
    let lab = Lab::new();
    let link = lab.head.enter(|| if_nametoindex("eth0").unwrap());
    let _daemon = userspace(
        &lab,
        "--interface eth0 --listen 10.1.0.9:53 --listen [fd00:1::9]:53",
    )
    .flags(&format!("--listen [fe80::9%{link}]:53"))
    .start();
    let link = lab.node().enter(|| if_nametoindex("eth0").unwrap());
    for (address, prefix) in [("10.1.0.9", 16), ("fd00:1::9", 64), ("fe80::9", 64)] {
        lab.head
            .run(&format!("ip address add {address}/{prefix} dev eth0"));
        let client = match address.parse().unwrap() {
            IpAddr::V4(address) => lab.node().client((address, 53)),
            IpAddr::V6(address) => lab.node().client(SocketAddrV6::new(address, 53, 0, link)),
        };
        eventually("the address is served", || {
            client.tcp(&question("node1", A)).is_ok()
        });
        assert_eq!(client.addresses("node1"), ["10.1.1.1"]);
    }
}

#[test]
fn a_second_daemon_finds_the_port_in_use() {
    let lab = Lab::new();
    let _first = userspace(&lab, "--listen 10.1.0.1:53").start();
    for address in ["10.1.0.1:53", "0.0.0.0:53"] {
        let error = userspace(&lab, &format!("--listen {address}")).refused();
        assert!(
            error.contains("10.1.0.1:53 (UDP)") && error.contains("in use"),
            "{error}"
        );
    }
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
}

#[test]
fn a_burst_of_thousands_of_queries_waits_for_a_busy_daemon() {
    const BURST: u16 = 4000;
    let lab = Lab::new();
    let daemon = userspace(&lab, "--listen 10.1.0.1:53").start();
    // Resolves the neighbour first, and keeps veth's short ring out of the way.
    lab.client().addresses("node1");
    for machine in [&lab.head, lab.node()] {
        machine.run("ethtool -K eth0 gro off");
    }
    let socket = lab.client().udp_socket().unwrap();
    setsockopt(&socket, sockopt::RcvBufForce, &(8 << 20)).unwrap();
    daemon.process.signal(Signal::SIGSTOP);
    for id in 0..BURST {
        socket.send(&numbered("node1", id)).unwrap();
    }
    daemon.process.signal(Signal::SIGCONT);
    let mut reply = [0; 512];
    let receive = |_| {
        socket
            .recv(&mut reply)
            .map(|_| [reply[0], reply[1]])
            .unwrap()
    };
    assert_eq!(
        (0..BURST).map(receive).collect::<HashSet<_>>().len(),
        usize::from(BURST)
    );
}

#[test]
fn pipelined_cluster_names_overtake_a_forwarded_one() {
    let lab = Lab::new();
    let silent = Upstream::start(lab.node(), 53, |_| Vec::new());
    let _daemon = userspace(
        &lab,
        &format!("--listen 10.1.0.1:53 --upstream {}", silent.address),
    )
    .start();
    let mut pipeline = Vec::new();
    for id in 0..=200 {
        let query = numbered(if id == 0 { "www.example" } else { "node1" }, id);
        pipeline.extend((query.len() as u16).to_be_bytes());
        pipeline.extend(query);
    }
    let mut stream = lab.client().tcp_stream().unwrap();
    stream.set_nodelay(true).unwrap();
    // Segments end in the middle of messages and of their lengths.
    for piece in pipeline.chunks(77) {
        stream.write_all(piece).unwrap();
    }
    stream.shutdown(Shutdown::Write).unwrap();
    let frames = std::iter::from_fn(|| Client::read_frame(&mut stream).ok());
    let replies = frames.map(|frame| Message::from_vec(&frame).unwrap());
    let replies: Vec<_> = replies
        .map(|reply| (reply.metadata.id, reply.code()))
        .collect();
    let expected = (1..=200)
        .map(|id| (id, ResponseCode::NoError))
        .chain([(0, ResponseCode::ServFail)]);
    assert_eq!(replies, expected.collect::<Vec<_>>());
}
