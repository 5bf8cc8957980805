//! The sockets on which userspace answers, and the threads that serve them.

mod bind;
mod datagrams;
mod descriptors;
mod dispatch;
pub mod forward;
mod query_log;
mod tcp;
pub mod transfer;
mod udp;
mod worker;

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

pub use self::query_log::{QueryEvent, QueryLog};
use self::{
    descriptors::BUDGET,
    dispatch::Dispatcher,
    forward::Forwarder,
    worker::{Task, Worker},
};
use crate::{
    limiter::{Limiter, Share},
    publish::Served,
};

/// Dropping it closes every socket.
pub struct Server {
    listeners: HashMap<SocketAddr, Vec<Task>>,
    workers: Option<Workers>,
    dispatcher: Arc<Dispatcher>,
    connections: Limiter,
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
    ) -> Self {
        let share = Share::AtMost(BUDGET.tcp_connections.div_ceil(2));
        Self {
            listeners: HashMap::new(),
            workers: None,
            dispatcher: Arc::new(Dispatcher::new(served, log, forwarder, transfers)),
            connections: Limiter::new(BUDGET.tcp_connections, share),
        }
    }

    /// Listens on these addresses, over UDP and TCP, and on no others. It returns those that could
    /// not be bound, which the next call tries again.
    ///
    /// Wildcards must have been replaced by the addresses that they stand for: a socket for each
    /// is what makes every reply come from the address that was asked.
    pub fn listen(&mut self, addresses: &[SocketAddr]) -> Vec<(SocketAddr, anyhow::Error)> {
        self.listeners
            .retain(|address, _| addresses.contains(address));
        let mut failures = Vec::new();
        for &address in addresses {
            if !self.listeners.contains_key(&address) {
                failures.extend(self.open(address).err().map(|error| (address, error)));
            }
        }
        failures
    }

    fn open(&mut self, address: SocketAddr) -> Result<()> {
        let workers = match &mut self.workers {
            Some(workers) => workers,
            none => none.insert(Workers::start().context("cannot start the threads that answer")?),
        };
        let sockets = bind::udp(address, workers.udp.len())?;
        let listener = bind::tcp(address)?;
        let dispatcher = || Arc::clone(&self.dispatcher);
        let udp = workers.udp.iter().zip(sockets).map(|(worker, socket)| {
            worker.spawn(|| Ok(udp::Responder::new(socket, dispatcher())?.run()))
        });
        let tcp = workers.tcp.spawn(|| {
            let listener = TcpListener::from_std(listener)?;
            Ok(tcp::accept(
                listener,
                self.connections.clone(),
                dispatcher(),
            ))
        });
        let tasks: io::Result<_> = udp.chain([tcp]).collect();
        let tasks = tasks.with_context(|| format!("cannot serve {address}"))?;
        self.listeners.insert(address, tasks);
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
