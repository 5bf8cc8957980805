//! One source in a running daemon: its last good copy, and what it has offered since.

use std::{sync::Arc, time::SystemTime};

use anyhow::Result;
use dns_names::inventory::{Layer, LayerKind, Reading};
use dns_wire::Name;

use super::{Health, Surroundings, feed::Follower, hold_back};
use crate::{
    config::Source,
    storage::{
        Directory,
        copy::{Shelf, Validity},
    },
};

pub struct Tracked {
    pub settings: Source,
    pub name: String,
    follower: Follower,
    shelf: Shelf,
    good: Option<Arc<Reading>>,
    /// A newer reading than `good`. It is proposed for serving unless there is a refusal.
    offered: Option<Arc<Reading>>,
    refusal: Option<String>,
    error: Option<String>,
    has_answered: bool,
    has_ever_answered: bool,
    validity: Option<Validity>,
    is_validity_stored: bool,
}

impl Tracked {
    /// Loads the stored copy, which blocks, and starts to follow the source.
    pub fn start(
        settings: &Source,
        surroundings: &Surroundings,
        directory: &Arc<Directory>,
    ) -> Result<Self> {
        let identity = identity(settings, &surroundings.config.load().domain);
        let shelf = Shelf::new(directory.clone(), &identity);
        let (good, validity) = shelf.load()?;
        // A copy without a time cannot be shown to be fresh.
        let long_ago = good.as_ref().map(|_| Validity {
            confirmed: SystemTime::UNIX_EPOCH,
            until: SystemTime::UNIX_EPOCH,
        });
        let is_replica = matches!(settings, Source::Transfer(_));
        Ok(Self {
            settings: settings.clone(),
            name: super::name(settings),
            follower: Follower::start(settings, surroundings, good.clone()),
            shelf,
            good,
            offered: None,
            refusal: None,
            error: None,
            has_answered: false,
            has_ever_answered: false,
            validity: validity.or(long_ago).filter(|_| is_replica),
            is_validity_stored: true,
        })
    }

    /// Asks for a fresh look. Sources that watch a service are always up to date.
    pub fn poke(&mut self, is_forced: bool) {
        if !matches!(self.settings, Source::Etcd(_) | Source::Kubernetes(_)) {
            self.follower.poke(is_forced);
            self.has_answered = false;
        }
    }

    /// Takes in what the source has reported, and judges a new reading. This blocks.
    pub fn collect(&mut self, is_forced: bool) {
        let mail = self.follower.collect();
        (self.error, self.has_answered) = (mail.error, mail.has_answered);
        self.has_ever_answered |= mail.has_answered;
        if let Some(reading) = mail.reading {
            // Pods and keys do come and go all at once, and a primary's zone is its own matter.
            let is_guarded = matches!(self.settings, Source::File(_) | Source::Smd(_));
            self.offered = Some(reading).filter(|new| self.good.as_ref() != Some(new));
            self.refusal = match (&self.good, &self.offered) {
                (Some(old), Some(new)) if is_guarded => hold_back::objection(old, new),
                _ => None,
            };
        }
        if is_forced && self.has_answered && self.error.is_none() {
            self.refusal = None;
        }
        if mail.validity.is_some() && mail.validity != self.validity && self.refusal.is_none() {
            self.validity = mail.validity;
            self.is_validity_stored = false;
        }
    }

    /// Whether the source had reported since its start or the last poke, when last collected.
    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    fn proposed(&self) -> Option<&Arc<Reading>> {
        self.offered.as_ref().filter(|_| self.refusal.is_none())
    }

    /// A reading that is about to become the last good copy, and where it belongs.
    pub fn next_copy(&self) -> Option<(Shelf, Arc<Reading>)> {
        Some((self.shelf.clone(), self.proposed()?.clone()))
    }

    /// What should be served now.
    pub fn layer(&self) -> Option<Layer> {
        Some(Layer {
            name: self.name.clone(),
            reading: self.proposed().or(self.good.as_ref())?.clone(),
            kind: match self.settings {
                Source::Transfer(_) if self.is_expired() => LayerKind::Expired,
                Source::Transfer(_) => LayerKind::Replica,
                _ => LayerKind::Local,
            },
        })
    }

    /// When a replica that is still served expires.
    pub fn expiry(&self) -> Option<SystemTime> {
        Some(self.validity?.until).filter(|_| !self.is_expired())
    }

    fn is_expired(&self) -> bool {
        self.validity.is_some_and(|v| v.until <= SystemTime::now())
    }

    /// The last [`Self::layer`] is served.
    pub fn accept(&mut self) {
        if self.proposed().is_some() {
            self.good = self.offered.take();
        }
    }

    /// Falls back to the last good copy, and returns whether a newer reading had been proposed.
    pub fn refuse(&mut self, reason: &str) -> bool {
        let was_proposed = self.proposed().is_some();
        if was_proposed {
            self.refusal = Some(reason.to_owned());
        }
        was_proposed
    }

    /// Writes what is not yet on disk. This blocks.
    pub fn store(&mut self) -> Result<()> {
        if let Some(good) = &self.good {
            self.shelf.store(good)?;
        }
        if let (false, Some(validity)) = (self.is_validity_stored, self.validity) {
            self.shelf.store_validity(validity)?;
            self.is_validity_stored = true;
        }
        Ok(())
    }

    /// Deletes the stored copy of a source that has left the settings, unless another shares it.
    pub fn retire(self, remaining: &[Self]) -> Result<()> {
        match remaining.iter().any(|other| other.shelf == self.shelf) {
            true => Ok(()),
            false => self.shelf.clear(),
        }
    }

    pub fn health(&self) -> Health {
        let mut error = self.error.clone().or_else(|| self.refusal.clone());
        if !self.has_ever_answered {
            error.get_or_insert_with(|| "it has not answered yet".into());
        }
        if self.is_expired() {
            let cause = error.map(|error| format!(": {error}")).unwrap_or_default();
            error = Some(format!("the copy has expired and gets SERVFAIL{cause}"));
        }
        let confirmed = self.validity.map(|validity| validity.confirmed);
        Health {
            name: self.name.clone(),
            error,
            confirmed: confirmed.filter(|&time| time > SystemTime::UNIX_EPOCH),
        }
    }
}

/// What decides which names a source gives, as opposed to how it is reached. It names the stored
/// copy, so changing this text loses copies.
fn identity(source: &Source, domain: &Name) -> String {
    let shown = |path: &std::path::Path| {
        let absolute = std::path::absolute(path);
        absolute.as_deref().unwrap_or(path).display().to_string()
    };
    let what = match source {
        Source::File(file) => format!("file {}", shown(&file.path)),
        Source::Smd(smd) => format!("smd {} {}", smd.url, smd.pattern),
        Source::Transfer(transfer) => {
            let zone = transfer.zone.as_ref().map(Name::to_string);
            let primary = transfer.primaries.first().map(ToString::to_string);
            format!("transfer {}", zone.or(primary).unwrap_or_default())
        }
        Source::Etcd(etcd) => format!("etcd {} {}", etcd.endpoints.join(","), etcd.prefix),
        Source::Kubernetes(pods) => format!(
            "kubernetes {} {} {}",
            pods.kubeconfig.as_deref().map(shown).unwrap_or_default(),
            pods.namespace.as_deref().unwrap_or_default(),
            pods.selector.as_deref().unwrap_or_default()
        ),
    };
    format!("{domain} {what}")
}
