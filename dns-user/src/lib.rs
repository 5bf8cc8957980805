//! The inside of the `fabricdns` program. It is a library only so that tests, fuzzers and the
//! packaging can reach it, and has no stable interface.
#![doc(hidden)]

mod accept;
pub mod admin;
mod call;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod kernel;
mod limiter;
mod publish;
pub mod remote;
pub mod serve;
pub mod sources;
mod status;
pub mod storage;
