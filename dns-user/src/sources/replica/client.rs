//! Asks one primary for serials and zones, over one TCP connection.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use dns_wire::{
    CLASS_IN, Message, Name, Record, RecordType, ResponseCode, flag,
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
#[error("the primary replied {0}")]
pub struct Declined(String);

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

    pub async fn serial(&mut self, zone: &Name) -> Result<u32> {
        let (mut pending, bytes) = self.ask(zone, RecordType::SOA, None).await?;
        let reply = pending.check(&bytes)?;
        let serial = Message::serial_in(reply.answers(), zone);
        let serial = serial.filter(|_| reply.header.has(flag::AUTHORITATIVE));
        self.idle = Some(pending.stream);
        Ok(serial.ok_or_else(|| Declined("without an authoritative SOA record".into()))?)
    }

    /// Fetches the changes since `base`, up to `wanted` if it can, or else the whole zone.
    pub async fn fetch(
        &mut self,
        zone: &Name,
        base: Option<&ZoneCopy>,
        wanted: Option<u32>,
        others: Size,
    ) -> Result<ZoneCopy> {
        if let Some(base) = base {
            let incoming = Incoming::new(zone, Some(base), wanted, others);
            match self.transfer(zone, Some(base.soa_record()), incoming).await {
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
            Err(ReplyError::Code(ResponseCode::Refused)) => bail!(Declined(
                "REFUSED; it must allow transfers to this address and key".into()
            )),
            Err(refusal @ (ReplyError::Signature(_) | ReplyError::Code(_))) => {
                bail!(Declined(refusal.to_string()))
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
