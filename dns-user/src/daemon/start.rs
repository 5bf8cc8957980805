//! From settings to a daemon that answers.
//!
//! Userspace answers as soon as the sources are merged. Attaching comes after all else that can
//! fail, and the control socket after that, so `status` succeeds only once everything is in place.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use anyhow::{Result, anyhow};
use dns_names::text::join;
use tokio::{signal::unix::Signal, sync::watch, task::spawn_blocking};

use super::{
    Daemon,
    heartbeat::Heartbeat,
    network::{self, Network},
    reload::{self, Reloader},
    supervision::Tasks,
};
use crate::{
    admin::{
        Monitor,
        control::{self, Controls},
        metrics, trace,
    },
    call,
    config::{Config, Flags, paths},
    kernel::{self, links::Links},
    publish::{Editor, Mirror, Publisher, Queue, Sources},
    serve::{
        QueryLog, Server,
        forward::{self, Forwarder},
        transfer::{self, Access},
    },
    sources,
    status::Reports,
    storage::{Directory, Store, etcd::SharedEdits},
};

/// `None` if the settings turn DNS off. This blocks.
pub async fn start(
    flags: Flags,
    socket: Option<PathBuf>,
    hangup: Signal,
) -> Result<Option<Daemon>> {
    let started = Instant::now();
    let loaded = reload::load(&flags)?;
    if let Some(reason) = loaded.disabled {
        log::warn!("{reason}");
        return Ok(None);
    }
    let config = Arc::new(loaded.config);
    let socket = socket.unwrap_or_else(paths::socket);
    claim_directories(&config, &socket)?;
    let directory = Arc::new(Directory::lock(&config.state_dir)?);
    let (store, edits) = Store::open(&directory, config.edits_etcd.is_some())?;
    let control = control::Listener::bind(&socket)?;
    let metrics = config.metrics.map(metrics::Listener::bind).transpose()?;
    let mut links = Links::new(&config).await?;
    let listen = links.listen_addresses();
    forward::check_loop(&config.forward, &listen)?;
    let access = watch::Sender::new(Arc::new(Access::new(&config)?));
    let etcd = config
        .edits_etcd
        .as_ref()
        .map(SharedEdits::new)
        .transpose()?;
    let (wants_kernel, ports) = (links.wants_kernel(), links.ports());
    let kernel = spawn_blocking(move || match wants_kernel {
        true => kernel::load(&ports),
        false => Err(anyhow!("no kernel program is wanted")),
    });

    let (mut reports, mut tasks) = (Reports::default(), Tasks::default());
    let notifications = sources::notifications();
    let mut sources = Sources::start(
        config.clone(),
        directory,
        notifications.clone(),
        reports.reporter(),
    )
    .await?;
    let inventory = sources.first_inventory(&edits)?;
    if config.sources.is_empty() && config.edits_etcd.is_none() && edits.is_empty() {
        log::warn!(
            "there is no source and no edit, so no host is served; \
             give --inventory or a [[source]], or run `fabricdns host add`"
        );
    }
    let addresses = network::addresses(&links, &listen);
    let publisher = Publisher::new(
        &inventory,
        config.clone(),
        addresses,
        store,
        reports.reporter(),
    );
    drop((edits, inventory));
    let served = publisher.served();
    let queue = Queue::start(publisher)?;
    let editor = match etcd {
        Some(etcd) => {
            let (editor, mirroring) = Mirror::start(etcd, queue.clone(), reports.reporter());
            tasks.spawn("the edits in etcd", mirroring);
            editor
        }
        None => Editor::local(queue.clone()),
    };

    let forwarder = Arc::new(Forwarder::new(&config.forward));
    let query_log = Arc::new(QueryLog::default());
    let transfers = transfer::Service::new(
        access.subscribe(),
        served.clone(),
        editor.clone(),
        notifications,
    );
    let mut server = Server::new(
        served.clone(),
        query_log.clone(),
        forwarder.clone(),
        transfers.clone(),
    );
    if let Some((_, error)) = server.listen(&listen).into_iter().next() {
        return Err(error);
    }

    let storing = spawn_blocking(move || {
        sources.store_and_report();
        sources
    });
    let (programs, lease, kernel_counters, tracer) = match kernel.await? {
        Ok(kernel) => {
            queue.set_tables(Some(kernel.tables));
            queue.flush().await?;
            (
                Ok(kernel.programs),
                Some(kernel.lease),
                Some(kernel.counters),
                Some(kernel.tracer),
            )
        }
        Err(error) => (Err(error), None, None, None),
    };
    let sources = storing.await?;
    let settings = watch::Sender::new(config.clone());
    let heartbeat = Heartbeat {
        lease,
        expiry: sources.expiry(),
        config: settings.subscribe(),
    };
    heartbeat.renew();
    links.attach(programs)?;

    let (to_network, reconfigurations) = call::channel();
    let (detach, detachments) = call::channel();
    let mut network = Network {
        links,
        server,
        forwarder: forwarder.clone(),
        forward: config.forward.clone(),
        queue: queue.clone(),
        listen: watch::Sender::new(listen),
        reporter: reports.reporter(),
        reconfigurations,
        detachments,
    };
    network.update();
    let monitor = Arc::new(Monitor {
        started,
        config: settings.subscribe(),
        reports,
        served,
        forwarder,
        query_log: query_log.clone(),
        kernel_counters,
    });
    let (to_sources, source_reloads) = call::channel();
    let (reload, reloads) = call::channel();
    let reloader = Reloader {
        flags,
        is_file_empty: loaded.is_file_empty,
        config: settings,
        access,
        listen: network.listen.subscribe(),
        sources: to_sources,
        network: to_network,
    };
    let controls = Controls {
        monitor: monitor.clone(),
        trace: trace::Broadcaster::new(tracer, query_log),
        editor,
        reload,
        detach,
    };
    announce(&monitor);
    tasks.spawn("the sources", sources.run(queue.clone(), source_reloads));
    tasks.spawn("reloads", reloader.run(hangup, reloads));
    tasks.spawn("the heartbeat", heartbeat.clone().run());
    tasks.spawn("transfers", transfers.run(network.listen.subscribe()));
    tasks.spawn("the control socket", control.serve(controls));
    if let Some(metrics) = metrics {
        tasks.spawn("the metrics", metrics.serve(monitor));
    }
    Ok(Some(Daemon {
        network,
        queue,
        heartbeat,
        tasks,
    }))
}

fn claim_directories(config: &Config, socket: &Path) -> Result<()> {
    let is_state_temporary = paths::is_in_scratch_dir(&config.state_dir);
    if is_state_temporary || paths::is_in_scratch_dir(socket) {
        paths::claim_scratch_dir()?;
    }
    if is_state_temporary {
        log::warn!(
            "this user has no home directory, so edits are kept in {}, which a reboot may empty; \
             give --state-dir",
            config.state_dir.display()
        );
    }
    Ok(())
}

fn announce(monitor: &Monitor) {
    let status = monitor.status();
    let listen = match status.listen.as_slice() {
        [] => "no address yet".into(),
        addresses => join(addresses, ", "),
    };
    log::info!(
        "serving {} hosts of {} on {listen}, serial {}",
        status.hosts,
        status.domain,
        status.serial
    );
}
