//! Opens the sockets of one listen address.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener, UdpSocket},
};

use anyhow::{Result, anyhow};
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, Socket, Type};

/// Thousands of ranks ask in the same instant, and each datagram takes about 1 KiB of this.
const UDP_BUFFER: usize = 8 << 20;
/// Bounds what a client that does not read can pin in the kernel.
const TCP_SEND_BUFFER: usize = 256 << 10;
const TCP_BACKLOG: i32 = 4096;

/// `count` sockets among which the kernel spreads the clients.
pub fn udp(address: SocketAddr, count: usize) -> Result<Vec<UdpSocket>> {
    let open = |index| {
        let socket = unbound(address, Type::DGRAM)?;
        // Only a privileged process may exceed net.core.rmem_max and wmem_max.
        if setsockopt(&socket, sockopt::RcvBufForce, &UDP_BUFFER).is_err() {
            socket.set_recv_buffer_size(UDP_BUFFER)?;
        }
        if setsockopt(&socket, sockopt::SndBufForce, &UDP_BUFFER).is_err() {
            socket.set_send_buffer_size(UDP_BUFFER)?;
        }
        // The first socket shares the port only once it has it alone. Otherwise it would quietly
        // join another server's sockets, and take a part of that server's queries.
        socket.set_reuse_port(index > 0)?;
        socket.bind(&address.into())?;
        socket.set_reuse_port(true)?;
        Ok(socket.into())
    };
    let sockets: io::Result<_> = (0..count).map(open).collect();
    sockets.map_err(|error| explain(address, "UDP", &error))
}

pub fn tcp(address: SocketAddr) -> Result<TcpListener> {
    let open = || {
        let socket = unbound(address, Type::STREAM)?;
        socket.set_reuse_address(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_send_buffer_size(TCP_SEND_BUFFER)?;
        socket.bind(&address.into())?;
        socket.listen(TCP_BACKLOG)?;
        Ok(socket.into())
    };
    open().map_err(|error| explain(address, "TCP", &error))
}

/// A socket that can be bound to an address that is tentative or has yet to arrive.
fn unbound(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_freebind_v6(true)?;
    } else {
        socket.set_freebind_v4(true)?;
    }
    Ok(socket)
}

fn explain(address: SocketAddr, transport: &str, error: &io::Error) -> anyhow::Error {
    let port = address.port();
    let advice = match error.kind() {
        ErrorKind::AddrInUse => format!(
            "; port {port} is in use by another program, which `ss -tulpn 'sport = :{port}'` \
             names; stop it or choose other addresses with --listen"
        ),
        ErrorKind::PermissionDenied => format!(
            "; port {port} needs root or CAP_NET_BIND_SERVICE, or choose a port above 1023 with --listen"
        ),
        _ => String::new(),
    };
    anyhow!("cannot listen on {address} ({transport}): {error}{advice}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_the_machine_lacks_can_be_bound() {
        for address in
            ["192.0.2.53:0", "[2001:db8::53]:0"].map(|text| text.parse::<SocketAddr>().unwrap())
        {
            assert_eq!(
                udp(address, 1).unwrap()[0].local_addr().unwrap().ip(),
                address.ip()
            );
            assert_eq!(
                tcp(address).unwrap().local_addr().unwrap().ip(),
                address.ip()
            );
        }
    }

    #[test]
    fn a_second_server_cannot_join_the_shared_port() {
        let first = udp("127.0.0.1:0".parse().unwrap(), 1).unwrap();
        let address = first[0].local_addr().unwrap();
        let error = udp(address, 2).unwrap_err().to_string();
        assert!(
            error.contains(&address.to_string()) && error.contains("in use"),
            "{error}"
        );
    }
}
