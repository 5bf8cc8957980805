//! The machine's network devices and their addresses at one moment.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use netlink_packet_core::{Emitable, parse_ip};
use netlink_packet_route::{RouteNetlinkMessage, address::AddressHeader, link::LinkHeader};

use super::netlink::{self, Attributes};

const IFLA_XDP_ATTACHED: u16 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topology {
    pub devices: Vec<Device>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Device {
    pub index: u32,
    pub name: String,
    pub alternative_names: Vec<String>,
    pub framing: Framing,
    /// `veth`, `bond`, `vlan` and so on; hardware has none.
    pub kind: Option<String>,
    pub mtu: u32,
    pub is_up: bool,
    /// The bond or bridge that it belongs to.
    pub master: Option<u32>,
    /// The device that it is stacked on, as a VLAN is.
    pub parent: Option<u32>,
    pub has_xdp_program: bool,
    pub addresses: Vec<Address>,
}

/// What precedes the IP header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Framing {
    Ethernet {
        mac: [u8; 6],
    },
    Loopback,
    InfiniBand,
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub ip: IpAddr,
    pub subnet: IpNet,
    /// False until duplicate address detection has passed; no socket can bind it before.
    pub is_usable: bool,
}

impl Topology {
    pub fn read() -> Result<Self> {
        let links = netlink::dump(&RouteNetlinkMessage::GetLink(Default::default()))
            .context("cannot list the network interfaces")?;
        let addresses = netlink::dump(&RouteNetlinkMessage::GetAddress(Default::default()))
            .context("cannot list the interfaces' addresses")?;
        let mut devices: Vec<_> = links.iter().filter_map(|body| device(body)).collect();
        devices.sort_by_key(|device| device.index);
        for (index, address) in addresses.iter().filter_map(|body| address(body)) {
            if let Ok(position) = devices.binary_search_by_key(&index, |device| device.index) {
                devices[position].addresses.push(address);
            }
        }
        Ok(Self { devices })
    }

    pub fn named(&self, name: &str) -> Option<&Device> {
        self.devices.iter().find(|device| {
            device.name == name || device.alternative_names.iter().any(|other| other == name)
        })
    }

    pub fn loopback(&self) -> Option<&Device> {
        self.devices.iter().find(|device| device.is_loopback())
    }

    pub fn master_of(&self, device: &Device) -> Option<&Device> {
        (self.devices.iter()).find(|master| Some(master.index) == device.master)
    }

    /// The members of a bond; other devices have none.
    pub fn members_of(&self, bond: &Device) -> impl Iterator<Item = &Device> {
        let master = bond.is_a("bond").then_some(bond.index);
        (self.devices.iter()).filter(move |device| master.is_some() && device.master == master)
    }

    pub fn vlan_on(&self, parent: &Device) -> Option<&Device> {
        (self.devices.iter()).find(|vlan| vlan.is_a("vlan") && vlan.parent == Some(parent.index))
    }
}

impl Device {
    pub fn is_a(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    pub fn is_loopback(&self) -> bool {
        self.framing == Framing::Loopback
    }

    /// The loopback device holds all of 127.0.0.0/8, though it lists one address.
    pub fn holds(&self, ip: IpAddr) -> bool {
        (self.is_loopback() && ip.is_loopback()) || self.addresses.iter().any(|own| own.ip == ip)
    }
}

fn device(body: &[u8]) -> Option<Device> {
    let header = LinkHeader::parse(body).ok()?;
    let attributes = Attributes::after_header(body, header.buffer_len());
    let mac = attributes.bytes(libc::IFLA_ADDRESS).map(TryInto::try_into);
    let parent_is_elsewhere = attributes.bytes(libc::IFLA_LINK_NETNSID).is_some();
    let xdp = attributes.nested(libc::IFLA_XDP).bytes(IFLA_XDP_ATTACHED);
    Some(Device {
        index: header.index,
        name: attributes.text(libc::IFLA_IFNAME)?,
        alternative_names: (attributes.nested(libc::IFLA_PROP_LIST))
            .texts(libc::IFLA_ALT_IFNAME)
            .collect(),
        framing: match (u16::from(header.link_layer_type), mac) {
            (libc::ARPHRD_ETHER, Some(Ok(mac))) => Framing::Ethernet { mac },
            (libc::ARPHRD_LOOPBACK, _) => Framing::Loopback,
            (libc::ARPHRD_INFINIBAND, _) => Framing::InfiniBand,
            _ => Framing::Other,
        },
        kind: (attributes.nested(libc::IFLA_LINKINFO)).text(libc::IFLA_INFO_KIND),
        mtu: attributes.number(libc::IFLA_MTU).unwrap_or_default(),
        is_up: header.flags.bits() & libc::IFF_UP as u32 != 0,
        master: attributes.number(libc::IFLA_MASTER),
        parent: (attributes.number(libc::IFLA_LINK)).filter(|_| !parent_is_elsewhere),
        has_xdp_program: xdp.is_some_and(|mode| mode != [0]),
        addresses: Vec::new(),
    })
}

fn address(body: &[u8]) -> Option<(u32, Address)> {
    let header = AddressHeader::parse(body).ok()?;
    let attributes = Attributes::after_header(body, header.buffer_len());
    let ip_in = |kind| parse_ip(attributes.bytes(kind)?).ok();
    // On a point-to-point link the prefix is the peer's, and the local address comes apart.
    let prefix = ip_in(libc::IFA_ADDRESS)?;
    let address = Address {
        ip: ip_in(libc::IFA_LOCAL).unwrap_or(prefix),
        subnet: IpNet::new(prefix, header.prefix_len).ok()?.trunc(),
        is_usable: u32::from(header.flags.bits()) & libc::IFA_F_TENTATIVE == 0,
    };
    Some((header.index, address))
}
