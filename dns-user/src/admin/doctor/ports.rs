//! Other programs on the served ports, found in /proc since a trial bind could disturb them.

use std::{
    collections::BTreeSet,
    fs,
    net::{IpAddr, SocketAddr},
    path::Path,
};

use dns_names::text::join;

use super::{Report, Setup};

/// Each socket table with its protocol, and the state of a socket that waits for clients.
const TABLES: [(&str, &str, &str); 4] = [
    ("udp", "UDP", "07"),
    ("udp6", "UDP", "07"),
    ("tcp", "TCP", "0A"),
    ("tcp6", "TCP", "0A"),
];

#[derive(Debug, PartialEq)]
struct Listener {
    address: SocketAddr,
    inode: u64,
}

pub(super) fn check(setup: &Setup<'_>, report: &mut Report) {
    check_wildcard(setup, report);
    let wanted = setup.selection.listen_addresses(&setup.topology);
    let is_the_daemons = |listener: &Listener| {
        let mut own = setup.daemon.iter().flat_map(|daemon| &daemon.listen);
        own.any(|own| (own.ip(), own.port()) == (listener.address.ip(), listener.address.port()))
    };
    let mut rivals = BTreeSet::new();
    for (table, protocol, state) in TABLES {
        // A kernel without IPv6 has no tables for it.
        let text = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
        for listener in text.lines().filter_map(|line| listener(line, state)) {
            if wanted.iter().any(|address| listener.covers(address)) && !is_the_daemons(&listener) {
                let owner = owner(listener.inode).unwrap_or_else(|| "another program".into());
                rivals.insert((owner, format!("{protocol} {}", listener.address)));
            }
        }
    }
    if rivals.is_empty() {
        let ports = join(setup.selection.ports(), ", ");
        return report.ok("port", format!("no other program listens on port {ports}"));
    }
    for owner in rivals
        .iter()
        .map(|(owner, _)| owner)
        .collect::<BTreeSet<_>>()
    {
        let sockets = rivals
            .iter()
            .filter(|rival| rival.0 == *owner)
            .map(|rival| &rival.1);
        report.problem(
            "port",
            format!("{owner} listens on {}", join(sockets, ", ")),
            "stop it, or bind it to other addresses (dnsmasq: `port=0` keeps only DHCP and TFTP)",
        );
    }
}

fn check_wildcard(setup: &Setup<'_>, report: &mut Report) {
    let is_so = setup.daemon.is_some_and(|it| it.takes_new_interfaces);
    if is_so || setup.selection.takes_new_interfaces() {
        report.warning(
            "port",
            "a wildcard listen address takes port 53 on each bridge that appears later, \
             so the DNS server of libvirt or Podman cannot start there",
            "name the interfaces to serve with --interface",
        );
    }
}

impl Listener {
    fn covers(&self, wanted: &SocketAddr) -> bool {
        let ip = self.address.ip().to_canonical();
        // /proc does not tell whether a socket on [::] is for IPv6 only; by default it is not.
        let is_wildcard = ip.is_unspecified() && (ip.is_ipv6() || wanted.is_ipv4());
        self.address.port() == wanted.port() && (is_wildcard || ip == wanted.ip())
    }
}

fn listener(line: &str, waiting_state: &str) -> Option<Listener> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else {
        return None;
    };
    let (ip, port) = local.split_once(':').filter(|_| state == waiting_state)?;
    // The address is printed as 32-bit numbers in the machine's byte order.
    let mut octets = Vec::new();
    for word in ip.as_bytes().chunks(8) {
        octets.extend(
            u32::from_str_radix(str::from_utf8(word).ok()?, 16)
                .ok()?
                .to_ne_bytes(),
        );
    }
    let ip = match <[u8; 4]>::try_from(octets) {
        Ok(v4) => IpAddr::from(v4),
        Err(octets) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?),
    };
    Some(Listener {
        address: SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?),
        inode: inode.parse().ok()?,
    })
}

/// Only root sees the sockets of other users' processes.
fn owner(inode: u64) -> Option<String> {
    let socket = format!("socket:[{inode}]");
    let has_socket = |process: &fs::DirEntry| {
        let mut descriptors = fs::read_dir(process.path().join("fd"))
            .into_iter()
            .flatten()
            .flatten();
        descriptors.any(|fd| fs::read_link(fd.path()).is_ok_and(|it| it == Path::new(&socket)))
    };
    let process = fs::read_dir("/proc").ok()?.flatten().find(has_socket)?;
    let name = fs::read_to_string(process.path().join("comm")).ok()?;
    Some(format!(
        "{} (process {})",
        name.trim().escape_debug(),
        process.file_name().display()
    ))
}
