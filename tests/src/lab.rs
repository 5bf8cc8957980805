//! A cluster: machines and the links between them.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::{Client, Machine, Scratch, eventually};

/// A head node and compute nodes, each with an `eth0` in 10.1.0.0/16 and fd00:1::/64.
///
/// `head` is 10.1.0.1 and fd00:1::1; `nodeN` is 10.1.1.N and fd00:1::1:N, with N in hexadecimal.
/// Every machine's resolver asks the head node and searches `hpc.cluster`.
pub struct Lab {
    pub head: Machine,
    /// `node1` comes first.
    pub nodes: Vec<Machine>,
    /// Holds the bridge `br0`, whose ports are named after the machines, if there are many nodes.
    pub switch: Option<Machine>,
    /// For the test's own files.
    pub files: Scratch,
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    /// A head node and one compute node at the ends of a veth pair.
    pub fn new() -> Self {
        Self::with_nodes(1)
    }

    pub fn with_nodes(count: u8) -> Self {
        let head = member("head", 0, 1);
        let nodes: Vec<_> = (1..=count)
            .map(|number| member(&format!("node{number}"), 1, number))
            .collect();
        let machines = || [&head].into_iter().chain(&nodes);
        let switch = if let [node] = nodes.as_slice() {
            connect((&head, "eth0"), (node, "eth0"));
            None
        } else {
            Some(switch_between(machines()))
        };
        for machine in machines() {
            machine.run(&format!("ip address add {}/16 dev eth0", machine.ipv4));
            machine.run(&format!(
                "ip address add {}/64 dev eth0 nodad",
                machine.ipv6
            ));
            let resolver = format!("search hpc.cluster\nnameserver {}\n", head.ipv4);
            machine.write_etc("resolv.conf", &resolver);
        }
        Self {
            head,
            nodes,
            switch,
            files: Scratch::default(),
        }
    }

    /// The first compute node.
    pub fn node(&self) -> &Machine {
        &self.nodes[0]
    }

    /// A client on the first node that asks the head node over IPv4.
    pub fn client(&self) -> Client {
        self.node().client((self.head.ipv4, 53))
    }

    /// A client on the first node that asks the head node over IPv6.
    pub fn client6(&self) -> Client {
        self.node().client((self.head.ipv6, 53))
    }

    /// An inventory of the lab's IPv4 addresses, in the hosts format.
    pub fn hosts(&self) -> String {
        [&self.head]
            .into_iter()
            .chain(&self.nodes)
            .map(|machine| format!("{} {}\n", machine.ipv4, machine.name))
            .collect()
    }
}

fn member(name: &str, group: u8, number: u8) -> Machine {
    let mut machine = Machine::new(name);
    machine.ipv4 = Ipv4Addr::new(10, 1, group, number);
    machine.ipv6 = Ipv6Addr::new(0xfd00, 1, 0, 0, 0, 0, group.into(), number.into());
    machine
}

fn switch_between<'a>(machines: impl Iterator<Item = &'a Machine>) -> Machine {
    let switch = Machine::new("switch");
    switch.run("ip link add br0 up type bridge mcast_snooping 0");
    for machine in machines {
        connect((machine, "eth0"), (&switch, &machine.name));
        switch.run(&format!("ip link set dev {} master br0", machine.name));
    }
    switch
}

/// Joins two machines with a veth pair that is up and has no addresses yet.
pub fn connect(near: (&Machine, &str), far: (&Machine, &str)) {
    let (near_link, far_link, netns) = (near.1, far.1, far.0.netns_path());
    near.0.run(&format!(
        "ip link add name {near_link} type veth peer name {far_link} netns {netns}"
    ));
    for (machine, link) in [near, far] {
        // A veth end without GRO loses the frames that its peer sends with XDP_TX.
        machine.run(&format!("ethtool -K {link} gro on"));
        machine.run(&format!("ip link set dev {link} up"));
    }
    for (machine, link) in [near, far] {
        let show = format!("ip link show dev {link}");
        eventually("the link is up", || machine.run(&show).contains("state UP"));
    }
}
