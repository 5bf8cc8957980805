use futures_util::FutureExt;
use tokio::sync::oneshot::error::TryRecvError;

use super::*;

fn client(host: u8) -> Client {
    Some([10, 0, 0, host].into())
}

fn take_all(limiter: &Limiter, host: u8) -> Vec<Slot> {
    std::iter::from_fn(|| limiter.try_take(client(host))).collect()
}

#[test]
fn each_greedy_client_gets_half_of_what_is_left() {
    let limiter = Limiter::new(16, Share::HalfOfFree);
    let held = [1, 2, 3, 4, 5, 6].map(|host| take_all(&limiter, host));
    assert_eq!(held.each_ref().map(Vec::len), [8, 4, 2, 1, 1, 0]);
    assert_eq!(limiter.taken(), 16);
}

#[test]
fn returned_slots_leave_no_trace() {
    let limiter = Limiter::new(16, Share::HalfOfFree);
    drop(take_all(&limiter, 1));
    assert!(limiter.state().by_client.is_empty());
    assert_eq!(take_all(&limiter, 1).len(), 8);
}

#[test]
fn one_client_cannot_take_every_slot() {
    let limiter = Limiter::new(64, Share::AtMost(8));
    let take = |host| limiter.take(client(host)).now_or_never();
    let mut taken: Vec<_> = (0..64).filter_map(|_| take(1)).collect();
    assert_eq!(taken.len(), 8);
    assert!(take(2).is_some());
    taken.pop();
    assert!(take(1).is_some());
}

#[test]
fn waiters_are_served_in_order_and_one_that_gives_up_passes_its_slot_on() {
    let limiter = Limiter::new(1, Share::All);
    let held = limiter.try_take(None);
    let [mut first, mut second, mut third] = [(); 3].map(|()| limiter.take(None).boxed());
    for waiter in [&mut first, &mut second, &mut third] {
        assert!(waiter.now_or_never().is_none());
    }
    drop((held, first));
    assert!(limiter.try_take(None).is_none() && (&mut third).now_or_never().is_none());
    let held = second.now_or_never();
    assert!(held.is_some() && limiter.has_waiters());
    drop(third);
    assert!(!limiter.has_waiters());
}

/// Opens a connection for each client and whether it is busy; returns which are still open.
async fn survivors(limit: usize, arrivals: &[(u8, bool)]) -> Vec<bool> {
    let limiter = Limiter::new(limit, Share::AtMost(limit.div_ceil(2)));
    let mut open = Vec::new();
    for &(host, is_busy) in arrivals {
        let (alive, watcher) = oneshot::channel::<()>();
        let serve = move |slot: Slot| async move {
            let _alive = alive;
            slot.touch(is_busy);
            std::future::pending().await
        };
        limiter.spawn(client(host), serve).await;
        open.push(watcher);
    }
    open.iter_mut()
        .map(|watcher| watcher.try_recv() == Err(TryRecvError::Empty))
        .collect()
}

#[tokio::test]
async fn the_longest_idle_connection_makes_room() {
    let arrivals = [(1, true), (2, false), (3, false), (4, false)];
    assert_eq!(survivors(3, &arrivals).await, [true, false, true, true]);
}

#[tokio::test]
async fn a_greedy_client_displaces_only_itself() {
    let arrivals = [1, 2, 2, 2, 2].map(|host| (host, false));
    let open = survivors(4, &arrivals).await;
    assert_eq!(open, [true, false, false, true, true]);
}
