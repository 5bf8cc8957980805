//! Opens the sockets of a daemon that starts, or takes those that an earlier one has left.

use std::{net::SocketAddr, path::Path};

use anyhow::Result;

use crate::{
    admin::{
        control::{self, SocketFile},
        metrics,
    },
    config::Config,
    inherited::Inherited,
    serve::{OpenConnection, Server},
};

pub struct AdminListeners {
    pub control: control::Listener,
    /// `None` while the file is another daemon's.
    pub socket_file: Option<SocketFile>,
    pub metrics: Option<metrics::Listener>,
}

impl AdminListeners {
    pub fn open(config: &Config, socket: &Path, inherited: &mut Inherited) -> Result<Self> {
        let (control, socket_file) = match inherited.control() {
            Some(listener) => (control::Listener(listener), None),
            None => control::Listener::bind(socket).map(|(control, file)| (control, Some(file)))?,
        };
        let metrics = config
            .metrics
            .map(|address| metrics::Listener::bind(address, inherited));
        Ok(Self {
            control,
            socket_file,
            metrics: metrics.transpose()?,
        })
    }
}

/// Fails unless every address can be served.
pub fn bind(server: &mut Server, listen: &[SocketAddr], mut inherited: Inherited) -> Result<()> {
    if let Some((_, error)) = server.listen(listen, &mut inherited).into_iter().next() {
        return Err(error);
    }
    let open = |stream| OpenConnection {
        stream,
        input: Vec::new(),
    };
    inherited
        .connections()
        .into_iter()
        .map(open)
        .for_each(server.adopter());
    Ok(())
}
