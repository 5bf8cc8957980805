//! A lab of private network namespaces, for black-box tests and for xtask.
//!
//! A [`Lab`] has a head node and compute nodes, each a [`Machine`] with no route out. Nothing has a
//! name on the host, so labs run side by side and vanish with their process, however it ends.
//! What cannot be done panics with the reason, which is how a test should fail.

mod certificates;
mod client;
mod daemon;
pub mod dist;
mod etcd;
mod hub;
mod kubernetes;
mod lab;
mod links;
mod machine;
mod model;
mod process;
pub mod released;
mod replication;
mod scratch;
mod tools;
mod tun;
mod upstream;
mod wait;

pub use certificates::Certificates;
pub use client::{Client, Reply, question, reverse_name};
pub use daemon::{Daemon, DaemonBuilder};
pub use etcd::Etcd;
pub use hickory_proto::{
    op::{Message, ResponseCode},
    rr::RecordType,
};
pub use hub::Hub;
pub use kubernetes::ApiServer;
pub use lab::{Lab, connect};
pub use links::{SERVICE_CAPABILITIES, add_network};
pub use machine::Machine;
pub use model::check_against_model;
pub use nix::sys::signal::Signal;
pub use process::{Finished, Process, Run};
pub use replication::{TestKey, addition};
pub use scratch::Scratch;
pub use tools::{fabricdns, find_tool, tool, tools_dir, workspace_dir};
pub use upstream::{Asked, Upstream};
pub use wait::{WAIT_TIMEOUT, eventually, eventually_within};
