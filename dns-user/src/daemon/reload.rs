//! The task that reloads. All that can fail comes first, so a failed reload has changed nothing.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, ensure};
use sd_notify::NotifyState;
use tokio::{
    signal::unix::Signal,
    sync::{Semaphore, watch},
    task::spawn_blocking,
    time::timeout,
};

use super::{handover::Reloads, systemd};
use crate::{
    admin::control::Reloaded,
    call::{Caller, Calls},
    config::{self, Config, Flags, Forward, Loaded},
    publish::Reload,
    serve::{forward, transfer::Access},
};

const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A read from a dead file system keeps its thread.
static READERS: Semaphore = Semaphore::const_new(16);

pub struct Reloader {
    pub flags: Flags,
    pub is_file_empty: bool,
    pub times: watch::Sender<Reloads>,
    pub config: watch::Sender<Arc<Config>>,
    pub access: watch::Sender<Arc<Access>>,
    pub listen: watch::Receiver<Vec<SocketAddr>>,
    pub sources: Caller<Reload, ()>,
    pub network: Caller<Forward, ()>,
}

impl Reloader {
    pub async fn run(mut self, mut hangup: Signal, mut requests: Calls<bool, Reloaded>) {
        loop {
            let (force, reply) = tokio::select! {
                Some(()) = hangup.recv() => (false, None),
                Some((force, reply)) = requests.recv() => (force, Some(reply)),
                else => return,
            };
            if let Ok(now) = NotifyState::monotonic_usec_now() {
                systemd::tell(&[NotifyState::Reloading, now]);
            }
            self.note_time(force);
            let outcome = self.reload(force).await.context("nothing is changed");
            self.note_time(force);
            match &outcome {
                Ok(_) => log::info!("reloaded"),
                Err(error) => log::error!("reload failed: {error:#}"),
            }
            systemd::tell(&[NotifyState::Ready]);
            if let Some(reply) = reply {
                let _ = reply.send(outcome);
            }
        }
    }

    fn note_time(&self, force: bool) {
        self.times.send_modify(|times| {
            times.any = Some(SystemTime::now());
            times.forced = if force { times.any } else { times.forced };
        });
    }

    async fn reload(&mut self, force: bool) -> Result<Reloaded> {
        let (loaded, access) = self.read().await?;
        let Loaded {
            mut config,
            is_file_empty,
            ..
        } = loaded;
        let needs_restart = hold_fixed(&self.config.borrow(), &mut config);
        forward::check_loop(&config.forward, &self.listen.borrow())?;
        let config = Arc::new(config);
        let reload = Reload {
            config: config.clone(),
            is_emptied: is_file_empty && !self.is_file_empty,
            force,
        };
        self.sources.call(reload).await?;

        self.is_file_empty = is_file_empty;
        self.access.send_replace(Arc::new(access));
        self.config.send_replace(config.clone());
        self.network.call(config.forward.clone()).await?;
        for setting in &needs_restart {
            log::warn!("the change of `{setting}` needs a restart");
        }
        Ok(needs_restart)
    }

    /// Reads the settings and the keys, on a thread that can be left behind.
    async fn read(&self) -> Result<(Loaded, Access)> {
        let stuck = || anyhow!("the settings or a key cannot be read within {READ_TIMEOUT:?}");
        let (flags, reader) = (
            self.flags.clone(),
            READERS.try_acquire().map_err(|_| stuck())?,
        );
        let reading = spawn_blocking(move || {
            let _held_until_the_end = reader;
            let loaded = load(&flags)?;
            ensure!(
                loaded.disabled.is_none(),
                "dns_enabled is now false, which a reload does not apply; stop the daemon"
            );
            let access = Access::new(&loaded.config)?;
            Ok((loaded, access))
        });
        timeout(READ_TIMEOUT, reading)
            .await
            .map_err(|_| stuck())??
    }
}

pub fn load(flags: &Flags) -> Result<Loaded> {
    let loaded = config::load(flags)?;
    loaded
        .warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    Ok(loaded)
}

/// Puts back the settings that only a restart can change, and names those that differed.
fn hold_fixed(running: &Config, new: &mut Config) -> Reloaded {
    fn hold<T: Clone + PartialEq>(running: &T, new: &mut T) -> bool {
        std::mem::replace(new, running.clone()) != *running
    }
    let fixed = [
        ("domain", hold(&running.domain, &mut new.domain)),
        ("interfaces", hold(&running.interfaces, &mut new.interfaces)),
        ("listen", hold(&running.listen, &mut new.listen)),
        ("mode", hold(&running.mode, &mut new.mode)),
        ("loopback", hold(&running.loopback, &mut new.loopback)),
        ("metrics", hold(&running.metrics, &mut new.metrics)),
        ("edits", hold(&running.edits_etcd, &mut new.edits_etcd)),
        ("state_dir", hold(&running.state_dir, &mut new.state_dir)),
        ("pin_dir", hold(&running.pin_dir, &mut new.pin_dir)),
    ];
    let differing = fixed.into_iter().filter(|&(_, differs)| differs);
    differing.map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, path::PathBuf};

    use anyhow::bail;
    use tempfile::TempDir;

    use super::*;
    use crate::call;

    /// A reloader of a file that said `ttl = 1`, and the other ends of its channels.
    struct Fixture {
        reloader: Reloader,
        sources: Calls<Reload, ()>,
        network: Calls<Forward, ()>,
        path: PathBuf,
        _directory: TempDir,
    }

    impl Fixture {
        fn new() -> Self {
            let directory = TempDir::new().unwrap();
            let path = directory.path().join("fabricdns.toml");
            fs::write(&path, "ttl = 1").unwrap();
            let flags = Flags {
                config: Some(path.clone()),
                ..Flags::default()
            };
            let config = load(&flags).unwrap().config;
            let (to_sources, sources) = call::channel();
            let (to_network, network) = call::channel();
            let reloader = Reloader {
                flags,
                is_file_empty: false,
                times: watch::Sender::default(),
                access: watch::Sender::new(Arc::new(Access::new(&config).unwrap())),
                config: watch::Sender::new(Arc::new(config)),
                listen: watch::channel(vec!["10.1.0.1:53".parse().unwrap()]).1,
                sources: to_sources,
                network: to_network,
            };
            Self {
                reloader,
                sources,
                network,
                path,
                _directory: directory,
            }
        }

        /// Returns what the forwarder was given too.
        async fn reload(
            &mut self,
            toml: &str,
            sources: fn(Reload) -> Result<()>,
        ) -> (Result<Reloaded>, Option<Forward>) {
            fs::write(&self.path, toml).unwrap();
            let (mut reload, mut given) = (std::pin::pin!(self.reloader.reload(false)), None);
            loop {
                tokio::select! {
                    outcome = &mut reload => return (outcome, given),
                    Some((request, reply)) = self.sources.recv() => drop(reply.send(sources(request))),
                    Some((forward, reply)) = self.network.recv() => {
                        given = Some(forward);
                        let _ = reply.send(Ok(()));
                    }
                }
            }
        }
    }

    const CHANGED: &str = "ttl = 2\ndomain = 'other.test'\n[forward]\nupstreams = ['10.0.0.53']\n\
                           [transfer]\nallow = ['10.0.0.0/8']";

    #[tokio::test]
    async fn a_reload_applies_all_but_what_needs_a_restart() {
        let mut fixture = Fixture::new();
        let (outcome, forward) = fixture.reload(CHANGED, |_| Ok(())).await;
        assert_eq!(outcome.unwrap(), ["domain"]);
        assert_eq!(
            forward.unwrap().upstreams,
            ["10.0.0.53:53".parse().unwrap()]
        );
        let config = fixture.reloader.config.borrow();
        assert_eq!(
            (config.ttl, config.domain.to_string()),
            (2, "hpc.cluster".into())
        );
        assert!(fixture.reloader.access.borrow().offers_transfers());
    }

    #[tokio::test]
    async fn whichever_step_fails_no_setting_is_applied() {
        for (toml, cause) in [
            (CHANGED.to_owned(), "a source is bad"),
            (CHANGED.replace("10.0.0.53", "10.1.0.1"), "would loop"),
            (
                format!("{CHANGED}\n[[key]]\nname = 'k'\nsecret_file = '/missing'"),
                "/missing",
            ),
        ] {
            let mut fixture = Fixture::new();
            let (outcome, forward) = fixture.reload(&toml, |_| bail!("a source is bad")).await;
            let error = format!("{:#}", outcome.unwrap_err());
            assert!(error.contains(cause), "{error}");
            assert_eq!((forward, fixture.reloader.config.borrow().ttl), (None, 1));
            assert!(!fixture.reloader.access.borrow().offers_transfers());
        }
    }

    #[tokio::test]
    async fn a_file_counts_as_emptied_until_that_has_been_accepted() {
        let mut fixture = Fixture::new();
        let refuse_emptied = |reload: Reload| match reload.is_emptied {
            true => bail!("emptied"),
            false => Ok(()),
        };
        for toml in ["", "# only this\n\n"] {
            assert!(fixture.reload(toml, refuse_emptied).await.0.is_err());
        }
        fixture.reload("", |_| Ok(())).await.0.unwrap();
        fixture.reload("", refuse_emptied).await.0.unwrap();
    }
}
