//! `fabricdns serve`

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::{
    config::{self, Config, Flags, Loaded, paths},
    daemon,
};

const EXAMPLES: &str = "\
Examples:
  sudo fabricdns serve --interface ens1f0 --inventory /etc/hosts --upstream 10.0.0.53
  fabricdns serve --mode userspace --listen 127.0.0.1:5353 --inventory hosts

SIGHUP reloads. After SIGTERM the kernel answers on for `linger`; Ctrl-C detaches at once.";

/// Answer queries, until stopped
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    settings: Flags,
}

impl Args {
    pub fn run(self, socket: Option<PathBuf>) -> Result<()> {
        let Loaded {
            config, disabled, ..
        } = load(&self.settings)?;
        if let Some(reason) = disabled {
            log::warn!("{reason}");
            return Ok(());
        }
        let socket = socket.unwrap_or_else(paths::socket);
        let is_state_temporary = paths::is_in_scratch_dir(&config.state_dir);
        if is_state_temporary || paths::is_in_scratch_dir(&socket) {
            paths::claim_scratch_dir()?;
        }
        if is_state_temporary {
            log::warn!(
                "this user has no home directory, so edits are kept in {}, which a reboot may \
                 empty; give --state-dir",
                config.state_dir.display()
            );
        }
        daemon::serve(config, move || reread(&self.settings), socket)
    }
}

fn load(settings: &Flags) -> Result<Loaded> {
    let loaded = config::load(settings)?;
    loaded
        .warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    Ok(loaded)
}

fn reread(settings: &Flags) -> Result<Config> {
    let loaded = load(settings)?;
    if loaded.disabled.is_some() {
        bail!("dns_enabled is now false, which a reload does not apply; stop the daemon");
    }
    Ok(loaded.config)
}
