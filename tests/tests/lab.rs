//! The lab keeps its own promises, on which every other test rests.

use std::{fs, net::UdpSocket, path::Path};

use fabricdns_tests::{Lab, Machine, Run, Scratch, WAIT_TIMEOUT};

#[test]
fn nodes_reach_the_head_over_both_families() {
    for lab in [Lab::new(), Lab::with_nodes(3)] {
        let server = lab.head.enter(|| UdpSocket::bind("[::]:53")).unwrap();
        server.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        for node in &lab.nodes {
            for client in [
                node.client((lab.head.ipv4, 53)),
                node.client((lab.head.ipv6, 53)),
            ] {
                client.udp_socket().unwrap().send(b"hello").unwrap();
                assert_eq!(server.recv(&mut [0; 16]).unwrap(), 5);
            }
        }
    }
}

#[test]
fn a_machine_has_its_own_name_and_resolver_files() {
    let real = fs::read("/etc/hosts").unwrap();
    let machine = Machine::new("login1");
    machine.write_etc("hosts", "10.9.9.9 private\n");
    assert_eq!(machine.run("uname -n"), "login1\n");
    assert!(machine.run("getent hosts private").starts_with("10.9.9.9"));
    assert_eq!(fs::read("/etc/hosts").unwrap(), real);
}

#[test]
fn processes_and_files_go_with_their_guards() {
    let process = Machine::new("a").command("sleep").arg("600").background();
    let files = Scratch::default();
    let paths = [
        Path::new("/proc").join(process.pid().to_string()),
        files.write("a/b", ""),
    ];
    assert!(paths.iter().all(|path| path.exists()));
    drop((process, files));
    assert!(!paths.iter().any(|path| path.exists()));
}
