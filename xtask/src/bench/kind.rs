//! The name servers under test, each set up as its manual advises for this job.

use std::path::{Path, PathBuf};

use fabricdns_tests::find_tool;

use super::{
    Bench,
    cluster::{Cluster, DOMAIN, REVERSE_ZONE},
    server::ADDRESS,
};

/// On the loopback device of a forwarder's machine.
pub const UPSTREAM_PORT: u16 = 5353;
/// Longer than a run, so that no cached answer expires.
pub const UPSTREAM_TTL: u32 = 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// In this `--mode`.
    Fabricdns(&'static str),
    /// The executable of `--earlier`, likewise.
    Earlier(&'static str),
    /// fabricdns in XDP mode, with an upstream.
    Forwarder,
    Knot,
    Dnsmasq,
    CoreDns,
    Unbound,
}

impl Kind {
    pub const XDP: Self = Self::Fabricdns("native");
    pub const EARLIER_XDP: Self = Self::Earlier("native");

    pub fn label(self) -> String {
        let mode = |mode: &'static str| if mode == "native" { "XDP" } else { mode };
        match self {
            Self::Fabricdns(name) => format!("fabricdns, {}", mode(name)),
            Self::Earlier(name) => format!("Earlier, {}", mode(name)),
            Self::Forwarder => Self::XDP.label(),
            Self::Knot => "Knot".into(),
            Self::Dnsmasq => "dnsmasq".into(),
            Self::CoreDns => "CoreDNS".into(),
            Self::Unbound => "Unbound".into(),
        }
    }

    pub fn is_fabricdns(self) -> bool {
        matches!(
            self,
            Self::Fabricdns(_) | Self::Earlier(_) | Self::Forwarder
        )
    }

    pub fn program(self, bench: &Bench) -> Option<PathBuf> {
        match self {
            Self::Fabricdns(_) | Self::Forwarder => Some(bench.program.clone()),
            Self::Earlier(_) => bench.earlier.clone(),
            Self::Knot => find_tool("knotd"),
            Self::Dnsmasq => find_tool("dnsmasq"),
            Self::CoreDns => find_tool("coredns"),
            Self::Unbound => find_tool("unbound"),
        }
    }

    /// Flags, of which the last takes the path of a settings file, and that file's text.
    pub fn settings(self, cluster: &Cluster, interface: &str, home: &Path) -> (String, String) {
        let [hosts, forward, reverse] =
            ["hosts", DOMAIN, REVERSE_ZONE].map(|f| cluster.file(f).display().to_string());
        let dir = home.display();
        match self {
            Self::Fabricdns(mode) | Self::Earlier(mode) => (
                format!(
                    "serve --interface {interface} --mode {mode} --inventory {hosts} \
                     --state-dir {dir}/state --socket {dir}/socket --config"
                ),
                "[reverse]\nsubnets = [\"10.0.0.0/8\"]\n".into(),
            ),
            Self::Forwarder => {
                let (flags, text) = Self::XDP.settings(cluster, interface, home);
                let forward = format!(
                    "[forward]\nupstreams = [\"127.0.0.1:{UPSTREAM_PORT}\"]\ncache_ttl = {UPSTREAM_TTL}\n"
                );
                (flags, text + &forward)
            }
            Self::Knot => (
                "--config".into(),
                format!(
                    "server:\n  listen: {ADDRESS}@53\n  rundir: {dir}\n  udp-workers: 1\n  tcp-workers: 1\n\
                     database:\n  storage: {dir}\n\
                     template:\n  - id: default\n    journal-content: none\n    zonefile-sync: -1\n\
                     zone:\n  - domain: {DOMAIN}\n    file: {forward}\n  - domain: {REVERSE_ZONE}\n    file: {reverse}\n"
                ),
            ),
            Self::Dnsmasq => (
                "--no-daemon -C".into(),
                // The cache size also sets the size of the hash table that holds the hosts.
                format!(
                    "no-resolv\nno-hosts\naddn-hosts={hosts}\nlocal=/{DOMAIN}/{REVERSE_ZONE}/\n\
                     listen-address={ADDRESS}\nbind-interfaces\ncache-size=100000\n"
                ),
            ),
            Self::CoreDns => (
                "-quiet -conf".into(),
                format!(
                    ". {{\n  bind {ADDRESS}\n  file {forward} {DOMAIN}\n  file {reverse} {REVERSE_ZONE}\n}}\n"
                ),
            ),
            Self::Unbound => (
                "-d -c".into(),
                // Like fabricdns, it neither validates nor rotates records.
                format!(
                    "server:\n  interface: {ADDRESS}\n  access-control: 10.0.0.0/8 allow\n  \
                     num-threads: 1\n  module-config: iterator\n  rrset-roundrobin: no\n  \
                     minimal-responses: yes\n  msg-cache-size: 32m\n  rrset-cache-size: 64m\n  \
                     do-not-query-localhost: no\n  use-syslog: no\n  directory: {dir}\n  \
                     username: \"\"\n  chroot: \"\"\n  pidfile: \"\"\n\
                     forward-zone:\n  name: .\n  forward-addr: 127.0.0.1@{UPSTREAM_PORT}\n"
                ),
            ),
        }
    }
}
