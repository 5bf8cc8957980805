//! The sockets on which userspace answers, and the threads that serve them.

mod bind;
mod datagrams;
mod descriptors;
mod dispatch;
pub mod forward;
mod query_log;
mod sample;
mod tcp;
pub mod transfer;
mod udp;
mod worker;

use std::{
    collections::BTreeMap,
    io,
    net::{self, SocketAddr, UdpSocket},
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
};

use self::{
    descriptors::BUDGET,
    dispatch::Dispatcher,
    forward::Forwarder,
    tcp::{Connections, Phase},
    worker::{Task, Worker},
};
pub use self::{
    query_log::{QueryEvent, QueryLog},
    sample::Sample,
    tcp::OpenConnection,
};
use crate::{
    gate::Gate,
    inherited::Inherited,
    limiter::{Limiter, Share},
    publish::Served,
};

/// It reads no query until [`Self::resume`]. Dropping it closes every socket.
pub struct Server {
    listeners: BTreeMap<SocketAddr, Listener>,
    workers: Workers,
    phase: watch::Sender<Phase>,
    connections: Connections,
}

struct Listener {
    /// Empty while the server is paused.
    tasks: Vec<Task>,
    udp: Vec<Arc<UdpSocket>>,
    tcp: net::TcpListener,
}

struct Workers {
    udp: Vec<Worker>,
    tcp: Worker,
}

impl Server {
    /// Must be called inside the runtime that is to do the forwarding and the transfers.
    pub fn new(
        served: Served,
        log: Arc<QueryLog>,
        forwarder: Arc<Forwarder>,
        transfers: Arc<transfer::Service>,
    ) -> Result<Self> {
        let share = Share::AtMost(BUDGET.tcp_connections.div_ceil(2));
        let phase = watch::Sender::new(Phase::Paused);
        Ok(Self {
            listeners: BTreeMap::new(),
            workers: Workers::start().context("cannot start the threads that answer")?,
            connections: Connections {
                limiter: Limiter::new(BUDGET.tcp_connections, share),
                dispatcher: Arc::new(Dispatcher::new(served, log, forwarder, transfers)),
                phase: phase.subscribe(),
            },
            phase,
        })
    }

    /// Listens on these addresses, over UDP and TCP, and on no others. It returns those that could
    /// not be bound, which the next call tries again.
    ///
    /// Wildcards must have been replaced by the addresses that they stand for: a socket for each
    /// is what makes every reply come from the address that was asked.
    pub fn listen(
        &mut self,
        addresses: &[SocketAddr],
        inherited: &mut Inherited,
    ) -> Vec<(SocketAddr, anyhow::Error)> {
        self.listeners
            .retain(|address, _| addresses.contains(address));
        let mut failures = Vec::new();
        for &address in addresses {
            if !self.listeners.contains_key(&address) {
                failures.extend(
                    self.open(address, inherited)
                        .err()
                        .map(|error| (address, error)),
                );
            }
        }
        failures
    }

    fn open(&mut self, address: SocketAddr, inherited: &mut Inherited) -> Result<()> {
        let mut udp = inherited.udp(address);
        if udp.is_empty() {
            udp = bind::udp(address, self.workers.udp.len())?;
        }
        let mut listener = Listener {
            tasks: Vec::new(),
            udp: udp.into_iter().map(Arc::new).collect(),
            tcp: inherited
                .tcp(address)
                .map_or_else(|| bind::tcp(address), Ok)?,
        };
        if matches!(*self.phase.borrow(), Phase::Serving) {
            listener.start(address, &self.workers, &self.connections)?;
        }
        self.listeners.insert(address, listener);
        Ok(())
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.listeners.values().flat_map(|listener| {
            let udp = listener.udp.iter().map(AsFd::as_fd);
            udp.chain([listener.tcp.as_fd()])
        })
    }

    /// Counts the queries that have been read and not yet answered, and the TCP connections.
    pub fn work(&self) -> &Gate {
        &self.connections.dispatcher.work
    }

    pub fn resume(&mut self) -> Result<()> {
        self.phase.send_replace(Phase::Serving);
        let mut listeners = self.listeners.iter_mut();
        listeners.try_for_each(|(&address, l)| l.start(address, &self.workers, &self.connections))
    }

    /// From its return on, queries wait in the sockets. Those that have been read are still answered.
    pub fn pause(&mut self) {
        self.phase.send_replace(Phase::Paused);
        self.listeners
            .values_mut()
            .for_each(|listener| listener.tasks.clear());
    }

    /// Pauses for good. Each TCP connection comes out once it has had its replies.
    pub fn leave(&mut self) -> mpsc::UnboundedReceiver<OpenConnection> {
        self.pause();
        let (sender, connections) = mpsc::unbounded_channel();
        self.phase.send_replace(Phase::Leaving(sender));
        connections
    }

    /// Goes on with a connection of an earlier daemon.
    pub fn adopter(&self) -> impl Fn(OpenConnection) + use<> {
        let (runtime, connections) = (self.workers.tcp.runtime(), self.connections.clone());
        move |open| drop(runtime.spawn(connections.clone().adopt(open)))
    }
}

impl Listener {
    fn start(
        &mut self,
        address: SocketAddr,
        workers: &Workers,
        connections: &Connections,
    ) -> Result<()> {
        let udp = self
            .udp
            .iter()
            .zip(workers.udp.iter().cycle())
            .map(|(socket, worker)| {
                let dispatcher = connections.dispatcher.clone();
                worker.spawn(|| Ok(udp::Responder::new(socket.clone(), dispatcher)?.run()))
            });
        let tcp = workers.tcp.spawn(|| {
            Ok(connections
                .clone()
                .accept(TcpListener::from_std(self.tcp.try_clone()?)?))
        });
        let tasks: io::Result<_> = udp.chain([tcp]).collect();
        self.tasks = tasks.with_context(|| format!("cannot serve {address}"))?;
        Ok(())
    }
}

impl Workers {
    fn start() -> io::Result<Self> {
        let udp = (0..BUDGET.udp_threads).map(|index| Worker::start(format!("udp-{index}")));
        Ok(Self {
            udp: udp.collect::<io::Result<_>>()?,
            tcp: Worker::start("tcp".into())?,
        })
    }
}
