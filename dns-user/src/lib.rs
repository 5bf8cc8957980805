//! The inside of the `fabricdns` program. It is a library only so that tests, fuzzers and the
//! packaging can reach it, and has no stable interface.
//!
//! The modules are layers. Each may use only those above it, which `cargo xtask lint` checks.
#![doc(hidden)]

// Requests from one task to another.
mod call;

// Taking connections from a listening socket.
mod accept;

// The limits that clients share.
mod limiter;

// Stopping tasks between two pieces of work.
mod gate;

// Sockets that an earlier daemon has left.
mod inherited;

// The settings, as plain data.
mod config;

// What the daemon says about itself.
mod status;

// Clients of network services.
mod remote;

// The state directory, and the edits in etcd.
mod storage;

// BPF maps and programs, and the links that they are on.
mod kernel;

// Files and services that give names.
mod sources;

// The one owner of the inventory.
mod publish;

// DNS sockets, the forwarder, transfers and updates.
mod serve;

// The control socket, metrics and diagnosis.
mod admin;

// Wiring, signals and supervision.
mod daemon;

// One file for each subcommand.
pub mod cli;

// What the tests and fuzzers reach.
pub mod testing;
