//! Blocking netlink requests.
//!
//! Replies are read one attribute at a time. A parser of whole messages loses a device when a newer
//! kernel changes any attribute of it, even one that is of no interest here.

use std::io;

use rtnetlink::{
    packet_core::{
        ErrorBuffer, NLA_HEADER_SIZE, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST,
        NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage, NlasIterator,
    },
    packet_route::RouteNetlinkMessage,
    sys::{Socket, protocols::NETLINK_ROUTE},
};

/// How often a listing is begun before a machine that never stops changing is reported.
const DUMP_ATTEMPTS: usize = 20;

/// Asks for a change and waits until it is made.
pub(super) fn change(message: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
    exchange(message, flags | NLM_F_ACK).map(drop)
}

/// Asks for a listing, and returns the body of each message in it.
pub(super) fn dump(message: &RouteNetlinkMessage) -> io::Result<Vec<Vec<u8>>> {
    for _ in 1..DUMP_ATTEMPTS {
        match exchange(message.clone(), NLM_F_DUMP) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
    exchange(message.clone(), NLM_F_DUMP)
}

fn exchange(message: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<Vec<u8>>> {
    let mut request = NetlinkMessage::from(message);
    request.header.flags = NLM_F_REQUEST | flags;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.send(&bytes, 0)?;

    let mut bodies = Vec::new();
    loop {
        let (datagram, _) = socket.recv_from_full()?;
        let mut rest = datagram.as_slice();
        while !rest.is_empty() {
            let reply = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            if reply.flags() & NLM_F_DUMP_INTR != 0 {
                // The list changed under the kernel, so entries may be missing.
                return Err(io::ErrorKind::Interrupted.into());
            }
            if matches!(reply.message_type(), NLMSG_DONE | NLMSG_ERROR) {
                let end = ErrorBuffer::new_checked(reply.payload()).map_err(io::Error::other)?;
                return match end.code() {
                    None => Ok(bodies),
                    Some(code) => Err(io::Error::from_raw_os_error(-code.get())),
                };
            }
            bodies.push(reply.payload().to_vec());
            let length = (reply.length() as usize).next_multiple_of(4);
            rest = rest.get(length..).unwrap_or_default();
        }
    }
}

/// The attributes of a message, or those nested in an attribute.
#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    pub(super) fn after_header(body: &'a [u8], header_len: usize) -> Self {
        Self(body.get(header_len..).unwrap_or_default())
    }

    pub(super) fn all(self, kind: u16) -> impl Iterator<Item = &'a [u8]> {
        NlasIterator::new(self.0)
            .map_while(Result::ok)
            .filter(move |attribute| attribute.kind() == kind)
            .filter_map(|attribute| {
                let end = usize::from(attribute.length());
                attribute.into_inner().get(NLA_HEADER_SIZE..end)
            })
    }

    pub(super) fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        self.all(kind).next()
    }

    pub(super) fn number(self, kind: u16) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(kind)?.try_into().ok()?))
    }

    pub(super) fn texts(self, kind: u16) -> impl Iterator<Item = String> {
        self.all(kind)
            .map(|text| String::from_utf8_lossy(text.strip_suffix(&[0]).unwrap_or(text)).into())
    }

    pub(super) fn text(self, kind: u16) -> Option<String> {
        self.texts(kind).next()
    }

    pub(super) fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }
}
