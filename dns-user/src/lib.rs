//! The inside of the `fabricdns` program. It is a library only so that tests, fuzzers and the
//! packaging can reach it, and has no stable interface.
//!
//! An inventory goes through [`sources`] and [`formats`] into the [`inventory`], which is frozen
//! as a [`snapshot`] and compiled into the [`kernel`]. A query that the kernel passes goes through
//! [`server`] to the [`responder`], and from there to [`forward`] or [`transfer`].
#![doc(hidden)]

pub mod cli;
pub mod config;
pub mod control;
pub mod daemon;
pub mod dns;
pub mod doctor;
pub mod edits;
#[cfg(feature = "etcd")]
pub mod etcd;
pub mod export;
pub mod formats;
pub mod forward;
pub mod inventory;
pub mod kernel;
pub mod limits;
pub mod links;
pub mod observe;
pub mod responder;
pub mod server;
pub mod snapshot;
pub mod sources;
pub mod state;
pub mod transfer;
