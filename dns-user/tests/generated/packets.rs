//! Builds and reads frames without any of the code under test.

use std::net::{IpAddr, SocketAddr};

use dns_wire::Name;
use rand::{RngExt, rngs::StdRng};

use super::site::pick;

pub const SERVER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const CLIENT_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Datagram {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub payload: Vec<u8>,
}

/// A query in random letter case, with any of the flags and options that the kernel understands.
pub fn query(rng: &mut StdRng, name: &Name, record_type: u16) -> Vec<u8> {
    let has_edns = rng.random_bool(0.5);
    let flags = rng.random::<u16>() & 0x0130;
    let header = [rng.random(), flags, 1, 0, 0, has_edns.into()];
    let mut message: Vec<u8> = header
        .iter()
        .flat_map(|field| field.to_be_bytes())
        .collect();
    let is_mixed = rng.random_bool(0.5);
    for byte in name.wire() {
        let is_upper = is_mixed && rng.random();
        message.push(if is_upper {
            byte.to_ascii_uppercase()
        } else {
            *byte
        });
    }
    message.extend([record_type, 1].map(u16::to_be_bytes).as_flattened());
    if has_edns {
        let cookie = pick(rng, &[0, 0, 8, 16, 24, 40]);
        let size = pick(rng, &[0, 100, 512, 1232, 4096]);
        let mut fields = vec![41, size, 0, pick(rng, &[0, 0x8000, 0xffff]), 0];
        if cookie > 0 {
            fields.splice(4.., [4 + cookie, 10, cookie]);
        }
        message.push(0);
        message.extend(fields.into_iter().flat_map(u16::to_be_bytes));
        message.extend((0..cookie).map(|_| rng.random::<u8>()));
    }
    message
}

pub fn mutate(rng: &mut StdRng, bytes: &mut Vec<u8>, keep: usize) {
    for _ in 0..rng.random_range(1..3) {
        let at = rng.random_range(0..bytes.len());
        match rng.random_range(0..8) {
            0 => bytes.truncate(at.max(keep)),
            1 => bytes.extend((0..rng.random_range(1..20)).map(|_| rng.random::<u8>())),
            2 => bytes.insert(at, rng.random()),
            3 | 4 => bytes[at] = pick(rng, &[0, 1, 2, 0x3f, 0x40, 0xc0, 0xff]),
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
    }
}

fn sum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let total: u32 = bytes.chunks(2).map(word).sum();
    if total == 0 {
        0
    } else {
        ((total - 1) % 0xffff + 1) as u16
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

pub fn ipv4_checksum(frame: &mut [u8]) {
    frame[24..26].fill(0);
    let checksum = !sum(&frame[14..14 + 4 * usize::from(frame[14] & 0xf)]);
    frame[24..26].copy_from_slice(&checksum.to_be_bytes());
}

impl Datagram {
    fn addresses(&self) -> Vec<u8> {
        [octets(self.from.ip()), octets(self.to.ip())].concat()
    }

    fn udp(&self) -> Vec<u8> {
        let len = 8 + self.payload.len() as u16;
        let header = [self.from.port(), self.to.port(), len, 0].map(u16::to_be_bytes);
        let mut udp = [header.as_flattened(), &self.payload].concat();
        let summed = [&self.addresses()[..], &[0, 17], &len.to_be_bytes(), &udp].concat();
        let checksum = Some(!sum(&summed)).filter(|&c| c != 0).unwrap_or(0xffff);
        udp[6..8].copy_from_slice(&checksum.to_be_bytes());
        udp
    }

    /// The frame from a client to the server, padded as Ethernet does.
    pub fn frame(&self) -> Vec<u8> {
        let udp = self.udp();
        let [high, low] = (udp.len() as u16 + if self.to.is_ipv4() { 20 } else { 0 }).to_be_bytes();
        let ip: &[u8] = match self.to {
            SocketAddr::V4(_) => &[8, 0, 0x45, 0x10, high, low, 7, 7, 0, 0, 9, 17, 0, 0],
            SocketAddr::V6(_) => &[0x86, 0xdd, 0x60, 1, 2, 3, high, low, 17, 9],
        };
        let mut frame = [&SERVER_MAC, &CLIENT_MAC, ip, &self.addresses(), &udp].concat();
        if self.to.is_ipv4() {
            ipv4_checksum(&mut frame);
        }
        frame.resize(frame.len().max(60), 0);
        frame
    }

    /// Reads a frame whose lengths and IP header are in order.
    pub fn read(frame: &[u8]) -> Self {
        let field = |at: usize| usize::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
        let v4 = |at: usize| IpAddr::from(<[u8; 4]>::try_from(&frame[at..at + 4]).unwrap());
        let v6 = |at: usize| IpAddr::from(<[u8; 16]>::try_from(&frame[at..at + 16]).unwrap());
        let (from, to, udp, len) = if field(12) == 0x0800 {
            assert_eq!((frame[14], field(20) & 0x3fff, frame[23]), (0x45, 0, 17));
            assert_eq!(sum(&frame[14..34]), 0xffff, "the IP checksum");
            (v4(26), v4(30), 34, field(16) - 20)
        } else {
            assert_eq!((field(12), frame[14] >> 4, frame[20]), (0x86dd, 6, 17));
            (v6(22), v6(38), 54, field(18))
        };
        assert_eq!(field(udp + 4), len, "the UDP length");
        Self {
            from: SocketAddr::new(from, field(udp) as u16),
            to: SocketAddr::new(to, field(udp + 2) as u16),
            payload: frame[udp + 8..udp + len].into(),
        }
    }

    /// Reads a reply, which must end with its datagram and have the right checksum.
    pub fn read_reply(frame: &[u8]) -> Self {
        let reply = Self::read(frame);
        assert!(
            frame.ends_with(&reply.udp()),
            "the UDP checksum or the frame's length"
        );
        reply
    }
}
