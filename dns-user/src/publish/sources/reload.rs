//! A reload: a fresh look at every source, and perhaps another list of them.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use dns_names::inventory::Rules;
use tokio::{
    task::block_in_place,
    time::{Instant, timeout_at},
};

use super::{Intake, problem};
use crate::{
    config::{Config, Source},
    daemon::worker::Worker,
    sources::{Tracked, objection_to_list},
};

/// How long a reload waits for its sources.
const PATIENCE: Duration = Duration::from_secs(60);

impl Intake {
    /// The new list of sources replaces the old only if each newcomer is good and most hosts
    /// remain, so that a mistyped path or a cut-off file of settings takes no names away.
    pub(super) async fn reload(
        &mut self,
        worker: &Worker,
        config: &Config,
        force: bool,
    ) -> Result<()> {
        let mut newcomers = Vec::new();
        for settings in &config.sources {
            if (self.sources.iter().chain(&newcomers)).all(|known| known.settings != *settings) {
                let track = || Tracked::start(settings, &self.surroundings, &self.directory);
                newcomers.push(block_in_place(track)?);
            }
        }
        self.sources.iter_mut().for_each(|s| s.poke(force));
        let is_awaited = |s: &Tracked| !s.has_answered() && config.sources.contains(&s.settings);
        let deadline = Instant::now() + PATIENCE;
        // The other sources' changes are served while a slow one is awaited.
        while self.sources.iter().chain(&newcomers).any(is_awaited) && Instant::now() < deadline {
            let wake = deadline.min(Instant::now() + self.pause());
            let _ = timeout_at(wake, self.surroundings.mail_arrived()).await;
            block_in_place(|| newcomers.iter_mut().for_each(|s| s.collect(force)));
            self.absorb(worker, force).await;
        }

        let is_bad = |s: &&Tracked| !s.has_answered() || s.health().error.is_some();
        let mut problems: Vec<_> = newcomers.iter().filter(is_bad).map(problem).collect();
        if !problems.is_empty() {
            problems.push("the list of sources stays as it was".into());
        } else if let Err(error) = self.switch(worker, config, newcomers, force).await {
            problems.push(format!("{error:#}; the list of sources stays as it was"));
        }
        self.rules = Rules::from(config);
        self.absorb(worker, force).await;
        problems.extend(self.sources.iter().filter(is_bad).map(problem));
        if !problems.is_empty() {
            bail!("{}; the last good copies stay", problems.join("; "));
        }
        Ok(())
    }

    async fn switch(
        &mut self,
        worker: &Worker,
        config: &Config,
        mut newcomers: Vec<Tracked>,
        force: bool,
    ) -> Result<()> {
        let old_list: Vec<_> = self.sources.iter().map(|s| s.settings.clone()).collect();
        let old_rules = std::mem::replace(&mut self.rules, Rules::from(config));
        self.arrange(&config.sources, &mut newcomers);
        let mut leavers = newcomers;
        let judge = || objection_to_list(&self.published.1, &self.proposal().layers);
        let is_guarded = !force && !leavers.is_empty();
        let outcome = match is_guarded.then(|| block_in_place(judge)).flatten() {
            Some(objection) => Err(anyhow!(objection)),
            None => self.publish(worker).await,
        };
        if let Err(error) = outcome {
            self.rules = old_rules;
            self.arrange(&old_list, &mut leavers);
            return Err(error);
        }
        for leaver in leavers {
            if let Err(error) = leaver.retire(&self.sources) {
                log::warn!("{error:#}");
            }
        }
        Ok(())
    }

    /// Makes `list` the sources, taking from `spare` and leaving the rest there.
    fn arrange(&mut self, list: &[Source], spare: &mut Vec<Tracked>) {
        spare.append(&mut self.sources);
        for settings in list {
            if let Some(at) = spare.iter().position(|s| s.settings == *settings) {
                self.sources.push(spare.swap_remove(at));
            }
        }
    }
}
