//! A small client for etcd's v3 API, which moves on to the next member when one fails.

mod connection;
mod messages;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use dns_names::limits;
use futures_util::FutureExt;
use prost::Message;
use tokio::{
    sync::watch,
    time::{self, Instant},
};
use tonic::Streaming;

pub use self::messages::{Compare, Event, KeyValue, Operation, Put, Span};
use self::{
    connection::{Connection, Fault},
    messages::{
        RangeRequest, RangeResponse, RequestOp, TxnRequest, TxnResponse, WatchCreate, WatchRequest,
        WatchResponse,
    },
};
use crate::{config::Etcd, remote};

/// How long one member gets for one request.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a request is tried again; long enough for an election.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Clones share one connection.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Etcd>,
    current: watch::Sender<Current>,
}

#[derive(Clone, Default)]
struct Current {
    /// Counts the connections given up, and so picks the member.
    turn: usize,
    connection: Option<Connection>,
}

/// Why a transaction got no verdict.
#[derive(Debug, thiserror::Error)]
#[error("{cause:#}")]
pub struct Failure {
    cause: anyhow::Error,
    /// Whether a member took the request and gave no clear answer.
    pub may_have_run: bool,
}

impl Span {
    pub fn key(key: impl Into<Vec<u8>>) -> Self {
        Self {
            key: key.into(),
            end: Vec::new(),
        }
    }

    /// Every key below `directory/`.
    pub fn below(directory: &str) -> Self {
        let directory = directory.trim_end_matches('/');
        Self {
            key: format!("{directory}/").into(),
            // The character after the slash.
            end: format!("{directory}0").into(),
        }
    }
}

impl Client {
    /// Connects only once it is used.
    pub fn new(settings: &Etcd) -> Self {
        Self {
            settings: Arc::new(settings.clone()),
            current: watch::Sender::default(),
        }
    }

    /// Reads keys a page at a time, all at `revision` or else the newest, which is returned.
    pub async fn list(
        &self,
        span: &Span,
        revision: Option<i64>,
        page_keys: i64,
    ) -> Result<(i64, Vec<KeyValue>)> {
        let mut request = RangeRequest {
            key: span.key.clone(),
            end: span.end.clone(),
            limit: page_keys,
            revision: revision.unwrap_or(0),
        };
        let (mut pairs, mut bytes) = (Vec::new(), 0);
        loop {
            let page: RangeResponse = self.call(messages::RANGE, &request).await?;
            bytes += page.encoded_len();
            check_size(pairs.len() + page.pairs.len(), bytes)?;
            if request.revision == 0 {
                request.revision = page.header.revision;
            }
            let last = page.pairs.last().filter(|_| page.more);
            let next = last.map(|pair| [&pair.key[..], &[0]].concat());
            pairs.extend(page.pairs);
            match next {
                Some(key) => request.key = key,
                None => return Ok((request.revision, pairs)),
            }
        }
    }

    /// Runs the operations if `compare` holds, and says whether it did.
    ///
    /// A request whose reply is lost is sent again, and may then fail against its own first run.
    pub async fn transact(
        &self,
        compare: Compare,
        operations: Vec<Operation>,
    ) -> Result<bool, Failure> {
        let success = (operations.into_iter().map(Some))
            .map(|operation| RequestOp { operation })
            .collect();
        let request = TxnRequest { compare, success };
        let response: TxnResponse = self.call(messages::TXN, &request).await?;
        Ok(response.succeeded)
    }

    /// Follows what happens after `revision`, on the member that has just served a [`Self::list`].
    pub async fn watch(&self, span: &Span, revision: i64) -> Result<Watch> {
        let Current { turn, connection } = self.current.borrow().clone();
        let connection = connection.ok_or_else(|| anyhow!("the connection was lost"))?;
        let create = WatchCreate {
            key: span.key.clone(),
            end: span.end.clone(),
            start_revision: revision.saturating_add(1),
        };
        let opened = async { Ok(connection.watch(WatchRequest { create }).await?) };
        match within_timeout(opened).await {
            Ok(responses) => Ok(Watch {
                client: self.clone(),
                turn,
                responses,
            }),
            Err(fault) => Err(self.give_up(turn, fault)),
        }
    }

    async fn call<Q, R>(&self, method: &'static str, request: &Q) -> Result<R, Failure>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let mut causes = BTreeMap::new();
        let mut may_have_run = false;
        loop {
            let Current { turn, connection } = self.current.borrow().clone();
            let mut was_sent = false;
            let attempt = within_timeout(async {
                let connection = match connection {
                    Some(connection) => connection,
                    None => self.connect(turn).await?,
                };
                was_sent = true;
                Ok(connection.unary(method, request.clone()).await?)
            });
            let cause = match attempt.await {
                Ok(response) => return Ok(response),
                Err(fault @ Fault::Lasting(_)) => self.give_up(turn, fault),
                Err(fault @ Fault::Passing(_)) => {
                    may_have_run |= was_sent;
                    causes.insert(self.url(turn), format!("{:#}", self.give_up(turn, fault)));
                    let is_untried = |url: &String| !causes.contains_key(url.as_str());
                    if self.settings.endpoints.iter().any(is_untried) {
                        continue;
                    }
                    if Instant::now() < deadline {
                        time::sleep(RETRY_PAUSE).await;
                        continue;
                    }
                    let causes = Vec::from_iter(causes.into_values()).join("; ");
                    anyhow!("etcd is out of reach or has no quorum ({causes})")
                }
            };
            return Err(Failure {
                cause,
                may_have_run,
            });
        }
    }

    fn url(&self, turn: usize) -> &str {
        let urls = &self.settings.endpoints;
        let index = turn.checked_rem(urls.len());
        index.and_then(|i| urls.get(i)).map_or("", String::as_str)
    }

    async fn connect(&self, turn: usize) -> Result<Connection, Fault> {
        let connection = Connection::open(self.url(turn), &self.settings).await?;
        self.current.send_modify(|current| {
            if current.turn == turn {
                current.connection = Some(connection.clone());
            }
        });
        Ok(connection)
    }

    /// Moves on to the next member, unless a clone has done so, and names the one at fault.
    fn give_up(&self, turn: usize, fault: Fault) -> anyhow::Error {
        self.current.send_modify(|current| {
            if current.turn == turn {
                current.turn = turn.wrapping_add(1);
                current.connection = None;
            }
        });
        let (Fault::Passing(error) | Fault::Lasting(error)) = fault;
        error.context(remote::public_url(self.url(turn)))
    }
}

async fn within_timeout<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::Passing(anyhow!("no reply in {MEMBER_TIMEOUT:?}"));
    time::timeout(MEMBER_TIMEOUT, work).await.map_err(late)?
}

/// Refuses more than one source may hold.
pub fn check_size(keys: usize, bytes: usize) -> Result<()> {
    let (max_keys, max_mebibytes) = (limits::NAMES, limits::SOURCE_BYTES >> 20);
    ensure!(keys <= max_keys, "more than {max_keys} keys, the limit");
    ensure!(
        bytes as u64 <= limits::SOURCE_BYTES,
        "more than {max_mebibytes} MiB of keys and values, the limit"
    );
    Ok(())
}

/// The changes to some keys. After an error, list them again: the gap may have been compacted.
pub struct Watch {
    client: Client,
    turn: usize,
    responses: Streaming<WatchResponse>,
}

impl Watch {
    /// Waits for events, and returns those that have arrived, in whole revisions.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        const BATCH_EVENTS: usize = 10_000;
        let mut events = Vec::new();
        while events.is_empty() {
            events = self.receive().await?;
        }
        while events.len() < BATCH_EVENTS
            && let Some(more) = self.receive().now_or_never()
        {
            events.extend(more?);
        }
        Ok(events)
    }

    async fn receive(&mut self) -> Result<Vec<Event>> {
        let mut current = self.client.current.subscribe();
        let given_up = current.wait_for(|current| current.turn != self.turn);
        let response = tokio::select! {
            response = self.responses.message() => response,
            () = given_up.map(drop) => bail!("the member has failed a request"),
        };
        let fault = match response {
            Ok(Some(response)) if !response.canceled => return Ok(response.events),
            Ok(Some(response)) if response.compact_revision > 0 => {
                bail!("the watch fell behind a compaction")
            }
            Ok(Some(response)) => Fault::Passing(anyhow!("no watch: {}", response.cancel_reason)),
            Ok(None) => Fault::Passing(anyhow!("it ended the watch")),
            Err(status) => status.into(),
        };
        Err(self.client.give_up(self.turn, fault))
    }
}
