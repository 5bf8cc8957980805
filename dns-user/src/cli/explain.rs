//! `fabricdns explain`

use anyhow::Result;

use super::output;
use crate::admin::control::{Client, Request};

/// Show the reply for a name or an address, and where it comes from
///
/// Gives the file and line or the edit behind each record, what it overrides, and whether the
/// kernel or userspace answers. No upstream is asked.
#[derive(clap::Args)]
pub struct Args {
    /// A name without a dot belongs to the domain
    #[arg(value_name = "NAME|ADDRESS")]
    subject: String,
}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        output::relay(
            daemon,
            &Request::Explain {
                subject: self.subject,
            },
        )
    }
}
