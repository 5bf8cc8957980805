//! The steps of a start that differ between a daemon on its own and one that replaces another.
//!
//! On its own, userspace answers as soon as the sources are merged, and attaching comes after all
//! else that can fail. In the place of another, it loads everything before it touches anything.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Result, anyhow};
use dns_names::inventory::Edits;
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
};

use super::{
    handover::{Predecessor, Successor},
    heartbeat::Heartbeat,
    listeners::{self, AdminListeners},
    systemd,
};
use crate::{
    config::Config,
    inherited::Inherited,
    kernel::{self, Cache, Counters, Kernel, Programs, Tracer, links::Links},
    publish::{Queue, Sources},
    serve::Server,
    storage::{Directory, Store},
};

pub struct Launch {
    config: Arc<Config>,
    pub directory: Arc<Directory>,
    role: Role,
}

enum Role {
    /// It holds the state directory.
    Alone(AdminListeners, Inherited),
    /// With the control socket, and the time at which the settings were read.
    Successor(PathBuf, SystemTime),
}

/// What is to go live.
pub struct Parts<'a> {
    pub kernel: JoinHandle<Result<Kernel>>,
    pub links: &'a mut Links,
    pub listen: &'a [SocketAddr],
    pub server: &'a mut Server,
    pub queue: &'a Queue,
    pub sources: Sources,
    pub settings: watch::Receiver<Arc<Config>>,
}

/// What the tasks of a daemon that answers need.
pub struct Launched {
    pub admin: AdminListeners,
    pub sources: Sources,
    pub heartbeat: Heartbeat,
    pub maps: KernelMaps,
}

/// There are none in a daemon without kernel programs.
#[derive(Default)]
pub struct KernelMaps {
    pub kernel_counters: Option<Counters>,
    pub tracer: Option<Tracer>,
    pub kernel_cache: Option<Cache>,
}

impl Launch {
    pub fn new(
        config: Arc<Config>,
        socket: PathBuf,
        replace: bool,
        read_at: SystemTime,
        mut inherited: Inherited,
    ) -> Result<Self> {
        let is_replacing = replace && Predecessor::is_running(&socket, &config)?;
        let directory = Arc::new(Directory::open(&config.state_dir)?);
        let role = if is_replacing {
            Role::Successor(socket, read_at)
        } else {
            directory.lock()?;
            Role::Alone(
                AdminListeners::open(&config, &socket, &mut inherited)?,
                inherited,
            )
        };
        Ok(Self {
            config,
            directory,
            role,
        })
    }

    pub fn open_store(&self) -> Result<(Store, Edits)> {
        let open = || Store::open(&self.directory, self.config.edits_etcd.is_some());
        match self.role {
            Role::Alone(..) => open(),
            // A journal that is being written can look damaged for an instant.
            Role::Successor(..) => open().or_else(|_| open()),
        }
    }

    /// Loads and verifies the programs while the sources are read.
    pub fn load_kernel(&self, links: &Links) -> JoinHandle<Result<Kernel>> {
        let (wants_kernel, ports) = (links.wants_kernel(), links.ports());
        let verify: Box<dyn FnOnce(&mut Programs) + Send> = match self.role {
            Role::Alone(..) => Box::new(links.verifier()),
            // The running daemon pauses while we attach, whichever program that takes.
            Role::Successor(..) => Box::new(Programs::verify_all),
        };
        spawn_blocking(move || {
            if !wants_kernel {
                return Err(anyhow!("no kernel program is wanted"));
            }
            let mut kernel = kernel::load(&ports)?;
            verify(&mut kernel.programs);
            Ok(kernel)
        })
    }

    /// Returns once userspace and the kernel answer, and the state directory is ours and up to date.
    pub async fn go_live(self, parts: Parts<'_>) -> Result<Launched> {
        let Parts {
            kernel,
            links,
            listen,
            server,
            queue,
            mut sources,
            settings,
        } = parts;
        let mut heartbeat = Heartbeat {
            lease: None,
            expiry: sources.expiry(),
            config: settings,
        };
        let (admin, maps) = match self.role {
            Role::Alone(admin, inherited) => {
                queue.start_storing().await?;
                listeners::bind(server, listen, inherited)?;
                systemd::forget_sockets();
                systemd::keep_sockets(server.sockets());
                server.resume()?;
                let (programs, maps) = fill(kernel.await?, queue, &mut heartbeat).await?;
                heartbeat.renew();
                let attached = links.attach(programs);
                // Any earlier, it would take a core from the tables.
                sources.store_and_report();
                (attached.map(|()| admin)?, maps)
            }
            Role::Successor(socket, read_at) => {
                sources.report(&[]);
                let (programs, maps) = fill(kernel.await?, queue, &mut heartbeat).await?;
                let successor = Successor {
                    config: &self.config,
                    read_at,
                    socket: &socket,
                    directory: &self.directory,
                    queue,
                    listen,
                };
                let attach = || {
                    heartbeat.renew();
                    links.attach(programs)
                };
                let admin = successor.take_over(server, attach).await?;
                sources.refresh_replicas();
                (admin, maps)
            }
        };
        Ok(Launched {
            admin,
            sources,
            heartbeat,
            maps,
        })
    }
}

/// Fills the tables, and hands out the other parts of the kernel's object.
async fn fill(
    kernel: Result<Kernel>,
    queue: &Queue,
    heartbeat: &mut Heartbeat,
) -> Result<(Result<Programs>, KernelMaps)> {
    let kernel = match kernel {
        Ok(kernel) => kernel,
        Err(error) => return Ok((Err(error), KernelMaps::default())),
    };
    queue.set_tables(Some(kernel.tables));
    queue.flush().await?;
    heartbeat.lease = Some(kernel.lease);
    let maps = KernelMaps {
        kernel_counters: Some(kernel.counters),
        tracer: Some(kernel.tracer),
        kernel_cache: Some(kernel.cache),
    };
    Ok((Ok(kernel.programs), maps))
}
