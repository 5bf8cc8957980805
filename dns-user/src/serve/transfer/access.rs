//! Who may transfer, update and notify.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use dns_wire::{Name, tsig::Key};

use crate::{
    config,
    config::{Config, Source, TransferSource},
};

/// The sender of a request, and the key that it has proved to hold.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    pub key: Option<Name>,
}

impl Peer {
    fn ip(&self) -> IpAddr {
        self.address.ip().to_canonical()
    }

    fn holds_one_of(&self, keys: &[Name]) -> bool {
        self.key.as_ref().is_some_and(|key| keys.contains(key))
    }
}

pub struct Access {
    pub keys: Vec<Key>,
    pub transfer: config::Transfer,
    update_keys: Vec<Name>,
    replicas: Vec<TransferSource>,
}

impl Access {
    pub fn new(config: &Config) -> Result<Self> {
        let replicas = config.sources.iter().filter_map(|source| match source {
            Source::Transfer(replica) => Some(replica.clone()),
            _ => None,
        });
        Ok(Self {
            keys: config::load_keys(&config.keys)?,
            transfer: config.transfer.clone(),
            update_keys: config.update_keys.clone(),
            replicas: replicas.collect(),
        })
    }

    pub fn offers_transfers(&self) -> bool {
        !self.transfer.keys.is_empty() || !self.transfer.allow.is_empty()
    }

    pub fn transfer_keys(&self) -> Vec<Key> {
        let names = self.transfer.keys.iter();
        let key = |name: &Name| self.keys.iter().find(|key| key.name == *name);
        names.filter_map(key).cloned().collect()
    }

    /// Each of the two lists that is set must hold.
    pub fn check_transfer(&self, peer: &Peer) -> Result<(), &'static str> {
        let config::Transfer { keys, allow, .. } = &self.transfer;
        if !self.offers_transfers() {
            Err("neither transfer.keys nor transfer.allow is set")
        } else if !allow.is_empty() && !allow.iter().any(|subnet| subnet.contains(&peer.ip())) {
            Err("the address is not in transfer.allow")
        } else if !keys.is_empty() && !peer.holds_one_of(keys) {
            Err("it is not signed with one of transfer.keys")
        } else {
            Ok(())
        }
    }

    pub fn check_update(&self, peer: &Peer) -> Result<(), &'static str> {
        let is_allowed = peer.holds_one_of(&self.update_keys);
        (is_allowed.then_some(())).ok_or("it is not signed with one of update.keys")
    }

    /// A primary may announce any zone. Each source heeds only those that it follows.
    pub fn check_notify(&self, peer: &Peer) -> Result<(), &'static str> {
        let mut followers = (self.replicas.iter())
            .filter(|replica| replica.has_primary(peer.address))
            .peekable();
        if followers.peek().is_none() {
            Err("the sender is not one of our primaries")
        } else if !followers.any(|replica| replica.key.is_none() || replica.key == peer.key) {
            Err("it is not signed with the source's key")
        } else {
            Ok(())
        }
    }
}
