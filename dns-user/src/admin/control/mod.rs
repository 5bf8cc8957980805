//! The Unix socket through which the commands talk to a running daemon.

mod client;
mod connection;
mod handler;
mod protocol;
mod server;
mod socket;

pub use self::{
    client::{Client, NoDaemon, Silent},
    handler::{Controls, Reloaded},
    protocol::{Reply, Request},
    server::Listener,
    socket::SocketFile,
};
