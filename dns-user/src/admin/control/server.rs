//! Accepts the control socket's clients.

use std::{os::unix::net, path::Path, sync::Arc};

use anyhow::{Context, Result};
use tokio::net::UnixListener;

use super::{
    connection::Connection,
    handler::{Controls, Handler},
    socket::{self, SocketFile},
};
use crate::accept;

pub struct Listener {
    socket: net::UnixListener,
    file: SocketFile,
}

impl Listener {
    /// Clients wait from now on, and are answered once [`Self::serve`] runs.
    pub fn bind(path: &Path) -> Result<Self> {
        let (socket, file) = socket::listen(path).with_context(|| {
            format!(
                "cannot use {} as the control socket (--socket)",
                path.display()
            )
        })?;
        Ok(Self { socket, file })
    }

    pub async fn serve(self, controls: Controls) {
        let Self {
            socket,
            file: _removed_on_drop,
        } = self;
        let listener = match UnixListener::from_std(socket) {
            Ok(listener) => listener,
            Err(error) => return log::error!("cannot serve the control socket: {error}"),
        };
        let handler = Arc::new(Handler::new(controls));
        loop {
            let (stream, _) = accept::next(|| listener.accept()).await;
            let connection = Connection::admit(stream, handler.capacity.clone()).await;
            tokio::spawn(handler.clone().serve(connection));
        }
    }
}
