//! Answers over TCP (RFC 7766): queries may be pipelined, and replies leave as they become ready.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use dns_wire::{Transport, tcp};
use futures_util::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task,
    time::{self, Instant},
};

use super::dispatch::{Dispatcher, Handled};
use crate::{
    accept,
    limiter::{Limiter, Slot},
};

/// How long a client has to send a whole query, or to take a reply. Single bytes buy it no time.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_LEN: usize = 2048;
/// Pipelined replies are gathered up to this size for one write.
const WRITE_LEN: usize = 16 << 10;

pub async fn accept(listener: TcpListener, connections: Limiter, dispatcher: Arc<Dispatcher>) {
    loop {
        let (stream, client) = accept::next(|| listener.accept()).await;
        let dispatcher = Arc::clone(&dispatcher);
        let serve = move |slot| async move {
            let connection = Connection {
                stream,
                client,
                dispatcher,
                slot,
                input: Vec::new(),
                output: Vec::new(),
                pending: SelectAll::new(),
                deadline: Instant::now() + CLIENT_TIMEOUT,
            };
            if let Err(error) = connection.run().await {
                log::debug!("closing the connection of {client}: {error}");
            }
        };
        connections.spawn(Some(client.ip()), serve).await;
    }
}

struct Connection {
    stream: TcpStream,
    client: SocketAddr,
    dispatcher: Arc<Dispatcher>,
    slot: Slot,
    input: Vec<u8>,
    output: Vec<u8>,
    /// Bounded by the client's share of the forwarder and of the transfer service.
    pending: SelectAll<BoxStream<'static, Vec<u8>>>,
    deadline: Instant,
}

impl Connection {
    async fn run(mut self) -> io::Result<()> {
        let mut is_open = true;
        // A client may close its half and still wait for replies.
        while is_open || !self.pending.is_empty() {
            self.input.reserve(READ_LEN);
            let is_waiting = !self.pending.is_empty();
            tokio::select! {
                // Replies go first, so a client that does not read is not read from either.
                biased;
                reply = self.pending.next(), if is_waiting => {
                    tcp::frame(&reply.unwrap_or_default(), &mut self.output);
                    self.flush().await?;
                    self.touch();
                }
                read = self.stream.read_buf(&mut self.input), if is_open => {
                    is_open = read? > 0;
                    self.answer_input().await?;
                }
                () = time::sleep_until(self.deadline), if !is_waiting => break,
            }
        }
        Ok(())
    }

    async fn answer_input(&mut self) -> io::Result<()> {
        let mut reply = Vec::new();
        let mut used = 0;
        while let Some((message, len)) = tcp::first_message(&self.input[used..]) {
            used += len;
            let handled =
                self.dispatcher
                    .view()
                    .handle(self.client, Transport::Tcp, message, &mut reply);
            match handled {
                Handled::Reply => tcp::frame(&reply, &mut self.output),
                Handled::Later(deferred) => self.pending.push(self.dispatcher.replies(deferred)),
                Handled::Ignore => {
                    self.flush().await?;
                    return Err(io::Error::other("it sent something other than a query"));
                }
            }
            if self.output.len() >= WRITE_LEN {
                self.flush().await?;
            }
        }
        if used > 0 {
            self.input.drain(..used);
            self.flush().await?;
            self.touch();
            // One client's long pipeline must not hold up the other connections.
            task::yield_now().await;
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let output = std::mem::take(&mut self.output);
        time::timeout(CLIENT_TIMEOUT, self.stream.write_all(&output)).await?
    }

    fn touch(&mut self) {
        self.deadline = Instant::now() + CLIENT_TIMEOUT;
        self.slot.touch(!self.pending.is_empty());
    }
}
