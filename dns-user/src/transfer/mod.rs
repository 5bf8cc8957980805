//! Zone transfers, NOTIFY and updates.

use std::{net::SocketAddr, sync::Arc};

use tokio::sync::mpsc;

use crate::responder::Transport;

pub struct Service;

impl Service {
    pub fn new(_: &crate::config::Config, _: crate::daemon::Handle) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self))
    }
    pub fn reconfigure(&self, _: &crate::config::Config) -> anyhow::Result<()> {
        Ok(())
    }
    pub async fn run(self: Arc<Self>) {}

    pub fn owns(&self, _name: &[u8]) -> bool {
        false
    }

    pub fn handle(
        self: &Arc<Self>,
        _query: Vec<u8>,
        _client: SocketAddr,
        _transport: Transport,
    ) -> mpsc::Receiver<Vec<u8>> {
        mpsc::channel(1).1
    }
}
