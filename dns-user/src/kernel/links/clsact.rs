//! The tc ingress filter for kernels without tcx.
//!
//! A filter cannot be pinned, but stays without its process. Its name says whose it is.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use netlink_packet_core::{Emitable, NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::{
    RouteNetlinkMessage,
    tc::{TcAttribute, TcBpfFlags, TcFilterBpfOption, TcHandle, TcHeader, TcMessage, TcOption},
};

use super::netlink::{self, Attributes};

const TCA_BPF_NAME: u16 = 7;
const EVERY_PROTOCOL: u16 = (libc::ETH_P_ALL as u16).to_be();
/// Ahead of the priorities that tc gives out, and clear of the small ones that people choose.
const PREFERRED_PRIORITY: u16 = 53;
const INGRESS: TcHandle = TcHandle {
    major: TcHandle::CLSACT.major,
    minor: TcHandle::MIN_INGRESS,
};

/// One daemon's filter on one device, whether or not it is there.
#[derive(Debug)]
pub(super) struct Filter {
    ifindex: u32,
    owner: u32,
}

/// Any filter on the device.
struct Listed {
    priority: u16,
    name: Option<String>,
    /// Filters of one priority must be of one kind and protocol.
    can_share_priority: bool,
}

impl Filter {
    pub(super) fn new(ifindex: u32, owner: u32) -> Self {
        Self { ifindex, owner }
    }

    pub(super) fn exists(&self) -> bool {
        self.list()
            .is_ok_and(|all| self.priority_in(&all).is_some())
    }

    /// Adds the filter, or replaces its program atomically.
    pub(super) fn install(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        self.add_qdisc()?;
        let all = self.list()?;
        let priority = (self.priority_in(&all)).unwrap_or_else(|| earliest_priority(&all));
        let options = [
            TcFilterBpfOption::ProgFd(program.as_raw_fd().cast_unsigned()),
            TcFilterBpfOption::ProgName(self.name()),
            TcFilterBpfOption::Flags(TcBpfFlags::DirectAction),
        ];
        let mut message = self.message(priority);
        (message.attributes).push(TcAttribute::Options(options.map(TcOption::Bpf).into()));
        netlink::change(RouteNetlinkMessage::NewTrafficFilter(message), NLM_F_CREATE)
    }

    /// The qdisc stays, since others may have come to rely on it.
    pub(super) fn remove(&self) -> io::Result<()> {
        let Some(priority) = self.priority_in(&self.list()?) else {
            return Ok(());
        };
        netlink::change(
            RouteNetlinkMessage::DelTrafficFilter(self.message(priority)),
            0,
        )
    }

    fn name(&self) -> String {
        format!("fabricdns-{:08x}", self.owner)
    }

    fn priority_in(&self, all: &[Listed]) -> Option<u16> {
        let name = Some(self.name());
        let own = all.iter().find(|filter| filter.name == name);
        own.map(|filter| filter.priority)
    }

    fn message(&self, priority: u16) -> TcMessage {
        let mut message = TcMessage::with_index(self.ifindex.cast_signed());
        message.header.parent = INGRESS;
        // The handle 0 would mean every filter of the priority.
        message.header.handle = self.owner.max(1).into();
        message.header.info = u32::from(priority) << 16 | u32::from(EVERY_PROTOCOL);
        message.attributes.push(TcAttribute::Kind("bpf".into()));
        message
    }

    /// An `ingress` qdisc that is there already serves as well.
    fn add_qdisc(&self) -> io::Result<()> {
        let mut message = TcMessage::with_index(self.ifindex.cast_signed());
        message.header.parent = TcHandle::CLSACT;
        message.header.handle.major = TcHandle::CLSACT.major;
        message.attributes.push(TcAttribute::Kind("clsact".into()));
        let request = RouteNetlinkMessage::NewQueueDiscipline(message);
        match netlink::change(request, NLM_F_CREATE | NLM_F_EXCL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    fn list(&self) -> io::Result<Vec<Listed>> {
        let mut message = TcMessage::with_index(self.ifindex.cast_signed());
        message.header.parent = INGRESS;
        let bodies = netlink::dump(&RouteNetlinkMessage::GetTrafficFilter(message))?;
        Ok(bodies.iter().filter_map(|body| listed(body)).collect())
    }
}

fn listed(body: &[u8]) -> Option<Listed> {
    let header = TcHeader::parse(body).ok()?;
    let attributes = Attributes::after_header(body, header.buffer_len());
    let is_bpf = attributes.text(libc::TCA_KIND)? == "bpf";
    let options = attributes.nested(libc::TCA_OPTIONS);
    Some(Listed {
        priority: (header.info >> 16) as u16,
        name: options.text(TCA_BPF_NAME).filter(|_| is_bpf),
        can_share_priority: is_bpf && header.info as u16 == EVERY_PROTOCOL,
    })
}

/// An earlier filter could end the chain, so ours goes first wherever there is room.
fn earliest_priority(all: &[Listed]) -> u16 {
    let first = all.iter().map(|filter| filter.priority).min();
    let ahead = first.map_or(u16::MAX, |first| first.saturating_sub(1));
    let is_open = |priority: &u16| {
        (all.iter()).all(|filter| filter.priority != *priority || filter.can_share_priority)
    };
    let mut candidates = ahead.clamp(1, PREFERRED_PRIORITY)..=u16::MAX;
    candidates.find(is_open).unwrap_or(PREFERRED_PRIORITY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_goes_as_early_as_the_others_allow() {
        let among = |others: &[(u16, bool)]| {
            let listed = |&(priority, can_share_priority)| Listed {
                priority,
                name: None,
                can_share_priority,
            };
            earliest_priority(&others.iter().map(listed).collect::<Vec<_>>())
        };
        assert_eq!(among(&[]), 53);
        assert_eq!(among(&[(49152, true)]), 53);
        assert_eq!(among(&[(10, false), (20, true)]), 9);
        assert_eq!(among(&[(1, true)]), 1);
        assert_eq!(among(&[(1, false), (2, false)]), 3);
    }
}
