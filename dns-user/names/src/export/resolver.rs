//! `export resolv-conf` and `export cloud-init`: the resolver settings of a node.

use std::{fmt::Write, net::SocketAddr};

use anyhow::Result;
use dns_wire::{DNS_PORT, Name};

use super::Rendered;
use crate::text::join;

/// glibc's `MAXNS`.
const MAX_SERVERS: usize = 3;

/// Uses `write_files`, since cloud-init's `resolv_conf` module runs on only some distributions.
pub fn write_cloud_init(domain: &Name, servers: &[SocketAddr], out: &mut Rendered) -> Result<()> {
    out.text.push_str(concat!(
        "#cloud-config\n",
        "write_files:\n",
        "  - path: /etc/resolv.conf\n",
        "    owner: root:root\n",
        "    permissions: \"0644\"\n",
        "    content: |\n",
    ));
    write(domain, servers, "      ", out)
}

pub fn write(
    domain: &Name,
    servers: &[SocketAddr],
    indent: &str,
    out: &mut Rendered,
) -> Result<()> {
    let mut addresses = Vec::new();
    for server in servers {
        if addresses.contains(&server.ip()) {
            continue;
        }
        addresses.push(server.ip());
        if server.port() != DNS_PORT {
            out.warnings.push(format!(
                "{server} is not on port {DNS_PORT}, the only one that resolv.conf can name"
            ));
        }
    }
    if let Some(rest @ [_, ..]) = addresses.get(MAX_SERVERS..) {
        out.warnings.push(format!(
            "resolvers use {MAX_SERVERS} servers at most, so {} left out; choose with --server",
            join(rest, ", ")
        ));
    }
    writeln!(out.text, "{indent}search {domain}")?;
    for address in addresses.iter().take(MAX_SERVERS) {
        writeln!(out.text, "{indent}nameserver {address}")?;
    }
    Ok(writeln!(out.text, "{indent}options timeout:1 attempts:2")?)
}
