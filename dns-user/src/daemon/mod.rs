//! `fabricdns serve`: the tasks of a running daemon, and how they start and stop.
//!
//! ```text
//! sources ─► intake ─┐
//! Handle::edit ──────┼─► publisher ─► kernel tables, then the responder's snapshot
//! links, reload ─────┘
//! ```

mod handle;
mod heartbeat;
mod intake;
mod publisher;
mod reload;
mod report;
mod running;
mod shared_edits;
mod start;
mod store;
mod worker;

use std::path::PathBuf;

use anyhow::{Context, Result};
use sd_notify::NotifyState;

use self::running::Signals;
pub use self::{
    handle::{Applied, Handle},
    reload::Reloaded,
    report::Report,
};
use crate::config::Config;

/// Serves until a signal says to stop. `reread` gives the settings anew for each reload.
pub fn serve(config: Config, reread: impl Fn() -> Result<Config>, socket: PathBuf) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(async {
        let mut signals = Signals::new().context("cannot handle signals")?;
        let running = tokio::select! {
            running = start::start(config, &socket) => running?,
            _ = signals.stop.next() => return Ok(()),
        };
        tell_systemd(&[NotifyState::Ready]);
        running.run(signals, reread).await
    });
    // A thread may be stuck on a file system that does not answer.
    runtime.shutdown_background();
    result
}

fn tell_systemd(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        log::warn!("cannot notify the service manager: {error}");
    }
}
