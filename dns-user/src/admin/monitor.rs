//! Gathers the daemon's figures.

use crate::{
    admin::control::status::{Counts, Forwarder, Interface, Queries, Source, Status, Upstream},
    config,
    daemon::{Handle, Report},
};

/// Never waits for a change in progress.
pub fn status(daemon: &Handle) -> Status {
    let report = daemon.report();
    let snapshot = daemon.served().snapshot.load();
    let interfaces = report.interfaces.iter().map(|interface| Interface {
        name: interface.name.clone(),
        mode: interface.mode.to_string(),
        reason: interface.reason.clone(),
    });
    let sources = report.sources.iter().map(|health| Source {
        name: health.name.clone(),
        ok: health.error.is_none(),
        error: health.error.clone(),
        age_seconds: (health.confirmed).map(|time| time.elapsed().unwrap_or_default().as_secs()),
    });
    Status {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        uptime_seconds: report.uptime.as_secs(),
        domain: snapshot.domain().to_string(),
        hosts: snapshot.table().hosts(),
        names: snapshot.table().names(),
        serial: snapshot.serial(),
        upstreams: report.config.forward.upstreams.clone(),
        pin_dir: report.config.pin_dir.display().to_string(),
        interfaces: interfaces.collect(),
        queries: queries(daemon, &report),
        forwarder: forwarder(daemon),
        sources: sources.collect(),
        listen: report.listen,
        kernel_error: report.kernel_error,
        warnings: [config::warnings(&report.config), report.warnings].concat(),
    }
}

fn queries(daemon: &Handle, report: &Report) -> Queries {
    let in_kernel = |are_answers: bool| -> Counts {
        (report.kernel_counters.iter().flatten())
            .filter(|(outcome, _)| outcome.is_answer() == are_answers)
            .map(|&(outcome, count)| (outcome.label().into(), count))
            .collect()
    };
    let outcomes = daemon.served().stats.read();
    let sum = |are_forwarded: bool| -> u64 {
        let outcomes = outcomes
            .iter()
            .filter(|(r, _)| r.is_forwarded() == are_forwarded);
        outcomes.map(|(_, count)| count).sum()
    };
    let kernel_answers = in_kernel(true);
    Queries {
        kernel: kernel_answers.values().sum(),
        userspace: sum(false),
        forwarded: sum(true),
        kernel_answers,
        kernel_passed: in_kernel(false),
        userspace_outcomes: outcomes
            .iter()
            .map(|&(r, count)| (r.label().into(), count))
            .collect(),
    }
}

fn forwarder(daemon: &Handle) -> Forwarder {
    let stats = daemon.forwarder().stats();
    let upstreams = stats.upstreams.iter().map(|upstream| Upstream {
        address: upstream.address.to_string(),
        queries: upstream.queries,
        failures: upstream.failures,
        responsive: upstream.responsive,
    });
    Forwarder {
        in_flight: stats.in_flight as u64,
        cache_entries: stats.cache_entries as u64,
        upstreams: upstreams.collect(),
    }
}
