//! The main loop: signals, reloads and changes of links, until it is time to stop.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
};

use super::{
    Handle, Reloaded,
    handle::{Command, Reply, ask},
    heartbeat::Heartbeat,
    intake,
    publisher::Audience,
    reload, tell_systemd,
};
use crate::{
    config::Config,
    kernel::links::Links,
    serve::{Server, forward, transfer},
};

/// How long a change in progress may hold up the exit.
const LAST_CHANGE: Duration = Duration::from_secs(5);

pub(super) struct Signals {
    pub stop: StopSignals,
    hangup: Signal,
}

pub(super) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Detach,
    Linger,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        // Past a limit on file size a write should fail, as on a full disk, and not end the daemon.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            stop: StopSignals {
                interrupt: signal(SignalKind::interrupt())?,
                terminate: signal(SignalKind::terminate())?,
            },
            hangup: signal(SignalKind::hangup())?,
        })
    }
}

impl StopSignals {
    pub(super) async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::Detach,
            _ = self.terminate.recv() => Stop::Linger,
        }
    }
}

pub(super) struct Running {
    pub handle: Handle,
    pub links: Links,
    pub server: Server,
    pub transfer: Arc<transfer::Service>,
    pub heartbeat: Heartbeat,
    pub tasks: JoinSet<()>,
    pub commands: mpsc::Receiver<Command>,
    pub reloads: mpsc::Sender<intake::Reload>,
}

impl Running {
    pub(super) async fn run(
        mut self,
        mut signals: Signals,
        reread: impl Fn() -> Result<Config>,
    ) -> Result<()> {
        // A daemon that has lost a part would go on serving old names. It exits to be restarted.
        let stop = loop {
            tokio::select! {
                stop = signals.stop.next() => break Ok(stop),
                () = self.handle.worker.ended() => break Err(anyhow!("the publisher has failed")),
                Some(Err(error)) = self.tasks.join_next() => break Err(error.into()),
                _ = signals.hangup.recv() => self.reload(&reread, false, None),
                () = self.links.changed() => self.follow_links(),
                Some(command) = self.commands.recv() => match command {
                    Command::Reload { force, reply } => self.reload(&reread, force, Some(reply)),
                    Command::Detach(reply) => drop(reply.send(self.detach())),
                },
            }
        };
        tell_systemd(&[NotifyState::Stopping]);
        self.tasks.shutdown().await;
        if matches!(stop, Ok(Stop::Detach)) {
            log::info!("stopping");
            return self.links.detach();
        }
        let _ = tokio::time::timeout(LAST_CHANGE, self.handle.worker.run(|_| ())).await;
        self.heartbeat.start_lingering();
        if self.links.outlasts_daemon() {
            let linger = humantime::format_duration(self.config().linger);
            log::info!("stopping; pinned programs answer on for {linger}");
        } else {
            log::info!("stopping");
        }
        stop.map(drop)
    }

    fn config(&self) -> Arc<Config> {
        self.handle.surroundings.config.load_full()
    }

    fn follow_links(&mut self) {
        let (config, listen) = (self.config(), self.links.listen_addresses());
        if let Err(error) = self.server.listen(&listen) {
            log::error!("{error:#}");
        }
        self.handle.forwarder.reconfigure(&config.forward, &listen);
        self.handle.bulletin.post_links(&self.links);
        let audience = Audience::new(&config, &self.links);
        self.handle.worker.send(|p| p.set_audience(audience));
    }

    fn detach(&mut self) -> Result<()> {
        let detached = self.links.detach();
        self.follow_links();
        detached?;
        log::info!("detached; userspace answers everything until a restart");
        self.handle.worker.send(|p| p.set_tables(None));
        Ok(())
    }

    /// Takes on the settings at once, and leaves the wait for the sources to a task.
    fn reload(
        &mut self,
        reread: &impl Fn() -> Result<Config>,
        force: bool,
        reply: Option<Reply<Reloaded>>,
    ) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            tell_systemd(&[NotifyState::Reloading, now]);
        }
        let configured = (reread().and_then(|config| self.reconfigure(config)))
            .context("the settings stay as they were");
        let (handle, reloads) = (self.handle.clone(), self.reloads.clone());
        self.tasks.spawn(async move {
            let outcome = match configured {
                Ok(needs_restart) => reload_sources(&handle, &reloads, force, needs_restart).await,
                Err(error) => Err(error),
            };
            match &outcome {
                Ok(_) => log::info!("reloaded"),
                Err(error) => log::error!("reload failed: {error:#}"),
            }
            tell_systemd(&[NotifyState::Ready]);
            if let Some(reply) = reply {
                let _ = reply.send(outcome);
            }
        });
    }

    fn reconfigure(&mut self, mut config: Config) -> Result<Vec<&'static str>> {
        let needs_restart = reload::hold_fixed(&self.config(), &mut config);
        forward::check_loop(&config.forward, &self.links.listen_addresses())?;
        self.transfer.reconfigure(&config)?;
        self.handle.surroundings.config.store(Arc::new(config));
        self.follow_links();
        self.heartbeat.renew();
        for setting in &needs_restart {
            log::warn!("the change of `{setting}` needs a restart");
        }
        Ok(needs_restart)
    }
}

async fn reload_sources(
    handle: &Handle,
    reloads: &mpsc::Sender<intake::Reload>,
    force: bool,
    needs_restart: Vec<&'static str>,
) -> Result<Reloaded> {
    let outcome = ask(reloads, |reply| intake::Reload { force, reply }).await;
    // Behind the change of `allow` and the upstreams in the publisher's queue.
    let (serial, hosts) = (handle.worker)
        .run(|p| (p.snapshot().serial(), p.snapshot().table().hosts()))
        .await?;
    match outcome {
        Err(error) if !needs_restart.is_empty() => Err(anyhow!(
            "{error:#}; also, the change of {} needs a restart",
            needs_restart.join(", ")
        )),
        outcome => outcome.map(|()| Reloaded {
            serial,
            hosts,
            needs_restart,
        }),
    }
}
