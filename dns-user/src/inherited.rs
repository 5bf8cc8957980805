//! Sockets that an earlier daemon has left, with the queries that wait in them.

use std::{
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::{fd::OwnedFd, unix::net::UnixListener},
};

use socket2::{Socket, Type};

/// Dropping it closes those that nobody has taken.
#[derive(Default)]
pub struct Inherited(Vec<Socket>);

impl Inherited {
    pub fn add(&mut self, socket: OwnedFd) {
        self.0.push(socket.into());
    }

    pub fn udp(&mut self, address: SocketAddr) -> Vec<UdpSocket> {
        self.take(|socket| {
            is_at(socket, address) && socket.r#type().is_ok_and(|t| t == Type::DGRAM)
        })
    }

    pub fn tcp(&mut self, address: SocketAddr) -> Option<TcpListener> {
        self.take(|socket| is_at(socket, address) && socket.is_listener().unwrap_or(false))
            .pop()
    }

    pub fn control(&mut self) -> Option<UnixListener> {
        self.take(|socket| socket.local_addr().is_ok_and(|local| local.is_unix()))
            .pop()
    }

    pub fn connections(&mut self) -> Vec<TcpStream> {
        self.take(|socket| {
            socket
                .peer_addr()
                .is_ok_and(|peer| peer.as_socket().is_some())
        })
    }

    fn take<T: From<Socket>>(&mut self, is_wanted: impl Fn(&Socket) -> bool) -> Vec<T> {
        let taken = self.0.extract_if(.., |socket| {
            is_wanted(socket) && socket.set_nonblocking(true).is_ok()
        });
        taken.map(T::from).collect()
    }
}

fn is_at(socket: &Socket, address: SocketAddr) -> bool {
    socket
        .local_addr()
        .is_ok_and(|local| local.as_socket() == Some(address))
}
