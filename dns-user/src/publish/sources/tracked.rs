//! One source in a running daemon: its last good copy, and what it has offered since.

use std::{sync::Arc, time::SystemTime};

use anyhow::{Context, Result};
use dns_names::inventory::{Layer, LayerKind, Reading};
use dns_wire::Name;
use tokio::sync::Notify;

use super::hold_back;
use crate::{
    config::Source,
    sources::{Definition, Follower, Notifications, Reread},
    status,
    storage::{
        Directory,
        copy::{SourceCopy, Validity},
    },
};

/// What is done with a reading that looks like an accident.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspect {
    HoldBack,
    Accept,
}

/// Why a reading could not be merged.
#[derive(Clone)]
pub struct Refusal {
    pub reason: String,
    /// Other sources changed at the same time, so the fault may be theirs.
    pub is_shared: bool,
}

pub struct Tracked {
    pub definition: Definition,
    pub copy: SourceCopy,
    name: String,
    follower: Follower,
    good: Option<Arc<Reading>>,
    /// A newer reading than `good`.
    offered: Option<Arc<Reading>>,
    /// Why `offered` looks like an accident.
    objection: Option<String>,
    refusal: Option<Refusal>,
    error: Option<String>,
    has_answered: bool,
    has_ever_answered: bool,
    validity: Option<Validity>,
    is_validity_stored: bool,
}

impl Tracked {
    /// Loads the stored copy, which blocks, and starts to follow the source.
    pub fn start(
        definition: Definition,
        directory: &Arc<Directory>,
        reported: &Arc<Notify>,
        notifications: &Notifications,
    ) -> Result<Self> {
        let copy = SourceCopy::new(directory.clone(), &identity(&definition));
        let good = copy.load()?;
        // A copy without a time cannot be shown to be fresh.
        let long_ago = Validity {
            confirmed: SystemTime::UNIX_EPOCH,
            until: SystemTime::UNIX_EPOCH,
        };
        let validity = match definition.is_replica() && good.is_some() {
            true => Some(copy.load_validity()?.unwrap_or(long_ago)),
            false => None,
        };
        Ok(Self {
            name: definition.name(),
            follower: definition
                .follow(good.clone(), reported, notifications)
                .resuming(validity),
            definition,
            copy,
            good,
            offered: None,
            objection: None,
            refusal: None,
            error: None,
            has_answered: false,
            has_ever_answered: false,
            validity,
            is_validity_stored: true,
        })
    }

    /// Sources that watch a service are always up to date, and are not asked.
    pub fn request(&mut self, reread: Reread) {
        if !matches!(
            self.definition.source,
            Source::Etcd(_) | Source::Kubernetes(_)
        ) {
            self.follower.request(reread);
            self.has_answered = false;
        }
    }

    /// Takes in what the source has reported, and returns whether that has a reading. This blocks.
    pub fn collect(&mut self) -> bool {
        let report = self.follower.collect();
        let has_reading = report.reading.is_some();
        (self.error, self.has_answered) = (report.error, report.has_answered);
        self.has_ever_answered |= report.has_answered;
        if let Some(reading) = report.reading {
            let mended = self.good.as_ref().and_then(|good| reading.keeping(good));
            let reading = mended.map_or(reading, Arc::new);
            // Pods and keys do come and go all at once, and a primary's zone is its own matter.
            let is_guarded = matches!(self.definition.source, Source::File(_) | Source::Smd(_));
            self.offered = match &self.good {
                Some(good) if *good == reading => {
                    self.follower.share(&reading, good);
                    None
                }
                _ => Some(reading),
            };
            self.refusal = None;
            self.objection = match (&self.good, &self.offered) {
                (Some(old), Some(new)) if is_guarded => hold_back::objection(old, new),
                _ => None,
            };
        }
        if report.validity.is_some() && report.validity != self.validity && self.refusal.is_none() {
            self.validity = report.validity;
            self.is_validity_stored = false;
        }
        has_reading
    }

    /// Whether the source had reported since its start or the last request, when last collected.
    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// The newer reading that is to be served.
    pub fn proposed(&self, suspect: Suspect) -> Option<&Arc<Reading>> {
        self.offered
            .as_ref()
            .filter(|_| self.obstacle(suspect).is_none())
    }

    fn obstacle(&self, suspect: Suspect) -> Option<&String> {
        let objection = self
            .objection
            .as_ref()
            .filter(|_| suspect == Suspect::HoldBack);
        self.refusal.as_ref().map(|it| &it.reason).or(objection)
    }

    /// What should be served now.
    pub fn layer(&self, suspect: Suspect) -> Option<Layer> {
        Some(Layer {
            name: self.name.clone(),
            reading: self.proposed(suspect).or(self.good.as_ref())?.clone(),
            ttl: self.definition.ttl,
            kind: match self.definition.is_replica() {
                true if self.is_expired() => LayerKind::Expired,
                true => LayerKind::Replica,
                false => LayerKind::Local,
            },
        })
    }

    pub fn stored_layer(&self) -> Option<Layer> {
        let mut layer = self.layer(Suspect::HoldBack)?;
        layer.reading = self.good.clone().unwrap_or(layer.reading);
        Some(layer)
    }

    /// When a replica that is still served expires.
    pub fn expiry(&self) -> Option<SystemTime> {
        Some(self.validity?.until).filter(|_| !self.is_expired())
    }

    fn is_expired(&self) -> bool {
        self.validity.is_some_and(|v| v.until <= SystemTime::now())
    }

    /// The last [`Self::layer`] is served.
    pub fn accept(&mut self, suspect: Suspect) {
        if self.proposed(suspect).is_some() {
            (self.good, self.objection) = (self.offered.take(), None);
        }
    }

    /// Falls back to the last good copy.
    pub fn refuse(&mut self, refusal: Refusal) {
        self.refusal = Some(refusal);
    }

    /// Proposes a reading again that was refused along with others, and says whether it had one.
    pub fn retry_alone(&mut self) -> bool {
        self.refusal.take_if(|it| it.is_shared).is_some()
    }

    /// Proposes a refused reading again, since beside other sources it may fit.
    pub fn retry(&mut self) {
        self.refusal = None;
    }

    /// Writes what is not yet on disk. This blocks.
    pub fn store(&mut self) -> Result<()> {
        let failure = || format!("the copy of {} is not stored", self.name);
        if let Some(good) = &self.good {
            self.copy.store(good).with_context(failure)?;
        }
        if let (false, Some(validity)) = (self.is_validity_stored, self.validity) {
            self.copy.store_validity(validity).with_context(failure)?;
            self.is_validity_stored = true;
        }
        Ok(())
    }

    pub fn status(&self, suspect: Suspect) -> status::Source {
        let kept = self.good.as_ref().map_or(&[][..], |good| &good.kept);
        self.health(suspect).with_kept_rows(kept)
    }

    /// Faulty rows aside, which hold up neither a start nor a reload.
    fn health(&self, suspect: Suspect) -> status::Source {
        let mut error = self.error.as_ref().or(self.obstacle(suspect)).cloned();
        if !self.has_ever_answered {
            error.get_or_insert_with(|| "it has not answered yet".into());
        }
        if self.is_expired() {
            let cause = error.map(|error| format!(": {error}")).unwrap_or_default();
            error = Some(format!("the copy has expired and gets SERVFAIL{cause}"));
        }
        let confirmed = self.validity.map(|validity| validity.confirmed);
        status::Source {
            confirmed: confirmed.filter(|&time| time > SystemTime::UNIX_EPOCH),
            ..status::Source::new(self.name.clone(), error)
        }
    }

    /// Why a start or a reload that has waited for this source cannot serve it as it now is.
    pub fn problem(&self, suspect: Suspect) -> Option<String> {
        let silence = || format!("{} did not answer in time", self.name);
        (self.health(suspect).problem()).or_else(|| (!self.has_answered).then(silence))
    }
}

/// What decides which names a source gives, as opposed to how it is reached. It names the stored
/// copy, so changing this text loses copies.
fn identity(Definition { source, domain, .. }: &Definition) -> String {
    let shown = |path: &std::path::Path| {
        let absolute = std::path::absolute(path);
        absolute.as_deref().unwrap_or(path).display().to_string()
    };
    let what = match source {
        Source::File(file) => match &file.origin {
            Some(origin) => format!("zone {origin} {}", shown(&file.path)),
            None => format!("file {}", shown(&file.path)),
        },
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
