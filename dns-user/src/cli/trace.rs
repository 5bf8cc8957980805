//! `fabricdns trace`

use anyhow::Result;

use super::output;
use crate::admin::control::{Client, Reply, Request};

/// Stream queries and their outcomes, which tcpdump cannot see for kernel replies
///
/// Each line has the time, the client, the transport, the type and the name, and then `kernel` or
/// `userspace` with the outcome, or `passed` with the kernel's reason for not answering.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        let mut replies = daemon.send(&Request::Trace)?;
        while let Some(reply) = replies.receive()? {
            match reply {
                Reply::Output(lines) if !output::stream(&lines)? => break,
                Reply::Note(note) => log::info!("{note}"),
                _ => {}
            }
        }
        Ok(())
    }
}
