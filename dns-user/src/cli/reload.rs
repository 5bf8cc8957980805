//! `fabricdns reload`

use anyhow::Result;

use super::output;
use crate::admin::control::{Client, Request};

/// Read the settings and all sources again
///
/// Returns once the result is served, and names any setting that needs a restart. A source that
/// cannot be read keeps its last good copy, and the command fails.
#[derive(clap::Args)]
pub struct Args {
    /// Also accept a reading that removes more than half of a source's hosts, and apply new settings although a known source is failing
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        output::relay(daemon, &Request::Reload { force: self.force })
    }
}
