//! Puts one question to a list of upstreams, until one answers or the time is up.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::Semaphore, time};

use super::{
    message::{Key, Resolved},
    upstream::Upstream,
};

/// Leaves a busy machine room to send SERVFAIL within three seconds.
const DEADLINE: Duration = Duration::from_millis(2500);
/// How long an upstream has before the next is asked as well. Its own reply still counts later.
const ATTEMPT_DELAY: Duration = Duration::from_millis(300);
/// However long the list, all of it is asked within this time.
const ALL_ASKED: Duration = Duration::from_millis(900);

/// Holds one socket, and one more for each permit that it can get from `spare_sockets`.
pub async fn resolve(
    upstreams: &[Arc<Upstream>],
    key: &Key,
    spare_sockets: &Semaphore,
) -> Option<Resolved> {
    let (mut order, demoted): (Vec<_>, Vec<_>) = upstreams.iter().partition(|u| !u.is_demoted());
    order.extend(demoted);
    let attempt_delay = ATTEMPT_DELAY.min(ALL_ASKED.checked_div(order.len() as u32)?);
    let own_socket = Semaphore::new(1);
    let ask = async |index: usize, upstream: &Upstream| {
        let _socket = tokio::select! {
            biased;
            permit = own_socket.acquire() => permit,
            permit = spare_sockets.acquire() => permit,
        };
        (index, upstream.ask(key).await)
    };
    let mut attempts = FuturesUnordered::new();
    // The places in `order` of those that have been asked and have not replied.
    let mut silent = Vec::new();
    let mut untried = order.iter().enumerate();
    let mut deadline = std::pin::pin!(time::sleep(DEADLINE));
    loop {
        if let Some((index, upstream)) = untried.next() {
            attempts.push(ask(index, upstream));
            silent.push(index);
        }
        tokio::select! {
            biased;
            finished = attempts.next() => {
                let (index, resolved) = finished?;
                silent.retain(|&other| other != index);
                if resolved.is_some() {
                    for &overtaken in silent.iter().filter(|&&other| other < index) {
                        order[overtaken].note_silence(&"the next upstream was quicker");
                    }
                    return resolved;
                }
            }
            () = &mut deadline => {
                silent.iter().for_each(|&index| order[index].note_silence(&"timed out"));
                return None;
            }
            () = time::sleep(attempt_delay), if untried.len() > 0 => {}
        }
    }
}
