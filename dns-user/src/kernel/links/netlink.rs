//! Blocking netlink requests.
//!
//! Replies are read one attribute at a time. A parser of whole messages loses a device when a newer
//! kernel changes any attribute of it, even one that is of no interest here.

use std::io;

use netlink_packet_core::{
    DefaultNla, Emitable, ErrorBuffer, NLA_HEADER_SIZE, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR,
    NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader, NlasIterator,
};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_sys::{
    Socket,
    protocols::{NETLINK_GENERIC, NETLINK_ROUTE},
};

/// How often a listing is begun before a machine that never stops changing is reported.
const DUMP_ATTEMPTS: usize = 20;

const NLMSGERR_ATTR_MSG: u16 = 1;

/// A request that failed, and the kernel's words for why if it gave any.
pub(super) struct Refusal {
    pub(super) error: io::Error,
    pub(super) reason: Option<String>,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self {
            error,
            reason: None,
        }
    }
}

impl From<Refusal> for io::Error {
    fn from(Refusal { error, reason }: Refusal) -> Self {
        match reason {
            Some(reason) => Self::new(error.kind(), reason),
            None => error,
        }
    }
}

/// Asks for a change and waits until it is made.
pub(super) fn change(message: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
    Ok(try_change(message, flags)?)
}

pub(super) fn try_change(message: RouteNetlinkMessage, flags: u16) -> Result<(), Refusal> {
    exchange(&message, flags | NLM_F_ACK).map(drop)
}

/// Asks for a listing, and returns the body of each message in it.
pub(super) fn dump(message: &RouteNetlinkMessage) -> io::Result<Vec<Vec<u8>>> {
    for _ in 1..DUMP_ATTEMPTS {
        match exchange(message, NLM_F_DUMP) {
            Err(refusal) if refusal.error.kind() == io::ErrorKind::Interrupted => {}
            result => return Ok(result?),
        }
    }
    Ok(exchange(message, NLM_F_DUMP)?)
}

/// Sends a generic netlink command with one attribute, and returns one attribute of the reply.
pub(super) fn ask_generic<const N: usize>(
    (family, command): (u16, u8),
    (kind, value): (u16, &[u8]),
    wanted: u16,
) -> Option<[u8; N]> {
    let (header, attribute) = ([command, 1, 0, 0], DefaultNla::new(kind, value.to_vec()));
    let mut body = header.to_vec();
    body.extend(emitted(&attribute));
    let bodies = exchange_bytes(NETLINK_GENERIC, family, NLM_F_ACK, &body).ok()?;
    let attributes = Attributes::after_header(bodies.first()?, header.len());
    attributes.bytes(wanted)?.try_into().ok()
}

fn emitted(part: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; part.buffer_len()];
    part.emit(&mut bytes);
    bytes
}

fn exchange(message: &RouteNetlinkMessage, flags: u16) -> Result<Vec<Vec<u8>>, Refusal> {
    exchange_bytes(
        NETLINK_ROUTE,
        message.message_type(),
        flags,
        &emitted(message),
    )
}

fn exchange_bytes(
    protocol: isize,
    kind: u16,
    flags: u16,
    body: &[u8],
) -> Result<Vec<Vec<u8>>, Refusal> {
    let mut header = NetlinkHeader::default();
    header.length = (header.buffer_len() + body.len()) as u32;
    header.message_type = kind;
    header.flags = NLM_F_REQUEST | flags;
    let socket = Socket::new(protocol)?;
    // An error then holds the request's header without its body, and after that the reason.
    socket.set_cap_ack(true)?;
    socket.set_ext_ack(true)?;
    socket.send(&[&emitted(&header), body].concat(), 0)?;

    let mut bodies = Vec::new();
    loop {
        let (datagram, _) = socket.recv_from_full()?;
        let mut rest = datagram.as_slice();
        while !rest.is_empty() {
            let reply = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            if reply.flags() & NLM_F_DUMP_INTR != 0 {
                // The list changed under the kernel, so entries may be missing.
                return Err(io::Error::from(io::ErrorKind::Interrupted).into());
            }
            if matches!(reply.message_type(), NLMSG_DONE | NLMSG_ERROR) {
                let end = ErrorBuffer::new_checked(reply.payload()).map_err(io::Error::other)?;
                return match end.code() {
                    None => Ok(bodies),
                    Some(code) => Err(Refusal {
                        error: io::Error::from_raw_os_error(-code.get()),
                        reason: Attributes::after_header(end.payload(), header.buffer_len())
                            .text(NLMSGERR_ATTR_MSG),
                    }),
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
