//! Where the fields of the Ethernet, IP and UDP headers lie in a frame.
//!
//! The layouts are those of network-types. Fields are reached by offset, so that neighbours and
//! addresses move as whole words where its byte arrays would move byte by byte.

pub mod ethernet {
    use core::mem::offset_of;

    use network_types::eth::{EthHdr, EtherType};

    pub const DESTINATION: usize = offset_of!(EthHdr, dst_addr);
    pub const SOURCE: usize = offset_of!(EthHdr, src_addr);
    pub const TYPE: usize = offset_of!(EthHdr, ether_type);
    pub const END: usize = EthHdr::LEN;

    /// In network byte order.
    pub const IPV4: u16 = EtherType::Ipv4 as u16;
    pub const IPV6: u16 = EtherType::Ipv6 as u16;
}

pub mod ipv4 {
    use core::mem::offset_of;

    use network_types::ip::Ipv4Hdr;

    pub const START: usize = super::ethernet::END;
    pub const VERSION_AND_LENGTH: usize = START + offset_of!(Ipv4Hdr, vihl);
    pub const TOTAL_LENGTH: usize = START + offset_of!(Ipv4Hdr, tot_len);
    pub const ID: usize = START + offset_of!(Ipv4Hdr, id);
    pub const FRAGMENT: usize = START + offset_of!(Ipv4Hdr, frags);
    pub const TTL: usize = START + offset_of!(Ipv4Hdr, ttl);
    pub const PROTOCOL: usize = START + offset_of!(Ipv4Hdr, proto);
    pub const CHECKSUM: usize = START + offset_of!(Ipv4Hdr, check);
    pub const SOURCE: usize = START + offset_of!(Ipv4Hdr, src_addr);
    pub const DESTINATION: usize = START + offset_of!(Ipv4Hdr, dst_addr);
    pub const END: usize = START + Ipv4Hdr::LEN;

    /// Bits of [`FRAGMENT`], in network byte order.
    pub const FRAGMENT_OFFSET: u16 = 0x1fffu16.to_be();
    pub const MORE_FRAGMENTS: u16 = 0x2000u16.to_be();
    pub const DONT_FRAGMENT: u16 = 0x4000u16.to_be();
}

pub mod ipv6 {
    use core::mem::offset_of;

    use network_types::ip::Ipv6Hdr;

    pub const START: usize = super::ethernet::END;
    pub const VERSION_AND_FLOW: usize = START + offset_of!(Ipv6Hdr, vcf);
    pub const PAYLOAD_LENGTH: usize = START + offset_of!(Ipv6Hdr, payload_len);
    pub const NEXT_HEADER: usize = START + offset_of!(Ipv6Hdr, next_hdr);
    pub const HOP_LIMIT: usize = START + offset_of!(Ipv6Hdr, hop_limit);
    pub const SOURCE: usize = START + offset_of!(Ipv6Hdr, src_addr);
    pub const DESTINATION: usize = START + offset_of!(Ipv6Hdr, dst_addr);
    pub const END: usize = START + Ipv6Hdr::LEN;
}

/// What may follow an IP header.
pub mod protocol {
    use network_types::ip::IpProto;

    pub const UDP: u8 = IpProto::Udp as u8;
    pub const HOP_OPTIONS: u8 = IpProto::HopOpt as u8;
    pub const ROUTING: u8 = IpProto::Ipv6Route as u8;
    pub const FRAGMENT: u8 = IpProto::Ipv6Frag as u8;
    pub const DESTINATION_OPTIONS: u8 = IpProto::Ipv6Opts as u8;
}

/// Counted from the start of the datagram, since the IP header's length varies.
pub mod udp {
    use core::mem::offset_of;

    use network_types::udp::UdpHdr;

    pub const SOURCE_PORT: usize = offset_of!(UdpHdr, src);
    pub const DESTINATION_PORT: usize = offset_of!(UdpHdr, dst);
    pub const LENGTH: usize = offset_of!(UdpHdr, len);
    pub const CHECKSUM: usize = offset_of!(UdpHdr, check);
    pub const END: usize = UdpHdr::LEN;
}
