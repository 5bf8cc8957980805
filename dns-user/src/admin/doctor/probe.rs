//! Tries firewall rules on a copy of one link, between two new namespaces that lead nowhere else.

use std::{
    fmt::Write,
    fs::{self, File},
    net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::fd::AsRawFd,
    panic, process, thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};

use super::ruleset::{Rules, run};
use crate::kernel::links::topology::{Device, Topology};

/// A new link may take a second or two to carry its first packet.
const LINK_UP_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_millis(700);

pub(super) struct Probe<'a> {
    pub(super) topology: &'a Topology,
    pub(super) device: &'a Device,
    pub(super) server: SocketAddr,
    pub(super) client: IpAddr,
}

impl Probe<'_> {
    /// Which of UDP and TCP the rules keep from the server.
    pub(super) fn closed_protocols(&self, rules: &[Rules]) -> Result<Vec<&'static str>> {
        let (head, node) = (Namespace::new()?, Namespace::new()?);
        head.enter(|| run(&["ip", "-batch", "-"], &self.head_setup(&node)))?;
        node.enter(|| {
            run(
                &["ip", "-batch", "-"],
                &configure("eth0", self.client, self.server.ip()),
            )
        })?;
        let (udp, _tcp) = head.enter(|| {
            Ok((
                UdpSocket::bind(self.server)?,
                TcpListener::bind(self.server)?,
            ))
        })?;
        // Each probe is a new flow, so that connection tracking does not let it through.
        let closed = |timeout| {
            node.enter(|| {
                let tcp_is_open = TcpStream::connect_timeout(&self.server, timeout).is_ok();
                UdpSocket::bind((self.client, 0))?.send_to(&[0; 12], self.server)?;
                udp.set_read_timeout(Some(timeout))?;
                let protocols = [
                    ("UDP", udp.recv(&mut [0; 12]).is_ok()),
                    ("TCP", tcp_is_open),
                ];
                Ok(protocols
                    .into_iter()
                    .filter(|(_, is_open)| !is_open)
                    .map(|(name, _)| name)
                    .collect::<Vec<_>>())
            })
        };
        ensure!(
            closed(LINK_UP_TIMEOUT)?.is_empty(),
            "the copy of the link does not work"
        );
        head.enter(|| rules.iter().try_for_each(Rules::load))?;
        closed(PROBE_TIMEOUT)
    }

    fn head_setup(&self, node: &Namespace) -> String {
        let name = &self.device.name;
        let node = format!("/proc/{}/fd/{}", process::id(), node.0.as_raw_fd());
        let mut script = format!("link add name {name} type veth peer name eth0 netns {node}\n");
        // A rule that names an interface may not load without it.
        for (number, other) in self.topology.devices.iter().enumerate() {
            if other != self.device && !other.is_loopback() {
                let other = &other.name;
                let _ = writeln!(
                    script,
                    "link add name {other} type veth peer name idle{number} netns {node}"
                );
            }
        }
        script + &configure(name, self.server.ip(), self.client)
    }
}

fn configure(link: &str, own: IpAddr, peer: IpAddr) -> String {
    let at_once = if own.is_ipv6() { "nodad" } else { "" };
    format!(
        "link set dev lo up\nlink set dev {link} up\n\
         address add {own} dev {link} {at_once}\nroute add {peer} dev {link}\n"
    )
}

/// The kernel frees it, and all that is in it, with this descriptor.
struct Namespace(File);

impl Namespace {
    fn new() -> Result<Self> {
        on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
            // Neighbour discovery would wait for a link-local address. Without IPv6 this is moot.
            let _ = fs::write("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
            Ok(Self(File::open("/proc/thread-self/ns/net")?))
        })
    }

    /// Sockets and processes that `work` makes belong to the namespace.
    fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}
