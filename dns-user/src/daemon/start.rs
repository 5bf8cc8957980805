//! From settings to a daemon that answers.
//!
//! Userspace answers as soon as the sources are merged. Attaching comes after all else that can
//! fail, and the control socket after that, so `status` succeeds only once everything is in place.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use arc_swap::ArcSwap;
use tokio::{
    sync::{Mutex, mpsc},
    task::{JoinSet, spawn_blocking},
};

use super::{
    Handle,
    heartbeat::Heartbeat,
    intake::Intake,
    publisher::{Audience, Publisher},
    report::Bulletin,
    running::Running,
    shared_edits,
    store::Store,
    worker::Worker,
};
use crate::{
    admin::{control, metrics},
    config::Config,
    kernel,
    kernel::{Kernel, Lease, Programs, links::Links},
    serve::{Server, forward, forward::Forwarder, transfer},
    sources::Surroundings,
    storage::{Directory, etcd::SharedEdits},
};

pub(super) async fn start(config: Config, socket: &Path) -> Result<Running> {
    let config = Arc::new(config);
    let directory = Arc::new(Directory::lock(&config.state_dir)?);
    let (store, edits) = Store::open(&directory, config.edits_etcd.is_some())?;
    let control = control::Listener::bind(socket)?;
    let metrics = config.metrics.map(metrics::Listener::bind).transpose()?;
    let mut links = Links::new(&config).await?;
    let listen = links.listen_addresses();
    forward::check_loop(&config.forward, &listen)?;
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

    let surroundings = Surroundings::new(Arc::new(ArcSwap::new(config.clone())));
    let bulletin = Bulletin::new();
    let mut intake = Intake::start(surroundings.clone(), directory, bulletin.clone()).await?;
    let (inventory, warnings) = intake.first_inventory(&edits)?;
    if config.sources.is_empty() && config.edits_etcd.is_none() && edits.is_empty() {
        log::warn!(
            "there is no source and no edit, so no host is served; \
             give --inventory or a [[source]], or run `fabricdns host add`"
        );
    }
    drop(edits);
    let audience = Audience::new(&config, &links);
    let publisher = Publisher::new(inventory, &warnings, store, audience, bulletin.clone());

    let mut tasks = JoinSet::new();
    let (served, snapshots) = (publisher.served(), publisher.snapshots());
    let worker = Worker::start(publisher)?;
    let forwarder = Arc::new(Forwarder::new(&config.forward));
    forwarder.reconfigure(&config.forward, &listen);
    let (command_sender, commands) = mpsc::channel(1);
    let handle = Handle {
        shared_edits: etcd.map(|etcd| shared_edits::start(etcd, &worker, &bulletin, &mut tasks)),
        served: served.clone(),
        forwarder: forwarder.clone(),
        snapshots,
        surroundings: surroundings.clone(),
        bulletin,
        worker: worker.clone(),
        commands: command_sender,
    };
    let transfer = transfer::Service::new(&config, handle.clone())?;
    let mut server = Server::new(served, forwarder, transfer.clone());
    server.listen(&listen)?;

    let storing = spawn_blocking(move || {
        intake.store_and_post();
        intake
    });
    let (programs, lease) = match kernel.await? {
        Ok(kernel) => {
            let (programs, lease) = fill(kernel, &handle).await?;
            (Ok(programs), Some(lease))
        }
        Err(error) => (Err(error), None),
    };
    let intake = storing.await?;
    let heartbeat = Heartbeat {
        lease,
        expiry: intake.expiry(),
        surroundings,
    };
    heartbeat.renew();
    links.attach(programs)?;
    handle.bulletin.post_links(&links);

    let (reloads, reload_receiver) = mpsc::channel(1);
    tasks.spawn(intake.run(worker.clone(), reload_receiver));
    tasks.spawn(worker.recover_for_ever());
    tasks.spawn(heartbeat.clone().run());
    tasks.spawn(transfer.clone().run());
    tasks.spawn(control.serve(handle.clone()));
    if let Some(metrics) = metrics {
        tasks.spawn(metrics.serve(handle.clone()));
    }
    announce(&handle);
    Ok(Running {
        handle,
        links,
        server,
        transfer,
        heartbeat,
        tasks,
        commands,
        reloads,
    })
}

/// Fills the kernel's tables, and hands each part to its owner.
async fn fill(kernel: Kernel, handle: &Handle) -> Result<(Programs, Lease)> {
    let tables = Some(kernel.tables);
    handle.worker.run(|p| p.set_tables(tables)).await?;
    let mut postings = handle.bulletin.lock();
    postings.counters = Some(kernel.counters);
    postings.tracer = Some(Arc::new(Mutex::new(kernel.tracer)));
    Ok((kernel.programs, kernel.lease))
}

fn announce(handle: &Handle) {
    let snapshot = handle.served.snapshot.load();
    let listen = handle.report().listen;
    let listen: Vec<_> = listen.iter().map(ToString::to_string).collect();
    log::info!(
        "serving {} hosts of {} on {}, serial {}",
        snapshot.table().hosts(),
        snapshot.domain(),
        if listen.is_empty() {
            "no address yet".into()
        } else {
            listen.join(", ")
        },
        snapshot.serial()
    );
}
