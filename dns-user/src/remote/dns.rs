//! The sockets over which we ask other DNS servers.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use dns_wire::tcp;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
};

const READ_LEN: usize = 4096;

/// Linux gives each new socket a random port, and a connected one hears no other sender.
pub async fn connect_udp(server: SocketAddr, source: Option<IpAddr>) -> io::Result<UdpSocket> {
    let any = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((source.unwrap_or(any), 0)).await?;
    socket.connect(server).await.map(|()| socket)
}

pub struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
}

impl Connection {
    pub async fn open(server: SocketAddr) -> io::Result<Self> {
        let (stream, input) = (TcpStream::connect(server).await?, Vec::new());
        stream.set_nodelay(true)?;
        Ok(Self { stream, input })
    }

    pub async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let mut framed = Vec::new();
        tcp::frame(message, &mut framed);
        self.stream.write_all(&framed).await
    }

    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Some((message, used)) = tcp::first_message(&self.input) {
                let message = message.to_vec();
                self.input.drain(..used);
                return Ok(message);
            }
            self.input.reserve(READ_LEN);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
