//! The Unix socket through which the commands talk to a running daemon.

mod server;
pub mod status;

pub use self::{server::Listener, status::Status};
