//! The names and addresses that dhcpd and Kea hand out, against what we serve from their files.
#![cfg(feature = "peers")]

use std::{
    iter,
    net::{Ipv4Addr, UdpSocket},
    time::Duration,
};

use fabricdns_tests::*;

const DHCPD: &str = r#"authoritative; ping-check false;
use-host-decl-names on; # so that a label reaches the client
shared-network lab {
    SUBNET 10.1.0.0 netmask 255.255.0.0 { }
}
host plain { hardware ethernet 02:00:00:00:00:01; fixed-address 10.1.2.1; }
group {
    filename "a;b{#.efi";
    Host n2-eth0 {
        option host-name "n2";
        FIXED-ADDRESS
            10.1.2.2;   # fixed-address 10.9.9.9;
        hardware ethernet 2:0:0:0:0:2;
    }
    group { include "{dir}/rack.conf"; }
}
# host off { hardware ethernet 02:00:00:00:00:09; fixed-address 10.1.2.9; }
"#;
const DHCPD_RACK: &str = r#"host n3.ib.hpc.cluster{hardware ethernet 02:00:00:00:00:03;fixed-address 10.1.2.3;}
host n4 {
    hardware ethernet 02:00:00:00:00:04;
    if exists user-class { filename "ipxe"; } else { filename "undionly"; }
    fixed-address 10.1.2.4;
}
"#;

const KEA: &str = r#"# Three kinds of comments.
{ "Dhcp4": {
  "interfaces-config": { "interfaces": ["eth0"], "dhcp-socket-type": "udp" },
  "lease-database": { "type": "memfile", "persist": false },
  "ddns-qualifying-suffix": "hpc.cluster.", // unless a nearer one is given
  "reservations-global": true,
  "reservations": [{ "hw-address": "02:00:00:00:00:01", "ip-address": "10.1.2.1", "hostname": "n1" }],
  "shared-networks": [{
    "name": "lab /* no comment */",
    "subnet4": [
      { "id": 1, "subnet": "10.1.0.0/16", "reservations": [
        { "hw-address": "02:00:00:00:00:02", "ip-address": "10.1.2.2", "hostname": "N2", },
        /* { "hw-address": "02:00:00:00:00:09", "ip-address": "10.1.2.9", "hostname": "off" }, */
      ] },
      { "id": 2, "subnet": "10.2.0.0/16", "ddns-qualifying-suffix": "ib.hpc.cluster",
        "reservations": [<?include "{dir}/rack.json"?>] }
    ]
  }]
} }
"#;
const KEA_RACK: &str = r#"{ "hw-address": "02:00:00:00:00:03", "ip-address": "10.2.2.3", "hostname": "n3" },
{ "hw-address": "02:00:00:00:00:04", "ip-address": "10.2.2.4", "hostname": "n4.r1" },
{ "hw-address": "02:00:00:00:00:05", "ip-address": "10.2.2.5", "hostname": "n5.ib.hpc.cluster" }
"#;

#[test]
fn dhcpd_offers_the_hosts_that_we_serve() {
    let lab = Lab::new();
    let setup = (lab.head.daemon().file("dhcpd.conf", DHCPD))
        .file("rack.conf", DHCPD_RACK)
        .file("leases", "");
    let _dhcpd = (lab.head.command("dhcpd"))
        .args("-d -4 --no-pid -cf dhcpd.conf -lf leases eth0".split(' '))
        .current_dir(setup.files.dir())
        .background();
    let daemon = setup.flags("--interface eth0 --inventory dhcpd.conf");
    assert_same_hosts(&lab, &daemon.start(), 4);
}

#[test]
fn kea_offers_the_hosts_that_we_serve() {
    let lab = Lab::new();
    let setup = (lab.head.daemon().file("kea.conf", KEA)).file("rack.json", KEA_RACK);
    let libraries = format!("debian/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let _kea = (lab.head.command("kea-dhcp4"))
        .args(["-c", "kea.conf"])
        .env("LD_LIBRARY_PATH", tools_dir().join(libraries))
        .envs(["KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR"].map(|key| (key, setup.files.dir())))
        .current_dir(setup.files.dir())
        .background();
    let daemon = setup.flags("--interface eth0 --inventory kea.conf");
    assert_same_hosts(&lab, &daemon.start(), 5);
}

/// The hosts' hardware addresses end in 1 to `count`.
fn assert_same_hosts(lab: &Lab, daemon: &Daemon, count: u8) {
    let relay = (lab.node()).enter(|| UdpSocket::bind((lab.node().ipv4, 67)).unwrap());
    let patience = Some(Duration::from_millis(500));
    relay.set_read_timeout(patience).unwrap();
    let (mut offered, mut served) = (Vec::new(), Vec::new());
    for host in 1..=count {
        let mut offer = None;
        eventually("the peer makes an offer", || {
            offer = discover(&relay, lab, host);
            offer.is_some()
        });
        let (address, name) = offer.unwrap();
        let domain = if name.contains('.') {
            ""
        } else {
            ".hpc.cluster"
        };
        let name = format!("{}{domain}", name.trim_end_matches('.'));
        let ours = lab.client().ask(&name, RecordType::A).data();
        served.push((name.clone(), ours));
        offered.push((name, vec![address.to_string()]));
    }
    assert_eq!(served, offered);
    assert_eq!(daemon.status()["hosts"], count);
    assert_eq!(daemon.warnings(), [""; 0]);
}

/// Relays a DHCPDISCOVER (RFC 2131), and returns the address and the host name of the offer.
fn discover(relay: &UdpSocket, lab: &Lab, host: u8) -> Option<(Ipv4Addr, String)> {
    const OPTIONS: usize = 240;
    const HOST_NAME: u8 = 12;
    let mut request = [0; 300];
    request[..8].copy_from_slice(&[1, 1, 6, 1, 0, 0, 0, host]);
    request[24..28].copy_from_slice(&lab.node().ipv4.octets());
    request[28..34].copy_from_slice(&[2, 0, 0, 0, 0, host]);
    request[OPTIONS - 4..][..11]
        .copy_from_slice(&[99, 130, 83, 99, 53, 1, 1, 55, 1, HOST_NAME, 255]);
    relay.send_to(&request, (lab.head.ipv4, 67)).unwrap();

    let mut reply = [0; 1500];
    let mut replies = iter::from_fn(|| relay.recv(&mut reply).ok().map(|_| reply));
    let reply = replies.find(|reply| reply[4..8] == request[4..8])?;
    let mut options = &reply[OPTIONS..];
    while options[0] != HOST_NAME {
        assert_ne!(options[0], 255, "the offer for host {host} has no name");
        options = &options[2 + usize::from(options[1])..];
    }
    let name = String::from_utf8_lossy(&options[2..][..options[1].into()]);
    Some((
        <[u8; 4]>::try_from(&reply[16..20]).unwrap().into(),
        name.into(),
    ))
}
