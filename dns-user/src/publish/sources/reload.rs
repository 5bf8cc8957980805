//! A reload: new settings and a fresh look at every source, served together or not at all.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::{task::block_in_place, time::Instant};

use super::{ROUND, Sources, Suspect, Tracked, hold_back, layers, serve};
use crate::{
    config::Config,
    publish::Queue,
    sources::{Definition, Reread},
};

/// How long a reload waits for its sources.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Reload {
    pub config: Arc<Config>,
    /// The file of settings has become empty.
    pub is_emptied: bool,
    /// Accepts what looks like an accident.
    pub force: bool,
}

impl Sources {
    /// After an error all is as before, but for changes of sources that are followed in any case.
    pub(in crate::publish) async fn reload(&mut self, queue: &Queue, reload: Reload) -> Result<()> {
        let (reread, suspect) = match reload.force {
            true => (Reread::Forced, Suspect::Accept),
            false => (Reread::Usual, Suspect::HoldBack),
        };
        let wanted = Definition::all(&reload.config);
        let is_new = |d: &&Definition| self.tracked.iter().all(|s| s.definition != **d);
        let mut newcomers = self.track(wanted.iter().filter(is_new).cloned().collect())?;
        self.tracked.iter_mut().for_each(|s| s.request(reread));
        self.await_answers(queue, &wanted, &mut newcomers).await;

        self.tracked.iter_mut().for_each(Tracked::retry);
        let find =
            |d: &Definition| (self.tracked.iter().chain(&newcomers)).find(|s| s.definition == *d);
        let listed: Vec<_> = wanted.iter().filter_map(find).collect();
        // An outage must not make it impossible to change keys or `allow`.
        let overrides_outages = reload.force && reload.config != self.config;
        let is_excused = |s: &Tracked| {
            overrides_outages
                && self
                    .tracked
                    .iter()
                    .any(|old| old.definition == s.definition)
        };
        let judged = listed.iter().filter(|s| !is_excused(s));
        let mut problems: Vec<_> = judged.filter_map(|s| s.problem(suspect)).collect();
        if problems.is_empty() && !reload.force {
            problems.extend(block_in_place(|| self.objection_to_list(&listed)));
        }
        if reload.is_emptied && !reload.force {
            problems.push(hold_back::held_back(
                "the file of settings is now empty or missing",
            ));
        }
        ensure!(problems.is_empty(), problems.join("; "));
        // Even if it fails, the newcomers may have been stored.
        self.has_former_copies = true;
        self.freed.note();
        let expiry = serve(queue, &reload.config, &listed, suspect).await?;

        self.tracked.append(&mut newcomers);
        let position = |source: &Tracked| wanted.iter().position(|d| *d == source.definition);
        self.tracked.retain(|source| position(source).is_some());
        self.tracked.sort_by_key(position);
        self.config = reload.config;
        block_in_place(|| {
            self.accept(suspect, expiry);
            self.store_and_report();
        });
        Ok(())
    }

    /// The other sources' changes are served while a slow one is awaited.
    async fn await_answers(
        &mut self,
        queue: &Queue,
        wanted: &[Definition],
        newcomers: &mut [Tracked],
    ) {
        let is_awaited = |s: &Tracked| !s.has_answered() && wanted.contains(&s.definition);
        let deadline = Instant::now() + READ_TIMEOUT;
        while self.tracked.iter().chain(&*newcomers).any(is_awaited) && Instant::now() < deadline {
            self.wait(ROUND).await;
            block_in_place(|| newcomers.iter_mut().for_each(|s| _ = s.collect()));
            self.follow(queue).await;
        }
    }

    /// A mistyped path or a cut-off file of settings must take no names away.
    fn objection_to_list(&self, listed: &[&Tracked]) -> Option<String> {
        let stays = |old: &Tracked| listed.iter().any(|new| new.definition == old.definition);
        if self.tracked.iter().all(stays) {
            return None;
        }
        hold_back::objection_to_list(
            &layers(&self.tracked, Suspect::HoldBack),
            &layers(listed.iter().copied(), Suspect::HoldBack),
        )
    }
}
