//! Tells one secondary of changed zones (RFC 1996), until it has answered for each.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use dns_names::{catalog, inventory::outside};
use dns_wire::{
    Data, EDNS_PAYLOAD, Name, Record, RecordType,
    request::{self, ReplyError, Transaction},
    tsig::{self, Key},
};
use hickory_proto::op::OpCode;
use tokio::{net::UdpSocket, sync::watch, time::timeout};

use super::zone_set::ZoneSet;
use crate::remote::dns::connect_udp;

const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Short, since a replica that was cut off learns in no other way that it has missed a change.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Notifier {
    target: SocketAddr,
    keys: Vec<Key>,
    listen: watch::Receiver<Vec<SocketAddr>>,
    /// The serial of each zone that the secondary has last answered for.
    announced: HashMap<Name, u32>,
}

impl Notifier {
    pub fn new(
        target: SocketAddr,
        keys: Vec<Key>,
        listen: watch::Receiver<Vec<SocketAddr>>,
    ) -> Self {
        Self {
            target,
            keys,
            listen,
            announced: HashMap::new(),
        }
    }

    pub async fn run(mut self, mut zone_sets: watch::Receiver<Arc<ZoneSet>>) {
        let mut pause = None;
        loop {
            let pending = self.pending(&zone_sets.borrow_and_update().clone());
            pause = match (self.announce(pending).await, pause) {
                (Ok(()), _) => None,
                (Err(_), Some(pause)) => Some(LONGEST_PAUSE.min(pause * 2)),
                (Err(error), None) => {
                    log::warn!("NOTIFY to {}: {error}; trying on", self.target);
                    Some(FIRST_PAUSE)
                }
            };
            let changed = timeout(pause.unwrap_or(Duration::MAX), zone_sets.changed());
            if let Ok(Err(_)) = changed.await {
                return;
            }
        }
    }

    /// The SOAs to announce. The catalog comes first, since it brings the new zones.
    fn pending(&mut self, zone_set: &ZoneSet) -> Vec<Record> {
        (self.announced).retain(|zone, serial| zone_set.serial(zone) == Some(*serial));
        let zones = [&*catalog::APEX].into_iter().chain(zone_set.members.keys());
        zones
            .filter(|zone| **zone != *outside::APEX)
            .filter(|zone| !self.announced.contains_key(*zone) && zone_set.serial(zone).is_some())
            .map(|zone| zone_set.soa(zone))
            .collect()
    }

    async fn announce(&mut self, pending: Vec<Record>) -> io::Result<()> {
        if pending.is_empty() {
            return Ok(());
        }
        let socket = self.connect().await?;
        let (mut refusal, mut is_heard) = (None, false);
        for soa in pending {
            match self.notify(&socket, &soa).await? {
                None => is_heard = true,
                Some(reason) => refusal = Some(reason),
            }
            if let Data::Soa(data) = &soa.data {
                self.announced.insert(soa.name, data.serial);
            }
        }
        // A secondary may follow only some of the zones, and refuse the others.
        if let Some(reason) = refusal.filter(|_| !is_heard) {
            log::warn!("NOTIFY to {} was refused: {reason}", self.target);
        }
        Ok(())
    }

    /// Tries each key, since the secondary may know only one. Returns why it refused, if it did.
    async fn notify(&self, socket: &UdpSocket, soa: &Record) -> io::Result<Option<String>> {
        let unsigned = self.keys.is_empty().then_some(None);
        let mut refusal = None;
        for key in self.keys.iter().map(Some).chain(unsigned) {
            let silence = |_| io::Error::new(io::ErrorKind::TimedOut, "no reply");
            let reply = timeout(REPLY_TIMEOUT, exchange(socket, soa, key)).await;
            refusal = reply.map_err(silence)??;
            if refusal.is_none() {
                break;
            }
        }
        Ok(refusal)
    }

    /// A secondary heeds only the addresses at which it knows us, so we send from a served one.
    async fn connect(&self) -> io::Result<UdpSocket> {
        let routed = connect_udp(self.target, None).await?;
        let served = self.listen.borrow().clone();
        match source_among(&served, routed.local_addr()?.ip()) {
            Some(source) => connect_udp(self.target, Some(source)).await,
            None => Ok(routed),
        }
    }
}

/// The served address that is most like the one that routing would choose.
fn source_among(served: &[SocketAddr], routed: IpAddr) -> Option<IpAddr> {
    let distance = |address: IpAddr| match (address, routed) {
        _ if address.is_loopback() && !routed.is_loopback() => None,
        (IpAddr::V4(_), IpAddr::V4(_)) | (IpAddr::V6(_), IpAddr::V6(_))
            if address.is_unspecified() =>
        {
            Some(0)
        }
        (IpAddr::V4(a), IpAddr::V4(b)) => Some(u128::from(a.to_bits() ^ b.to_bits())),
        (IpAddr::V6(a), IpAddr::V6(b)) if !a.is_unicast_link_local() => {
            Some(a.to_bits() ^ b.to_bits())
        }
        _ => None,
    };
    let candidates = served.iter().map(SocketAddr::ip);
    let nearest = candidates.filter_map(|a| Some((distance(a)?, a))).min();
    nearest.map(|(_, address)| address)
}

async fn exchange(
    socket: &UdpSocket,
    soa: &Record,
    key: Option<&Key>,
) -> io::Result<Option<String>> {
    let mut notify = request::query(rand::random(), &soa.name, RecordType::SOA);
    notify.metadata.op_code = OpCode::Notify;
    notify.metadata.authoritative = true;
    notify.add_answer(soa.data.to_record(&soa.name, soa.ttl));
    let (transaction, request) =
        Transaction::begin(&notify, key, tsig::now()).map_err(io::Error::other)?;
    socket.send(&request).await?;
    let mut buffer = vec![0; EDNS_PAYLOAD.into()];
    loop {
        let len = socket.recv(&mut buffer).await?;
        match transaction.clone().check(&buffer[..len], tsig::now()) {
            Ok(_) => return Ok(None),
            Err(refusal @ (ReplyError::Signature(_) | ReplyError::Code(_))) => {
                return Ok(Some(refusal.to_string()));
            }
            // Perhaps forged, so the real reply may still come.
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_is_the_served_address_nearest_to_the_routed_one() {
        let served = [
            "127.0.0.1:53",
            "10.2.0.1:53",
            "10.1.0.53:53",
            "[fe80::1]:53",
        ];
        let served = served.map(|address| address.parse().unwrap());
        let source = |routed: &str| source_among(&served, routed.parse().unwrap());
        assert_eq!(source("10.1.0.1"), "10.1.0.53".parse().ok());
        assert_eq!(source("10.2.0.1"), "10.2.0.1".parse().ok());
        assert_eq!(source("fd00::1"), None);
    }
}
