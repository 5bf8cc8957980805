//! The Unix socket through which the commands talk to a running daemon.

mod client;
mod connection;
mod handler;
mod pool;
mod protocol;
mod server;
mod socket;
pub mod status;

pub use self::{
    client::{Client, NoDaemon, Silent},
    protocol::{Reply, Request},
    server::Listener,
    status::Status,
};
