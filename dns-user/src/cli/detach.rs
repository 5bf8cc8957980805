//! `fabricdns detach`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use dns_names::text::count;

use super::output;
use crate::{
    admin::control::{Client, Request, Silent},
    config,
    config::Flags,
    kernel::links,
};

/// Remove the kernel program from every interface at once
///
/// A running daemon goes on answering from userspace. Without one, this removes what a stopped
/// daemon has left pinned.
#[derive(clap::Args)]
pub struct Args {
    /// The settings that name the pin directory [default: /etc/fabricdns/fabricdns.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where the program is pinned [default: /sys/fs/bpf/fabricdns]
    #[arg(long, value_name = "DIR")]
    pin_dir: Option<PathBuf>,
}

impl Args {
    pub fn run(self, daemon: &Client) -> Result<()> {
        let is_named = self.pin_dir.is_some() || self.config.is_some();
        let status = daemon
            .status_if_running()
            .map_err(|error| match error.is::<Silent>() {
                true => anyhow!(
                    "{error}; kill the daemon with `kill -KILL`, and run `fabricdns detach` again"
                ),
                false => error,
            })?;
        if status.is_some() && !is_named {
            return output::relay(daemon, &Request::Detach);
        }
        let pin_dir = self.pin_dir()?;
        if status.is_some_and(|status| Path::new(&status.pin_dir) == pin_dir) {
            return output::relay(daemon, &Request::Detach);
        }
        output::print(&match links::detach_pinned(&pin_dir)? {
            0 => format!("nothing is pinned in {}\n", pin_dir.display()),
            programs => format!("detached {}\n", count(programs, "program")),
        })
    }

    fn pin_dir(self) -> Result<PathBuf> {
        if let Some(pin_dir) = self.pin_dir {
            return Ok(pin_dir);
        }
        let loaded = config::load(&Flags {
            config: self.config,
            ..Flags::default()
        });
        Ok(loaded
            .context("cannot tell the pin directory; give --pin-dir")?
            .config
            .pin_dir)
    }
}
