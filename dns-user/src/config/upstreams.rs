//! Upstreams, given by address or as the name servers of a resolv.conf.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use super::{load::read_text, values};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Upstream {
    Address(SocketAddr),
    ResolvConf(PathBuf),
}

impl Upstream {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains('/') || text.ends_with(".conf") {
            return Ok(Self::ResolvConf(text.into()));
        }
        values::peer_address(text).map(Self::Address)
    }

    /// A relative path starts at `directory`.
    pub fn addresses(&self, directory: &Path) -> Result<Vec<SocketAddr>, String> {
        match self {
            Self::Address(address) => Ok(vec![*address]),
            Self::ResolvConf(path) => name_servers(&directory.join(path)),
        }
    }
}

fn name_servers(path: &Path) -> Result<Vec<SocketAddr>, String> {
    let text = read_text(path).map_err(|error| format!("{error:#}"))?;
    let path = path.display();
    let mut servers = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split(['#', ';']).next().unwrap_or_default();
        let mut words = line.split_whitespace();
        if words.next() == Some("nameserver") {
            let server = values::peer_address(words.next().unwrap_or_default());
            servers.push(server.map_err(|cause| format!("{path}:{number}: {cause}"))?);
        }
    }
    if servers.is_empty() {
        return Err(format!(
            "{path} has no nameserver line; give the upstreams by address"
        ));
    }
    Ok(servers)
}
