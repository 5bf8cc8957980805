//! The SMD source, against a local stand-in that gives SMD's documented replies.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use fabricdns_tests::*;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

const URL: &str = "http://127.0.0.1:27779";

#[derive(Clone, Default)]
struct Replies {
    components: String,
    interfaces: String,
    token: Option<&'static str>,
}

#[derive(Clone)]
struct StandIn(Arc<Mutex<Replies>>);

impl StandIn {
    fn start(machine: &Machine, tls: Option<&Certificates>) -> Self {
        let listener = machine.enter(|| TcpListener::bind("127.0.0.1:27779"));
        let (listener, tls) = (listener.unwrap(), tls.map(tls_config));
        let smd = Self(Arc::default());
        smd.set_nodes(2);
        let server = smd.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // Clients that hang up are part of the tests.
                let _ = match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => server.answer(StreamOwned::new(session, stream)),
                    None => server.answer(stream),
                };
            }
        });
        smd
    }

    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let replies = self.0.lock().unwrap().clone();
        let has_token = |token| request.contains(&format!("authorization: Bearer {token}"));
        let reply = match request.first().and_then(|line| line.split(' ').nth(1)) {
            _ if !replies.token.is_none_or(has_token) => http("401 Unauthorized", &json!(request)),
            Some("/hsm/v2/State/Components") => replies.components,
            Some("/hsm/v2/Inventory/EthernetInterfaces") => replies.interfaces,
            _ => http("404 Not Found", &Value::Null),
        };
        stream.write_all(reply.as_bytes())?;
        stream.flush()
    }

    fn change(&self, change: impl FnOnce(&mut Replies)) {
        change(&mut self.0.lock().unwrap());
    }

    fn set_nodes(&self, count: u8) {
        let (mut components, mut interfaces) = (Vec::new(), Vec::new());
        for n in 1..=count {
            let (bmc, node) = (format!("x1c0s{n}b0"), format!("x1c0s{n}b0n0"));
            components.push(json!({"ID": node, "Type": "Node", "NID": n, "State": "Ready"}));
            components.push(json!({"ID": bmc, "Type": "NodeBMC"}));
            interfaces.push(json!({"ComponentID": node, "IPAddresses": [
                {"IPAddress": format!("10.2.1.{n}"), "Network": "IB"},
                {"IPAddress": format!("10.1.1.{n}")},
            ]}));
            let address = json!([{"IPAddress": format!("10.3.1.{n}")}]);
            interfaces.push(json!({"ComponentID": bmc, "IPAddresses": address}));
            interfaces.push(json!({"ComponentID": "", "IPAddresses": null}));
        }
        self.change(|replies| {
            replies.components = http("200 OK", &json!({"Components": components}));
            replies.interfaces = http("200 OK", &json!(interfaces));
        });
    }
}

fn http(status: &str, body: &Value) -> String {
    let length = body.to_string().len();
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
}

fn tls_config(files: &Certificates) -> Arc<ServerConfig> {
    let chain = vec![CertificateDer::from_pem_file(&files.certificate).unwrap()];
    let key = PrivateKeyDer::from_pem_file(&files.key).unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    Arc::new((builder.with_no_client_auth().with_single_cert(chain, key)).unwrap())
}

fn head(lab: &Lab, url: &str, more: &str) -> DaemonBuilder {
    let source = format!("[[source]]\ntype = 'smd'\nurl = '{url}'\ninterval = '200ms'\n{more}");
    lab.head.daemon().flags("--interface eth0").config(&source)
}

fn check(head: &DaemonBuilder) -> Finished {
    head.cli(&["check", "--json", "--config", "fabricdns.toml"])
}

#[test]
fn nodes_bmcs_and_fabrics_are_served_from_the_kernel_and_followed() {
    let lab = Lab::new();
    let smd = StandIn::start(&lab.head, None);
    let (daemon, client) = (head(&lab, URL, "").start(), lab.client());
    for (name, address) in [
        ("nid0001", "10.1.1.1"),
        ("nid0001-ib", "10.2.1.1"),
        ("x1c0s1b0", "10.3.1.1"),
    ] {
        assert_eq!(client.addresses(&format!("{name}.hpc.cluster")), [address]);
        assert_eq!(client.names(address), [format!("{name}.hpc.cluster.")]);
    }
    assert_eq!(client.addresses("x1c0s2b0n0.hpc.cluster"), ["10.1.1.2"]);
    assert_eq!(daemon.queries("kernel"), 7);
    smd.set_nodes(3);
    eventually("the new node resolves", || {
        client.addresses("nid0003.hpc.cluster") == ["10.1.1.3"]
    });
    smd.set_nodes(1);
    eventually("a removed node is gone", || {
        client.addresses("nid0002.hpc.cluster").is_empty()
    });
}

#[test]
fn a_failed_reading_is_never_an_empty_cluster() {
    let lab = Lab::new();
    let smd = StandIn::start(&lab.head, None);
    let mut daemon = head(&lab, URL, "pattern = 'c{02d}'").start();
    let problem = json!({"type": "about:blank", "title": "Internal Server Error", "status": 500});
    let deep = (0..130).fold(json!([]), |inner, _| json!([inner]));
    let announcing = |bytes: u64| format!("HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\n\r\n[]");
    for (reply, cause) in [
        (http("500 Internal Server Error", &problem), "500 Internal"),
        (http("200 OK", &problem), "not SMD's list"),
        (http("302 Found", &json!([])), "302 Found"),
        (http("200 OK", &deep), "128 levels"),
        (announcing(1 << 30), "512 MiB"),
        (announcing(100), "end of file"),
    ] {
        smd.change(|replies| replies.interfaces = reply);
        daemon.cli(&["reload"]).failure(1);
        daemon.wait_for_source_error(cause);
        assert_eq!(lab.client().addresses("c01.hpc.cluster"), ["10.1.1.1"]);
    }
    daemon.restart(Signal::SIGKILL);
    assert_eq!(lab.client().addresses("c01.hpc.cluster"), ["10.1.1.1"]);
    smd.set_nodes(2);
    daemon.wait_for_healthy_sources();
}

#[test]
fn losing_most_of_a_large_cluster_waits_for_force() {
    let lab = Lab::new();
    let smd = StandIn::start(&lab.head, None);
    smd.set_nodes(20);
    let daemon = head(&lab, URL, "").start();
    smd.set_nodes(0);
    daemon.wait_for_source_error("--force");
    assert_eq!(lab.client().addresses("nid0020.hpc.cluster"), ["10.1.1.20"]);
    daemon.run("reload --force");
    assert!(lab.client().addresses("nid0020.hpc.cluster").is_empty());
}

#[test]
fn https_needs_the_right_authority_and_a_new_token_is_picked_up() {
    let lab = Lab::new();
    let (ours, other) = (Certificates::new(&lab.head), Certificates::new(&lab.head));
    let smd = StandIn::start(&lab.head, Some(&ours));
    smd.change(|replies| replies.token = Some("s3cret-1"));
    let trusting = |files: &Certificates| {
        let more = format!(
            "token_file = '{{dir}}/token'\nca_file = {:?}",
            files.authority
        );
        head(&lab, "https://127.0.0.1:27779/hsm/v2/", &more).file("token", "s3cret-1\n")
    };
    assert!(trusting(&other).refused().contains("certificate"));
    let daemon = trusting(&ours).start();
    assert_eq!(check(&daemon).json()["warnings"], json!([]));
    smd.change(|replies| replies.token = Some("s3cret-2"));
    daemon.wait_for_source_error("token_file");
    daemon.files.write("token", "s3cret-2");
    daemon.wait_for_healthy_sources();
    assert!(!daemon.process.log().contains("s3cret"));
}

#[test]
fn a_silent_server_times_out() {
    let lab = Lab::new();
    let _silent = (lab.head.enter(|| TcpListener::bind("127.0.0.1:27779"))).unwrap();
    assert!(head(&lab, URL, "").refused().contains("timed out"));
}

#[test]
fn credentials_in_the_url_are_never_shown() {
    let lab = Lab::new();
    for url in [
        "http://admin:s3cret@127.0.0.1:27779",
        "http://127.0.0.1:27779?key=s3cret",
    ] {
        let log = head(&lab, url, "").refused();
        assert!(log.contains("url") || log.contains(URL), "{log}");
        assert!(!log.contains("s3cret"), "{log}");
    }
}

#[test]
fn a_bad_pattern_is_refused_with_an_example() {
    let lab = Lab::new();
    let error = check(&head(&lab, URL, "pattern = 'nid%04d'")).failure(1);
    assert!(error.contains("nid{04d}"), "{error}");
}
