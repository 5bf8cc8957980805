//! The machine's network devices, addresses and routes at one moment.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use netlink_packet_core::{Emitable, parse_ip};
use netlink_packet_route::{RouteNetlinkMessage, address::AddressHeader, link::LinkHeader};

use super::{
    netlink::{self, Attributes},
    routes::RoutingTables,
};
use crate::kernel::TcEntry;

const IFLA_XDP_ATTACHED: u16 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topology {
    pub devices: Vec<Device>,
    /// Read only if some link needs them, since they can be many.
    pub routes: RoutingTables,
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
    /// Nothing: the device sends an IP packet as it is, with no need for a next hop.
    Tunnel,
    #[default]
    Other,
}

impl Framing {
    /// Whether a reply finds its client by the routes, and not by the query's link header.
    pub fn is_routed(self) -> bool {
        matches!(self, Self::InfiniBand | Self::Tunnel)
    }

    pub fn tc_entry(self) -> Option<TcEntry> {
        match self {
            Self::Ethernet { .. } => Some(TcEntry::Ethernet),
            Self::Loopback => Some(TcEntry::Loopback),
            Self::InfiniBand => Some(TcEntry::InfiniBand),
            Self::Tunnel => Some(TcEntry::Tunnel),
            Self::Other => None,
        }
    }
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
        let routes = match devices.iter().any(|device| device.framing.is_routed()) {
            true => RoutingTables::read()?,
            false => RoutingTables::default(),
        };
        Ok(Self { devices, routes })
    }

    pub fn with_index(&self, index: u32) -> Option<&Device> {
        self.devices.iter().find(|device| device.index == index)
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
        self.with_index(device.master?)
    }

    /// The members of a bond; other devices have none.
    pub fn members_of(&self, bond: &Device) -> impl Iterator<Item = &Device> {
        let master = bond.is_a("bond").then_some(bond.index);
        (self.devices.iter()).filter(move |device| master.is_some() && device.master == master)
    }

    /// The devices of one kind, such as `vlan`, that are stacked on `parent`.
    pub fn stacked_on(&self, parent: &Device, kind: &str) -> impl Iterator<Item = &Device> {
        (self.devices.iter()).filter(move |it| it.is_a(kind) && it.parent == Some(parent.index))
    }
}

impl Device {
    pub fn is_a(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    pub fn is_loopback(&self) -> bool {
        self.framing == Framing::Loopback
    }

    pub fn mac(&self) -> Option<[u8; 6]> {
        match self.framing {
            Framing::Ethernet { mac } => Some(mac),
            _ => None,
        }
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
    let kind = (attributes.nested(libc::IFLA_LINKINFO)).text(libc::IFLA_INFO_KIND);
    let has_flag = |flag: i32| header.flags.bits() & flag.cast_unsigned() != 0;
    // A tunnel with many far ends picks one by the next hop, which a redirected packet lacks.
    let has_one_end = has_flag(libc::IFF_POINTOPOINT) && !has_flag(libc::IFF_BROADCAST);
    Some(Device {
        index: header.index,
        name: attributes.text(libc::IFLA_IFNAME)?,
        alternative_names: (attributes.nested(libc::IFLA_PROP_LIST))
            .texts(libc::IFLA_ALT_IFNAME)
            .collect(),
        framing: match (u16::from(header.link_layer_type), mac, kind.as_deref()) {
            (libc::ARPHRD_ETHER, Some(Ok(mac)), _) => Framing::Ethernet { mac },
            (libc::ARPHRD_LOOPBACK, ..) => Framing::Loopback,
            (libc::ARPHRD_INFINIBAND, ..) => Framing::InfiniBand,
            (libc::ARPHRD_NONE, _, Some("tun" | "wireguard")) => Framing::Tunnel,
            (
                libc::ARPHRD_IPGRE | libc::ARPHRD_TUNNEL | libc::ARPHRD_SIT,
                _,
                Some("gre" | "ipip" | "sit"),
            ) if has_one_end => Framing::Tunnel,
            _ => Framing::Other,
        },
        kind,
        mtu: attributes.number(libc::IFLA_MTU).unwrap_or_default(),
        is_up: has_flag(libc::IFF_UP),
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
