//! Receives and sends datagrams in batches. nix's wrappers cannot give each datagram a source
//! address of its own, which a wildcard socket needs, so this calls libc.

use std::{
    array, io,
    mem::{self, offset_of},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket},
    os::fd::AsRawFd,
    ptr,
};

use libc::{cmsghdr, in_pktinfo, in6_pktinfo, iovec, mmsghdr, sockaddr_in, sockaddr_in6};

pub const BATCH: usize = 32;
/// A longer query is cut short here, and so gets FORMERR.
const MAX_QUERY_LEN: usize = 4096;

#[derive(Clone, Copy)]
#[repr(C)]
union Address {
    v4: sockaddr_in,
    v6: sockaddr_in6,
}

/// The only control message that our sockets ask for: the address that a datagram was sent to.
#[derive(Clone, Copy)]
#[repr(C)]
struct Control {
    header: cmsghdr,
    info: PacketInfo,
}

#[derive(Clone, Copy)]
#[repr(C)]
union PacketInfo {
    v4: in_pktinfo,
    v6: in6_pktinfo,
}

// SAFETY: CMSG_LEN only does arithmetic.
const _: () = assert!(offset_of!(Control, info) == unsafe { libc::CMSG_LEN(0) } as usize);

/// Both ends of a query, as the kernel gave them and takes them back for the reply.
#[derive(Clone, Copy)]
pub struct ReturnPath {
    client: Address,
    control: Control,
    /// Zero unless the socket is bound to a wildcard.
    control_len: usize,
}

impl ReturnPath {
    pub fn client(&self) -> SocketAddr {
        // SAFETY: both are plain integers, and every byte has been zeroed or written by the kernel.
        let (v4, v6) = unsafe { (self.client.v4, self.client.v6) };
        if i32::from(v4.sin_family) == libc::AF_INET {
            let address = Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr));
            return (address, u16::from_be(v4.sin_port)).into();
        }
        let (address, port) = (v6.sin6_addr.s6_addr.into(), u16::from_be(v6.sin6_port));
        SocketAddrV6::new(address, port, 0, v6.sin6_scope_id).into()
    }

    /// Whether the query went to a broadcast or multicast address, from which no reply can come.
    pub fn asked_a_group(&self) -> bool {
        // SAFETY: as in `client`.
        let (v4, v6) = unsafe { (self.control.info.v4, self.control.info.v6) };
        match self.control.header.cmsg_level {
            _ if self.control_len == 0 => false,
            libc::IPPROTO_IP => v4.ipi_addr.s_addr != v4.ipi_spec_dst.s_addr,
            _ => Ipv6Addr::from(v6.ipi6_addr.s6_addr).is_multicast(),
        }
    }

    /// Lets the routing table choose the reply's interface, unless the source exists on only one.
    fn release_interface(&mut self) {
        let Control { header, info } = &mut self.control;
        // SAFETY: as in `client`.
        let asked = Ipv6Addr::from(unsafe { info.v6.ipi6_addr.s6_addr });
        if header.cmsg_level == libc::IPPROTO_IP {
            info.v4.ipi_ifindex = 0;
        } else if !asked.is_unicast_link_local() {
            info.v6.ipi6_ifindex = 0;
        }
    }

    /// Points `message` at this path and at `data`.
    fn describe(&mut self, data: &mut iovec, message: &mut mmsghdr) {
        let header = &mut message.msg_hdr;
        header.msg_name = (&raw mut self.client).cast();
        header.msg_namelen = size_of::<Address>() as _;
        header.msg_control = (&raw mut self.control).cast();
        header.msg_controllen = self.control_len as _;
        header.msg_iov = data;
        header.msg_iovlen = 1;
    }
}

pub struct Datagram {
    buffer: Box<[u8]>,
    len: usize,
    pub path: ReturnPath,
    /// Sent by [`Batch::send`] unless it is empty.
    pub reply: Vec<u8>,
}

impl Datagram {
    pub fn query_and_reply(&mut self) -> (&[u8], &mut Vec<u8>) {
        (&self.buffer[..self.len], &mut self.reply)
    }
}

pub struct Batch(Box<[Datagram; BATCH]>);

impl Batch {
    pub fn new() -> Self {
        Self(Box::new(array::from_fn(|_| Datagram {
            buffer: vec![0; MAX_QUERY_LEN].into(),
            len: 0,
            // SAFETY: it holds only integers.
            path: unsafe { mem::zeroed() },
            reply: Vec::new(),
        })))
    }

    /// Takes what is waiting on a non-blocking socket. Fewer than [`BATCH`] means that was all.
    pub fn receive(&mut self, socket: &UdpSocket) -> io::Result<&mut [Datagram]> {
        let (mut messages, mut data) = blank::<BATCH>();
        for ((datagram, message), data) in self.0.iter_mut().zip(&mut messages).zip(&mut data) {
            data.iov_base = datagram.buffer.as_mut_ptr().cast();
            data.iov_len = datagram.buffer.len();
            datagram.path.control_len = size_of::<Control>();
            datagram.path.describe(data, message);
        }
        let (fd, first) = (socket.as_raw_fd(), messages.as_mut_ptr());
        // SAFETY: each message points to live, writable memory of the lengths that it states.
        let count = unsafe { libc::recvmmsg(fd, first, BATCH as _, 0, ptr::null_mut()) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        let received = &mut self.0[..count];
        for (datagram, message) in received.iter_mut().zip(&messages) {
            datagram.len = message.msg_len as usize;
            datagram.path.control_len = message.msg_hdr.msg_controllen as _;
            datagram.path.release_interface();
            datagram.reply.clear();
        }
        Ok(received)
    }

    /// Sends the replies of the first `count` datagrams.
    pub fn send(&mut self, socket: &UdpSocket, count: usize) {
        let answered = self
            .0
            .iter_mut()
            .take(count)
            .filter(|d| !d.reply.is_empty());
        send_all::<BATCH>(socket, answered.map(|d| (&mut d.path, d.reply.as_slice())));
    }
}

pub fn send_one(socket: &UdpSocket, mut path: ReturnPath, reply: &[u8]) {
    send_all::<1>(socket, [(&mut path, reply)].into_iter());
}

/// Sends up to `N` replies. One that cannot be sent at once is dropped, as the network might.
fn send_all<'a, const N: usize>(
    socket: &UdpSocket,
    replies: impl Iterator<Item = (&'a mut ReturnPath, &'a [u8])>,
) {
    let (mut messages, mut data) = blank::<N>();
    let mut count = 0;
    for (((path, reply), message), data) in replies.zip(&mut messages).zip(&mut data) {
        data.iov_base = reply.as_ptr().cast_mut().cast();
        data.iov_len = reply.len();
        path.describe(data, message);
        count += 1;
    }
    let mut done = 0;
    while done < count {
        let rest = &mut messages[done..count];
        // SAFETY: each message points to live memory of the lengths that it states, and the kernel
        // writes only to the messages themselves.
        let sent =
            unsafe { libc::sendmmsg(socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as _, 0) };
        // An error is that of the first message, which must not hold up the other clients.
        done += usize::try_from(sent).unwrap_or(0).max(1);
    }
}

fn blank<const N: usize>() -> ([mmsghdr; N], [iovec; N]) {
    // SAFETY: both hold only integers and raw pointers.
    unsafe { mem::zeroed() }
}
