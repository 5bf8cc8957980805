//! `fabricdns status --watch`

use std::{
    fmt::Display,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    output,
    status::{kernel_share, ranking},
};
use crate::{
    admin::control::Client,
    status::{Queries, Status},
};

const INTERVAL: Duration = Duration::from_secs(1);
const ROWS_PER_HEADER: usize = 20;

pub fn json(daemon: &Client, mut status: Status) -> Result<()> {
    while output::stream(&(serde_json::to_string(&status)? + "\n"))? {
        status = next_status(daemon);
    }
    Ok(())
}

pub fn rates(daemon: &Client, mut before: Status) -> Result<()> {
    let mut then = Instant::now();
    loop {
        let header = row(
            [
                &"kernel/s",
                &"userspace/s",
                &"forwarded/s",
                &"in kernel",
                &"hosts",
            ],
            "passed",
        );
        output::print(&format!("\n{header}"))?;
        for _ in 0..ROWS_PER_HEADER {
            let after = next_status(daemon);
            let elapsed = std::mem::replace(&mut then, Instant::now()).elapsed();
            if !output::stream(&rates_row(&before, &after, elapsed))? {
                return Ok(());
            }
            before = after;
        }
    }
}

/// Outlasts a restart of the daemon, which is when a watch is most wanted.
fn next_status(daemon: &Client) -> Status {
    loop {
        thread::sleep(INTERVAL);
        match daemon.status() {
            Ok(status) => return status,
            Err(error) => log::warn!("{error:#}"),
        }
    }
}

fn rates_row(before: &Status, after: &Status, elapsed: Duration) -> String {
    let has_restarted = before.pid != after.pid || after.uptime_seconds < before.uptime_seconds;
    let new = match has_restarted {
        true => after.queries.clone(),
        false => difference(&before.queries, &after.queries),
    };
    let [kernel, userspace, forwarded] = [new.kernel, new.userspace, new.forwarded]
        .map(|count| (count as f64 / elapsed.as_secs_f64()).round());
    row(
        [
            &kernel,
            &userspace,
            &forwarded,
            &kernel_share(&new),
            &after.hosts,
        ],
        &ranking(&new.kernel_passed),
    )
}

fn difference(before: &Queries, after: &Queries) -> Queries {
    let mut kernel_passed = after.kernel_passed.clone();
    for (reason, count) in &mut kernel_passed {
        *count = count.saturating_sub(before.kernel_passed.get(reason).copied().unwrap_or(0));
    }
    Queries {
        kernel: after.kernel.saturating_sub(before.kernel),
        userspace: after.userspace.saturating_sub(before.userspace),
        forwarded: after.forwarded.saturating_sub(before.forwarded),
        kernel_passed,
        ..Queries::default()
    }
}

fn row(figures: [&dyn Display; 5], reasons: &str) -> String {
    let figures = figures.map(|figure| format!("{figure:>12}")).concat();
    format!("{figures}  {reasons}").trim_end().to_owned() + "\n"
}
