//! Asks one primary for serials and zones, over one TCP connection.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use dns_names::catalog::{self, Version};
use dns_wire::{
    CLASS_IN, Data, Message, Name, Record, RecordType, ResponseCode, Soa, flag,
    request::{self, ReplyError, Transaction},
    tsig::{self, Key},
};
use tokio::time::timeout;

use super::{
    copy::{Size, ZoneCopy, check_bytes},
    incoming::{Diverged, Incoming},
};
use crate::remote::dns::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a primary may take over one message.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// The primary has not been reached, so trying again costs it nothing.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect")]
pub struct Unreachable;

/// The primary replied, and said no.
#[derive(Debug, thiserror::Error)]
pub enum Declined {
    #[error("the primary replied REFUSED; it must allow transfers to this address and key")]
    Refused,
    #[error("the primary replied without an authoritative SOA record")]
    NoSoa,
    #[error("the primary replied {0}")]
    Other(ReplyError),
}

impl Declined {
    /// Whether the primary has no such zone for us, as opposed to none just now.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::Refused | Self::Other(ReplyError::Code(ResponseCode::NotAuth))
        )
    }
}

pub struct Client<'a> {
    primary: SocketAddr,
    key: Option<&'a Key>,
    /// A connection on which every reply has been read to its end.
    idle: Option<Connection>,
    /// What all transfers so far amount to, with names expanded.
    received: u64,
}

/// A request whose replies are being read.
struct Pending {
    stream: Connection,
    transaction: Transaction,
}

impl<'a> Client<'a> {
    pub fn new(primary: SocketAddr, key: Option<&'a Key>) -> Self {
        Self {
            primary,
            key,
            idle: None,
            received: 0,
        }
    }

    pub async fn soa(&mut self, zone: &Name) -> Result<Arc<Soa>> {
        match self.look_up(zone, RecordType::SOA).await? {
            Some(Data::Soa(soa)) => Ok(soa),
            _ => bail!(Declined::NoSoa),
        }
    }

    /// A secondary of another make that passes our catalog on does not say, and counts as current.
    pub async fn is_current(&mut self) -> Result<bool> {
        match self.look_up(&catalog::HEALTH, RecordType::TXT).await {
            Err(error) if error.is::<Declined>() => Ok(true),
            health => Ok(health? != Some(catalog::health(false).data)),
        }
    }

    /// The first authoritative record.
    async fn look_up(&mut self, name: &Name, kind: RecordType) -> Result<Option<Data>> {
        let (mut pending, bytes) = self.ask(name, kind, None).await?;
        let reply = pending.check(&bytes)?;
        self.idle = Some(pending.stream);
        let entry = reply
            .answers()
            .find(|e| e.name == *name && e.record_type == kind);
        let entry = entry.filter(|_| reply.header.has(flag::AUTHORITATIVE));
        Ok(entry.and_then(|entry| Some(entry.to_record().ok()?.data)))
    }

    /// Fetches the changes since `base`, up to `wanted` if it can, or else the whole zone.
    pub async fn fetch(
        &mut self,
        zone: &Name,
        base: Option<&ZoneCopy>,
        wanted: Option<Version>,
        others: Size,
    ) -> Result<ZoneCopy> {
        if let Some(base) = base {
            let mut held = base.soa_record();
            // A primary that lists digests can tell by ours whether its changes fit.
            if let (
                Some(Version {
                    digest: Some(_), ..
                }),
                Data::Soa(soa),
            ) = (wanted, &mut held.data)
            {
                Arc::make_mut(soa).contact = base.digest.to_name();
            }
            let incoming = Incoming::new(zone, Some(base), wanted.map(|v| v.serial), others);
            match self.transfer(zone, Some(held), incoming).await {
                Err(error) if error.is::<Diverged>() || error.is::<Declined>() => {
                    log::info!("IXFR of {zone} from {}: {error}; trying AXFR", self.primary);
                }
                result => return result,
            }
        }
        let incoming = Incoming::new(zone, None, None, others);
        self.transfer(zone, None, incoming).await
    }

    async fn transfer(
        &mut self,
        zone: &Name,
        held: Option<Record>,
        mut incoming: Incoming,
    ) -> Result<ZoneCopy> {
        let kind = (held.as_ref()).map_or(RecordType::AXFR, |_| RecordType::IXFR);
        let (mut pending, mut bytes) = self.ask(zone, kind, held.as_ref()).await?;
        loop {
            let mut expanded = 0;
            for entry in pending.check(&bytes)?.answers() {
                ensure!(entry.class == CLASS_IN, "{} is not of class IN", entry.name);
                let record = entry.to_record().with_context(|| entry.name.clone())?;
                expanded += record.size();
                incoming.push(record)?;
            }
            self.received += expanded.max(bytes.len()) as u64;
            check_bytes(self.received)?;
            if let Some(copy) = incoming.finish() {
                let is_covered = pending.transaction.is_settled();
                ensure!(is_covered, "the transfer's last message is not signed");
                log::debug!(
                    "{kind} of {zone} from {}: serial {}",
                    self.primary,
                    copy.serial()
                );
                self.idle = Some(pending.stream);
                return Ok(copy);
            }
            bytes = read_message(&mut pending.stream).await?;
        }
    }

    /// Sends a request and reads the first reply.
    async fn ask(
        &mut self,
        zone: &Name,
        kind: RecordType,
        held: Option<&Record>,
    ) -> Result<(Pending, Vec<u8>)> {
        let mut query = request::query(rand::random(), zone, kind);
        query.add_authorities(held.map(|soa| soa.data.to_record(&soa.name, soa.ttl)));
        let (transaction, request) = Transaction::begin(&query, self.key, tsig::now())?;
        loop {
            let is_reused = self.idle.is_some();
            let mut stream = match self.idle.take() {
                Some(stream) => stream,
                None => self.connect().await.context(Unreachable)?,
            };
            let reply = async {
                stream.send(&request).await?;
                read_message(&mut stream).await
            };
            match reply.await {
                Ok(reply) => {
                    return Ok((
                        Pending {
                            stream,
                            transaction,
                        },
                        reply,
                    ));
                }
                // A server may close the connection between requests.
                Err(error) if is_reused && error.kind() != io::ErrorKind::TimedOut => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn connect(&self) -> io::Result<Connection> {
        timeout(CONNECT_TIMEOUT, Connection::open(self.primary)).await?
    }
}

impl Pending {
    fn check<'a>(&mut self, bytes: &'a [u8]) -> Result<Message<'a>> {
        match self.transaction.check(bytes, tsig::now()) {
            Err(ReplyError::Code(ResponseCode::Refused)) => bail!(Declined::Refused),
            Err(refusal @ (ReplyError::Signature(_) | ReplyError::Code(_))) => {
                bail!(Declined::Other(refusal))
            }
            reply => Ok(reply?),
        }
    }
}

async fn read_message(stream: &mut Connection) -> io::Result<Vec<u8>> {
    match timeout(STALL_TIMEOUT, stream.receive()).await {
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Err(io::Error::new(
            error.kind(),
            "the primary closed the connection early",
        )),
        Ok(result) => result,
        Err(_) => Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("the primary stalled for {STALL_TIMEOUT:?}"),
        )),
    }
}
