//! Stands in where the `etcd` feature is off, so that the daemon needs no conditions.

use std::convert::Infallible;

use anyhow::{Result, bail};
use dns_names::inventory::Changes;
use tokio::sync::mpsc;

use super::{Commit, Update};
use crate::config::Etcd;

#[derive(Clone)]
pub struct SharedEdits(Infallible);

impl SharedEdits {
    pub fn new(_: &Etcd) -> Result<Self> {
        bail!("this fabricdns was built without the etcd feature")
    }

    pub async fn follow(self, _: mpsc::Sender<Update>) {
        match self.0 {}
    }

    pub async fn commit(&self, _: i64, _: &Changes) -> Result<Commit> {
        match self.0 {}
    }
}
