//! Keeps the topology current.
//!
//! A notification is only taken as a sign that something changed, and everything is then read
//! again. So nothing is missed when the socket overflows and the kernel drops notifications.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};
use tokio::{io::unix::AsyncFd, sync::watch, task, time::sleep};

use super::topology::Topology;

const GROUPS: i32 = libc::RTMGRP_LINK
    | libc::RTMGRP_IPV4_IFADDR
    | libc::RTMGRP_IPV6_IFADDR
    | libc::RTMGRP_IPV4_ROUTE
    | libc::RTMGRP_IPV6_ROUTE
    | libc::RTMGRP_TC;
/// Bounds the work on a machine whose containers come and go all the time.
const PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// Follows the topology until the receiver is dropped.
pub(super) async fn follow() -> Result<watch::Receiver<Arc<Topology>>> {
    // Subscribing comes first, so that no change falls between it and the first reading.
    let notifications = subscribe().context("cannot follow the network interfaces")?;
    let (sender, receiver) = watch::channel(read().await?);
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            Err(error) = relay(&notifications, &sender) => {
                log::error!("no longer following the network interfaces: {error}");
            }
        }
    });
    Ok(receiver)
}

fn subscribe() -> io::Result<AsyncFd<Socket>> {
    let mut socket = Socket::new(NETLINK_ROUTE)?;
    socket.bind(&SocketAddr::new(0, GROUPS.cast_unsigned()))?;
    socket.set_non_blocking(true)?;
    // SAFETY: the socket owns its descriptor, and is never replaced.
    Ok(unsafe { AsyncFd::register(socket) }?)
}

async fn read() -> Result<Arc<Topology>> {
    task::spawn_blocking(Topology::read).await?.map(Arc::new)
}

async fn relay(
    notifications: &AsyncFd<Socket>,
    sender: &watch::Sender<Arc<Topology>>,
) -> io::Result<()> {
    loop {
        let mut ready = notifications.readable().await?;
        loop {
            match ready.try_io(|socket| socket.get_ref().recv(&mut &mut [0_u8; 1][..], 0)) {
                Ok(Err(error)) if error.raw_os_error() != Some(libc::ENOBUFS) => return Err(error),
                Ok(_) => {}
                Err(_would_block) => break,
            }
        }
        let topology = loop {
            match read().await {
                Ok(topology) => break topology,
                Err(error) => log::warn!("{error:#}; trying again"),
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        };
        // Sent even if it is the same, since it does not show that a tc filter was removed.
        sender.send_replace(topology);
        sleep(PAUSE).await;
    }
}
