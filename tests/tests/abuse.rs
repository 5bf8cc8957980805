//! Greedy and slow clients, during which cluster names keep their answers.

use std::{
    fs,
    io::{ErrorKind, Read, Write},
    net::{TcpStream, UdpSocket},
    time::Duration,
};

use fabricdns_tests::{
    Client, Daemon, DaemonBuilder, Lab, Message, RecordType::A, Reply, ResponseCode, Upstream,
    eventually, question,
};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    socket::{setsockopt, sockopt},
};

/// Without the kernel's help, and under a memory cap.
fn server(lab: &Lab) -> DaemonBuilder {
    let pool: String = (0..2000)
        .map(|n| format!("10.7.{}.{} pool\n", n / 250, n % 250))
        .collect();
    (lab.head.daemon().inventory(&(lab.hosts() + &pool)))
        .flags("--interface eth0 --mode userspace")
        .through("prlimit --data=1073741824")
}

fn query(name: &str) -> Vec<u8> {
    question(name, A).to_vec().unwrap()
}

#[track_caller]
fn assert_cluster_names_answer(client: &Client) {
    assert_eq!(client.addresses("node1"), ["10.1.1.1"]);
    assert_eq!(client.ask_tcp("node1", A).data(), ["10.1.1.1"]);
}

fn answers(stream: &mut TcpStream) -> bool {
    Client::write_frame(stream, &query("node1"))
        .and_then(|()| Client::read_frame(stream))
        .is_ok()
}

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    !matches!(stream.read(&mut [0]), Err(error) if error.kind() == ErrorKind::WouldBlock)
}

fn descriptors(daemon: &Daemon) -> usize {
    fs::read_dir(format!("/proc/{}/fd", daemon.process.pid()))
        .unwrap()
        .count()
}

#[test]
fn idle_dripping_and_deaf_clients_are_cut_off() {
    let lab = Lab::new();
    let daemon = server(&lab).start();
    let client = lab.client();
    let mut busy = client.tcp_stream().unwrap();
    assert!(answers(&mut busy));
    let before = descriptors(&daemon);

    let [idle, mut dripping, mut deaf] = [(); 3].map(|()| client.tcp_stream().unwrap());
    dripping.write_all(&[0xff, 0xff]).unwrap();
    for _ in 0..500 {
        Client::write_frame(&mut deaf, &query("pool")).unwrap();
    }
    eventually("all three are closed", || {
        assert_cluster_names_answer(&client);
        assert!(answers(&mut busy));
        let _ = dripping.write(&[0]);
        is_closed(&idle) && is_closed(&dripping) && descriptors(&daemon) <= before
    });
}

#[test]
fn one_client_cannot_take_all_connections() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let lab = Lab::new();
    let daemon = server(&lab).through("prlimit --nofile=1024").start();
    // Over IPv6 the node is another client.
    let mut bystander = lab.client6().tcp_stream().unwrap();
    assert!(answers(&mut bystander));

    let connect = |_| TcpStream::connect((lab.head.ipv4, 53)).unwrap();
    let mut hoard: Vec<_> = lab.node().enter(|| (0..1500).map(connect).collect());
    assert!(answers(&mut hoard[1499]) && is_closed(&hoard[0]));
    assert!(answers(&mut bystander));
    assert_cluster_names_answer(&lab.client());
    assert!(descriptors(&daemon) < 512);
}

#[test]
fn a_flood_at_a_dead_upstream_takes_only_the_flooders_share() {
    flood("", 4096);
}

#[test]
fn a_flood_stays_within_a_low_descriptor_limit() {
    flood("prlimit --nofile=512", 128);
}

fn flood(wrapper: &str, share: u64) {
    let lab = Lab::new();
    let _dead = lab
        .node()
        .enter(|| ["10.1.1.1:53", "10.1.1.1:55"].map(|a| UdpSocket::bind(a).unwrap()));
    let _live = Upstream::answering(lab.node(), 54, "192.0.2.1");
    let daemon = (server(&lab).through(wrapper))
        .config("[forward]\nupstreams = ['10.1.1.1', '10.1.1.1:55']\nzones = { live = ['10.1.1.1:54'] }")
        .start();
    let before = descriptors(&daemon);
    let flooder = lab.client().udp_socket().unwrap();
    setsockopt(&flooder, sockopt::RcvBufForce, &(16 << 20)).unwrap();
    let bystander = lab.client6().with_timeout(Duration::from_secs(3));
    for round in 0..60 {
        for _ in 0..200 {
            flooder
                .send(&query(&format!("n{}.example", rand::random::<u64>())))
                .unwrap();
        }
        assert_cluster_names_answer(&lab.client());
        if round % 10 == 9 {
            assert_eq!(
                bystander.addresses(&format!("n{round}.live")),
                ["192.0.2.1"]
            );
            assert!(daemon.status()["forwarder"]["in_flight"].as_u64().unwrap() <= share);
        }
    }
    for _ in 0..6000 {
        let mut reply = [0; 512];
        let length = flooder.recv(&mut reply).unwrap();
        assert_eq!(
            Message::from_vec(&reply[..length]).unwrap().code(),
            ResponseCode::ServFail
        );
    }
    eventually("the flood's sockets are closed", || {
        descriptors(&daemon) <= before
    });
}
