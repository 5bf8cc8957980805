//! Accepts the control socket's clients.

use std::{
    os::{fd::OwnedFd, unix::net},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::net::UnixListener;

use super::{
    connection::Connection,
    handler::{Controls, Handler},
    socket::{self, SocketFile},
};
use crate::{accept, gate::Gate};

pub struct Listener(pub net::UnixListener);

impl Listener {
    /// Clients wait from now on, and are answered once [`Self::serve`] runs.
    pub fn bind(path: &Path) -> Result<(Self, SocketFile)> {
        let (socket, file) = socket::listen(path).with_context(|| {
            format!(
                "cannot use {} as the control socket (--socket)",
                path.display()
            )
        })?;
        Ok((Self(socket), file))
    }

    pub fn duplicate(&self) -> Result<OwnedFd> {
        Ok(self.0.try_clone()?.into())
    }

    pub async fn serve(self, controls: Controls, gate: Gate) {
        let listener = match UnixListener::from_std(self.0) {
            Ok(listener) => listener,
            Err(error) => return log::error!("cannot serve the control socket: {error}"),
        };
        let handler = Arc::new(Handler::new(controls));
        loop {
            let ((stream, _), work) = gate.admit(|| accept::next(|| listener.accept())).await;
            let connection = Connection::admit(stream, handler.capacity.clone()).await;
            tokio::spawn(handler.clone().serve(connection, work));
        }
    }
}
