//! A few of the UDP queries that reach userspace, with the link that they came by.
//!
//! A sample is read apart from the batches, which therefore pay for no control messages.

use std::{
    io::{self, IoSliceMut},
    net::{SocketAddr, UdpSocket},
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, setsockopt, sockopt,
};

/// On each socket.
const SAMPLES_PER_PERIOD: u32 = 32;
const PERIOD: Duration = Duration::from_secs(1);
/// The kernel program answers no query that is as long.
const SAMPLED_LEN: usize = 512;

#[derive(Debug, Clone)]
pub struct Sample {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub ifindex: u32,
    pub message: Vec<u8>,
}

pub(super) struct Sampler {
    server: SocketAddr,
    period_start: Instant,
    taken: u32,
}

impl Sampler {
    pub(super) fn new(socket: &UdpSocket) -> io::Result<Self> {
        let server = socket.local_addr()?;
        match server {
            SocketAddr::V4(_) => setsockopt(socket, sockopt::Ipv4PacketInfo, &true)?,
            SocketAddr::V6(_) => setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &true)?,
        }
        Ok(Self {
            server,
            period_start: Instant::now(),
            taken: 0,
        })
    }

    /// A copy of the socket's next datagram, if a sample is due.
    pub(super) fn sample(&mut self, socket: &UdpSocket) -> Option<Sample> {
        if self.taken == SAMPLES_PER_PERIOD {
            if self.period_start.elapsed() < PERIOD {
                return None;
            }
            (self.period_start, self.taken) = (Instant::now(), 0);
        }
        self.taken += 1;
        self.peek(socket)
    }

    fn peek(&self, socket: &UdpSocket) -> Option<Sample> {
        let mut message = vec![0; SAMPLED_LEN];
        let mut control = nix::cmsg_space!(libc::in6_pktinfo);
        let (fd, parts) = (socket.as_raw_fd(), &mut [IoSliceMut::new(&mut message)]);
        let got =
            recvmsg::<SockaddrStorage>(fd, parts, Some(&mut control), MsgFlags::MSG_PEEK).ok()?;
        let (ifindex, client) = match got.cmsgs().ok()?.next()? {
            ControlMessageOwned::Ipv4PacketInfo(info) => (
                info.ipi_ifindex.cast_unsigned(),
                (*got.address?.as_sockaddr_in()?).into(),
            ),
            ControlMessageOwned::Ipv6PacketInfo(info) => {
                (info.ipi6_ifindex, (*got.address?.as_sockaddr_in6()?).into())
            }
            _ => return None,
        };
        let len = got.bytes;
        message.truncate(len);
        Some(Sample {
            client,
            server: self.server,
            ifindex,
            message,
        })
    }
}
