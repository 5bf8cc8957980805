//! Whether each upstream answers.

use std::{collections::BTreeSet, net::SocketAddr, time::Duration};

use anyhow::{Result, bail};
use dns_wire::{Name, RecordType, request};
use futures_util::future::join_all;
use hickory_proto::op::{Message, ResponseCode};
use tokio::time::timeout;

use super::Report;
use crate::{config::Config, remote::dns::connect_udp, status::Status};

const ATTEMPTS: u32 = 2;
const REPLY_TIMEOUT: Duration = Duration::from_millis(1500);

pub(super) async fn check(config: &Config, daemon: Option<&Status>, report: &mut Report) {
    let root = Name::root();
    let general = (config.forward.upstreams.iter())
        .chain(daemon.iter().flat_map(|daemon| &daemon.upstreams))
        .map(|upstream| (&root, *upstream));
    let of_zones = (config.forward.zones.iter())
        .flat_map(|(zone, upstreams)| upstreams.iter().map(move |upstream| (zone, *upstream)));
    let probes: BTreeSet<_> = general.chain(of_zones).collect();
    if probes.is_empty() {
        return report.ok(
            "upstream",
            "none is set, so names outside the cluster are refused",
        );
    }
    let replies = join_all(probes.iter().map(|(zone, upstream)| ask(*upstream, zone))).await;
    for ((zone, upstream), reply) in probes.into_iter().zip(replies) {
        match reply {
            Ok(ResponseCode::NoError | ResponseCode::NXDomain) => {
                report.ok("upstream", format!("{upstream} answers"));
            }
            // A site's own server may know the site's names and nothing else.
            Ok(code) => report.warning(
                "upstream",
                format!(
                    "{upstream} replies \"{code}\" when asked for the SOA of \"{}\"",
                    zone.absolute()
                ),
                "let it recurse for this machine, or use another upstream",
            ),
            Err(error) => report.problem(
                "upstream",
                format!("{upstream} is unreachable: {error}"),
                "check its address, the route to it, and the firewalls on the way",
            ),
        }
    }
}

async fn ask(upstream: SocketAddr, zone: &Name) -> Result<ResponseCode> {
    let mut query = request::query(rand::random(), zone, RecordType::SOA);
    query.metadata.recursion_desired = true;
    let socket = connect_udp(upstream, None).await?;
    let mut buffer = [0; 4096];
    for _ in 0..ATTEMPTS {
        socket.send(&query.to_vec()?).await?;
        if let Ok(length) = timeout(REPLY_TIMEOUT, socket.recv(&mut buffer)).await
            && let Ok(reply) = Message::from_vec(&buffer[..length?])
            && reply.metadata.id == query.metadata.id
        {
            return Ok(reply.metadata.response_code);
        }
    }
    bail!("no reply within {:?}", REPLY_TIMEOUT * ATTEMPTS)
}
