//! `fabricdns doctor`

use anyhow::{Result, ensure};

use super::{block_on, output};
use crate::{
    admin::{control::Client, doctor},
    config,
    config::Flags,
};

/// Say what is wrong with this machine as a name server, and how to fix it
///
/// Works with or without a running daemon. Fails if it finds a fault.
#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    settings: Flags,
}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        let loaded = config::load(&self.settings)?;
        for warning in loaded.warnings.iter().chain(&loaded.disabled) {
            log::warn!("{warning}");
        }
        let report = block_on(doctor::run(&loaded.config, daemon))?;
        match self.json {
            true => output::print_json(&report)?,
            false => output::print(&report.to_string())?,
        }
        ensure!(report.is_healthy(), "not all is well; see the findings");
        Ok(())
    }
}
