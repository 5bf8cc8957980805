//! Takes the next connection from a listening socket.

use std::{
    io::{self, ErrorKind},
    time::Duration,
};

/// After a failed accept, which usually means that the descriptors have run out.
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Calls `accept` until it succeeds.
pub async fn next<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            Err(error) => log::debug!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
