//! Exports and metrics, judged by the programs that they are for.
#![cfg(feature = "peers")]

use std::{
    fs::File,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use fabricdns_tests::*;

const HOSTS: &str =
    "10.1.1.1 node1 login\nfd00:1::1:1 node1\n10.1.1.2 node2 node_2\n10.1.1.200 far\n";
const RECORDS: &str = r#"$ORIGIN hpc.cluster.
$TTL 120
@ SOA ns1 admin 1 3600 600 86400 5
@ MX 10 node1
www CNAME node1
*.pods A 10.1.2.1
_slurmctld._tcp SRV 0 0 6817 node1
note TXT "a \"quoted\" ; text\010" "$INCLUDE more"
odd\032name\; TYPE65280 \# 2 abcd
node1 SSHFP 4 2 123456789abcdef67890123456789abcdef67890123456789abcdef123456789
rack NS ns.rack
ns.rack A 10.1.3.1
"#;

fn serve(lab: &Lab, config: &str) -> Daemon {
    (lab.head.daemon())
        .flags("--interface eth0 --inventory records")
        .file("records", RECORDS)
        .inventory(HOSTS)
        .config(config)
        .start()
}

fn kzonecheck(daemon: &DaemonBuilder, zone: &str, text: &str) {
    let file = daemon.files.write(&format!("{zone}.zone"), text);
    let mut check = daemon.machine.command("kzonecheck");
    check.args(["--origin", zone]).arg(file).finish().success();
}

fn wait_for_answers(client: &Client, name: &str, record_type: RecordType) {
    let client = client.with_timeout(Duration::from_millis(500));
    eventually("the peer answers", || {
        (client.udp(&question(name, record_type))).is_ok_and(|reply| !reply.answers.is_empty())
    });
}

#[test]
fn kzonecheck_accepts_zones_exported_without_a_daemon() {
    let setup = Machine::new("admin").daemon().inventory(HOSTS);
    for listen in ["", "--listen 10.1.0.1"] {
        for zone in ["hpc.cluster", "1.1.10.in-addr.arpa"] {
            let settings = format!("--config fabricdns.toml --inventory inventory {listen}");
            kzonecheck(
                &setup,
                zone,
                &setup.run(&format!("export zone --zone {zone} {settings}")),
            );
        }
    }
}

#[test]
fn knot_serves_exported_zones_with_the_same_answers() {
    let lab = Lab::new();
    let daemon = serve(&lab, "");
    daemon.run("host add gpu[1-2] 10.1.1.11");
    let zones = [
        "hpc.cluster",
        "1.1.10.in-addr.arpa",
        "0.0.0.0.0.0.0.0.1.0.0.0.0.0.d.f.ip6.arpa",
    ];
    let dir = daemon.files.dir().display();
    let mut config = format!(
        "server:\n  listen: 127.0.0.1@53\n  rundir: {dir}\ndatabase:\n  storage: {dir}/knot\n\
         template:\n  - id: default\n    storage: {dir}\nzone:\n"
    );
    for zone in zones {
        kzonecheck(
            &daemon,
            zone,
            &daemon.run(&format!("export zone --zone {zone}")),
        );
        config += &format!("  - domain: {zone}\n");
    }
    let config = daemon.files.write("knot.conf", config);
    let _knot = lab
        .node()
        .command("knotd")
        .arg("--config")
        .arg(config)
        .background();
    let knot = lab.node().client(([127, 0, 0, 1], 53));
    zones
        .iter()
        .for_each(|zone| wait_for_answers(&knot, zone, RecordType::SOA));

    let labels =
        "node1 login node_2 gpu2 ns1 www a.b.pods pods _slurmctld._tcp _tcp note a.rack none";
    let names = (labels
        .split(' ')
        .map(|label| format!("{label}.hpc.cluster")))
    .chain(zones.map(String::from))
    .chain(
        [
            "10.1.1.1",
            "10.1.1.12",
            "10.1.1.99",
            "fd00:1::1:1",
            "fd00:1::9",
        ]
        .map(reverse_name),
    );
    use RecordType::{A, AAAA, CNAME, MX, NS, PTR, SOA, SRV, SSHFP, TXT};
    for name in names {
        for record_type in [A, AAAA, CNAME, MX, NS, PTR, SOA, SRV, SSHFP, TXT] {
            let [ours, theirs] = [&lab.client(), &knot].map(|client| {
                let reply = client.ask(&name, record_type);
                let records = reply.answers.iter().chain(&reply.authorities);
                let records: Vec<_> = records.map(ToString::to_string).collect();
                (reply.code(), reply.metadata.authoritative, records)
            });
            assert_eq!(ours, theirs, "{name} {record_type}");
        }
    }
}

#[test]
fn coredns_forwards_our_zones_and_no_other_address() {
    let lab = Lab::new();
    let daemon = serve(&lab, "reverse.subnets = ['10.1.1.0/29', 'fd00:1::/64']");
    let corefile = lab.files.write("Corefile", daemon.run("export coredns"));
    let _coredns = lab
        .node()
        .command("coredns")
        .arg("-conf")
        .arg(corefile)
        .background();
    let pod = lab.node().client(([127, 0, 0, 1], 53));
    wait_for_answers(&pod, "node1.hpc.cluster", RecordType::A);
    assert_eq!(pod.names("10.1.1.2"), ["node2.hpc.cluster."]);
    assert_eq!(pod.names("fd00:1::1:1"), ["node1.hpc.cluster."]);
    let outside = pod.ask(&reverse_name("10.1.1.200"), RecordType::PTR);
    assert_eq!(outside.code(), ResponseCode::Refused);
}

#[test]
fn promtool_accepts_the_metrics() {
    let lab = Lab::new();
    let odd_name = "quote\"and\\backslash";
    let _daemon = (lab.head.daemon())
        .flags("--interface eth0 --metrics 127.0.0.1:9153 --upstream 10.1.1.1")
        .args(["--inventory", odd_name])
        .file(odd_name, HOSTS)
        .start();
    lab.client().addresses("node1.hpc.cluster");
    let mut stream = lab
        .head
        .enter(|| TcpStream::connect("127.0.0.1:9153"))
        .unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    let (_, body) = reply.split_once("\r\n\r\n").unwrap();
    assert!(body.contains("fabricdns_upstream_up{"), "{body}");

    let metrics = File::open(lab.files.write("metrics", body)).unwrap();
    let mut promtool = lab.head.command("promtool");
    let verdict = promtool
        .args(["check", "metrics"])
        .stdin(metrics)
        .output()
        .unwrap();
    assert!(verdict.status.success(), "{verdict:?}");
}
