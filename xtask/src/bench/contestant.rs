//! Servers on links of their own, which take turns under a load.

use std::time::Duration;

use anyhow::Result;

use super::{Bench, link::Link, report::Samples, server::Server};

const ROUND: Duration = Duration::from_millis(300);

pub struct Contestant<'a> {
    /// `None` for a reflector.
    pub server: Option<Server>,
    pub link: Link,
    bursts: &'a [Vec<u8>],
    /// Of the server's CPU, for each answer.
    pub nanoseconds: Samples,
}

impl<'a> Contestant<'a> {
    pub fn new(server: Option<Server>, link: Link, bursts: &'a [Vec<u8>]) -> Self {
        Self {
            server,
            link,
            bursts,
            nanoseconds: Samples::default(),
        }
    }
}

pub fn take_turns<Row>(bench: &Bench, contestants: &mut [(Row, Contestant<'_>)]) -> Result<()> {
    // The first round only warms up.
    for round in 0..=bench.rounds {
        for (_, contestant) in &mut *contestants {
            let server = contestant.server.as_ref();
            let threads = server.map_or(Ok(Vec::new()), Server::threads)?;
            let cost = (contestant.link).round(bench, contestant.bursts, &threads, ROUND)?;
            contestant.nanoseconds.0.extend((round > 0).then_some(cost));
        }
    }
    Ok(())
}
