//! The first look at a packet. Every packet of the link pays for it, so it reads no map.

use crate::{
    bytes::Packet,
    headers::{ethernet, ipv4, ipv6, protocol, udp},
    layout::MAX_PORTS,
};

/// Enough of a frame for [`sniff`] to find the port behind any IPv4 options.
pub const SNIFFED_LEN: usize = 96;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sniffed {
    /// UDP to a served port.
    Dns,
    Other,
    /// The bytes within reach end before that can be told.
    CutShort,
}

/// `ports` are in network byte order.
#[inline(always)]
pub fn sniff(packet: &mut Packet<'_>, ports: impl FnOnce() -> [u16; MAX_PORTS]) -> Sniffed {
    let udp = udp_offset(packet).and_then(|at| packet.window::<4>(at).or(Err(Sniffed::CutShort)));
    match udp.map(|udp| udp.field::<u16, { udp::DESTINATION_PORT }>()) {
        Ok(port) if ports().contains(&port) => Sniffed::Dns,
        Ok(_) => Sniffed::Other,
        Err(verdict) => verdict,
    }
}

/// Looks past IP options and one extension header, so that such queries are counted.
#[inline(always)]
fn udp_offset(packet: &mut Packet<'_>) -> Result<usize, Sniffed> {
    let head = packet.head::<{ ipv4::END }>().ok_or(Sniffed::CutShort)?;
    match head.field::<u16, { ethernet::TYPE }>() {
        ethernet::IPV4
            if head.field::<u8, { ipv4::PROTOCOL }>() == protocol::UDP
                && head.field::<u16, { ipv4::FRAGMENT }>() & ipv4::FRAGMENT_OFFSET == 0 =>
        {
            let words = head.field::<u8, { ipv4::VERSION_AND_LENGTH }>() & 0xf;
            Ok(ipv4::START + 4 * usize::from(words))
        }
        ethernet::IPV6 => match head.field::<u8, { ipv6::NEXT_HEADER }>() {
            protocol::UDP => Ok(ipv6::END),
            protocol::HOP_OPTIONS
            | protocol::ROUTING
            | protocol::FRAGMENT
            | protocol::DESTINATION_OPTIONS => {
                let head = packet.head::<{ ipv6::END + 2 }>();
                let head = head.ok_or(Sniffed::CutShort)?;
                let len = 8 + 8 * usize::from(head.field::<u8, { ipv6::END + 1 }>());
                match head.field::<u8, { ipv6::END }>() {
                    protocol::UDP => Ok(ipv6::END + len),
                    _ => Err(Sniffed::Other),
                }
            }
            _ => Err(Sniffed::Other),
        },
        _ => Err(Sniffed::Other),
    }
}

/// The length of a frame that [`sniff`] picked, by its IP header.
#[inline(always)]
pub fn stated_len(packet: &mut Packet<'_>) -> Option<usize> {
    let head = packet.head::<{ ipv4::END }>()?;
    let (before, len) = match head.field::<u16, { ethernet::TYPE }>() {
        ethernet::IPV4 => (ipv4::START, head.field::<u16, { ipv4::TOTAL_LENGTH }>()),
        _ => (ipv6::END, head.field::<u16, { ipv6::PAYLOAD_LENGTH }>()),
    };
    Some(before + usize::from(u16::from_be(len)))
}

/// Whether all of such a frame is within reach.
#[inline(always)]
pub fn is_whole(packet: &mut Packet<'_>) -> bool {
    stated_len(packet).is_some_and(|len| len <= packet.size())
}
