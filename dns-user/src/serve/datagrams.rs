//! Receives and sends datagrams in batches. This calls libc because nix's reusable headers
//! cannot be kept in a task that is `Send`, and making them anew allocates.

use std::{
    array, io, mem,
    net::{Ipv4Addr, SocketAddr, SocketAddrV6, UdpSocket},
    os::fd::AsRawFd,
    ptr,
};

use libc::{iovec, mmsghdr, sockaddr_in, sockaddr_in6};

pub const BATCH: usize = 32;
/// A longer query is cut short here, and so gets FORMERR.
const MAX_QUERY_LEN: usize = 4096;

/// A client's address, as the kernel gives it and takes it back for the reply.
#[repr(C)]
union Address {
    v4: sockaddr_in,
    v6: sockaddr_in6,
}

pub struct Datagram {
    client: Address,
    buffer: Box<[u8]>,
    len: usize,
    /// Sent by [`Batch::send`] unless it is empty.
    reply: Vec<u8>,
}

impl Datagram {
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

    pub fn query_and_reply(&mut self) -> (&[u8], &mut Vec<u8>) {
        (&self.buffer[..self.len], &mut self.reply)
    }
}

pub struct Batch(Box<[Datagram; BATCH]>);

impl Batch {
    pub fn new() -> Self {
        Self(Box::new(array::from_fn(|_| Datagram {
            // SAFETY: it holds only integers.
            client: unsafe { mem::zeroed() },
            buffer: vec![0; MAX_QUERY_LEN].into(),
            len: 0,
            reply: Vec::new(),
        })))
    }

    /// Takes what is waiting on a non-blocking socket. Fewer than [`BATCH`] means that was all.
    pub fn receive(&mut self, socket: &UdpSocket) -> io::Result<&mut [Datagram]> {
        let (mut messages, mut vectors) = blank();
        for ((datagram, message), vector) in self.0.iter_mut().zip(&mut messages).zip(&mut vectors)
        {
            point(message, vector, &mut datagram.client, &mut datagram.buffer);
        }
        let (fd, first) = (socket.as_raw_fd(), messages.as_mut_ptr());
        // SAFETY: each message points to live, writable memory of the lengths that it states.
        let count = unsafe { libc::recvmmsg(fd, first, BATCH as _, 0, ptr::null_mut()) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        let received = &mut self.0[..count];
        for (datagram, message) in received.iter_mut().zip(&messages) {
            datagram.len = message.msg_len as usize;
            datagram.reply.clear();
        }
        Ok(received)
    }

    /// Sends the replies of the first `received` datagrams. One that cannot be sent at once is
    /// dropped, as the network might drop it.
    pub fn send(&mut self, socket: &UdpSocket, received: usize) {
        let (mut messages, mut vectors) = blank();
        let answered = self
            .0
            .iter_mut()
            .take(received)
            .filter(|d| !d.reply.is_empty());
        let mut count = 0;
        for ((datagram, message), vector) in answered.zip(&mut messages).zip(&mut vectors) {
            point(message, vector, &mut datagram.client, &mut datagram.reply);
            count += 1;
        }
        let mut done = 0;
        while done < count {
            let (fd, rest) = (socket.as_raw_fd(), &mut messages[done..count]);
            // SAFETY: each message points to live memory of the lengths that it states.
            let sent = unsafe { libc::sendmmsg(fd, rest.as_mut_ptr(), rest.len() as _, 0) };
            // An error is that of the first message, which must not hold up the other clients.
            done += usize::try_from(sent).unwrap_or(0).max(1);
        }
    }
}

fn blank() -> ([mmsghdr; BATCH], [iovec; BATCH]) {
    // SAFETY: both hold only integers and raw pointers.
    unsafe { mem::zeroed() }
}

/// Points `message` at `client` and, through `vector`, at `bytes`.
fn point(message: &mut mmsghdr, vector: &mut iovec, client: &mut Address, bytes: &mut [u8]) {
    vector.iov_len = bytes.len();
    vector.iov_base = bytes.as_mut_ptr().cast();
    let header = &mut message.msg_hdr;
    header.msg_name = ptr::from_mut(client).cast();
    header.msg_namelen = size_of::<Address>() as _;
    header.msg_iov = vector;
    header.msg_iovlen = 1;
}
