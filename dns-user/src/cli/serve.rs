//! `fabricdns serve`

use std::path::PathBuf;

use anyhow::Result;

use crate::{config::Flags, daemon};

const EXAMPLES: &str = "\
Examples:
  sudo fabricdns serve --interface ens1f0 --inventory /etc/hosts --upstream 10.0.0.53
  fabricdns serve --mode userspace --listen 127.0.0.1:5353 --inventory hosts

SIGHUP reloads. After SIGTERM the kernel answers on for `linger`; Ctrl-C detaches at once.";

/// Answer queries, until stopped
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Take the place of the daemon that is running, if any, without losing a query or an edit
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    settings: Flags,
}

impl Args {
    pub fn run(self, socket: Option<PathBuf>) -> Result<()> {
        daemon::serve(daemon::Options {
            flags: self.settings,
            socket,
            replace: self.replace,
        })
    }
}
