//! A small upstream DNS server that behaves as a test tells it to.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{Name, RData, Record, rdata::SOA},
};

use crate::{Client, Machine};

/// How soon the threads notice that the upstream has been dropped.
const POLL: Duration = Duration::from_millis(20);

/// A query as the upstream received it.
#[derive(Debug, Clone)]
pub struct Asked {
    pub query: Message,
    pub source: SocketAddr,
    pub over_tcp: bool,
}

/// Serves UDP and TCP until it is dropped. Each query has a thread, so a behaviour may sleep.
pub struct Upstream {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

type Behaviour = dyn Fn(&Asked) -> Vec<Message> + Send + Sync;

struct Shared {
    behaviour: Mutex<Arc<Behaviour>>,
    asked: Mutex<Vec<Asked>>,
}

impl Upstream {
    /// Listens on the machine's IPv4 address, and sends every message that `behaviour` returns.
    pub fn start(
        machine: &Machine,
        port: u16,
        behaviour: impl Fn(&Asked) -> Vec<Message> + Send + Sync + 'static,
    ) -> Self {
        let address = SocketAddr::from((machine.ipv4, port));
        let shared = Arc::new(Shared {
            behaviour: Mutex::new(Arc::new(behaviour)),
            asked: Mutex::default(),
        });
        let (for_udp, for_tcp) = (Arc::downgrade(&shared), Arc::downgrade(&shared));
        machine.enter(|| {
            let socket = UdpSocket::bind(address).expect("the upstream's port is free");
            let listener = TcpListener::bind(address).expect("the upstream's port is free");
            thread::spawn(move || serve_udp(&Arc::new(socket), &for_udp));
            thread::spawn(move || serve_tcp(&listener, &for_tcp));
        });
        Self { address, shared }
    }

    /// One that gives every name this address.
    pub fn answering(machine: &Machine, port: u16, address: &'static str) -> Self {
        Self::start(machine, port, move |asked| vec![asked.answer(address, 300)])
    }

    pub fn behave(&self, behaviour: impl Fn(&Asked) -> Vec<Message> + Send + Sync + 'static) {
        *self.shared.behaviour.lock().expect("not poisoned") = Arc::new(behaviour);
    }

    /// Every query so far.
    pub fn asked(&self) -> Vec<Asked> {
        self.shared.asked.lock().expect("not poisoned").clone()
    }
}

impl Asked {
    pub fn name(&self) -> &Name {
        &self.query.queries[0].name
    }

    /// A reply without records.
    pub fn reply(&self, code: ResponseCode) -> Message {
        let mut reply = Message::response(self.query.metadata.id, OpCode::Query);
        reply.metadata.response_code = code;
        reply.metadata.recursion_available = true;
        reply.add_queries(self.query.queries.clone());
        reply
    }

    /// A reply with one A record.
    pub fn answer(&self, address: &str, ttl: u32) -> Message {
        let address: Ipv4Addr = address.parse().expect("the address is valid");
        let mut reply = self.reply(ResponseCode::NoError);
        reply.add_answer(Record::from_rdata(
            self.name().clone(),
            ttl,
            RData::A(address.into()),
        ));
        reply
    }

    /// A reply with only the SOA of the name's parent.
    pub fn denial(&self, code: ResponseCode, ttl: u32) -> Message {
        let zone = self.name().base_name();
        let soa = SOA::new(zone.clone(), zone.clone(), 1, 3600, 600, 86400, ttl);
        let mut reply = self.reply(code);
        reply.add_authority(Record::from_rdata(zone, ttl, RData::SOA(soa)));
        reply
    }
}

fn replies(
    shared: &Weak<Shared>,
    query: &[u8],
    source: SocketAddr,
    over_tcp: bool,
) -> Vec<Vec<u8>> {
    let Some(shared) = shared.upgrade() else {
        return Vec::new();
    };
    let query = Message::from_vec(query).expect("the upstream gets well-formed queries");
    let asked = Asked {
        query,
        source,
        over_tcp,
    };
    shared
        .asked
        .lock()
        .expect("not poisoned")
        .push(asked.clone());
    let behaviour = Arc::clone(&shared.behaviour.lock().expect("not poisoned"));
    let encode = |reply: &Message| reply.to_vec().expect("the reply can be encoded");
    behaviour(&asked).iter().map(encode).collect()
}

fn serve_udp(socket: &Arc<UdpSocket>, shared: &Weak<Shared>) {
    socket
        .set_read_timeout(Some(POLL))
        .expect("the time-out is valid");
    while shared.strong_count() > 0 {
        let mut query = [0; 1500];
        if let Ok((length, source)) = socket.recv_from(&mut query) {
            let (socket, shared) = (Arc::clone(socket), shared.clone());
            thread::spawn(move || {
                for reply in replies(&shared, &query[..length], source, false) {
                    let _ = socket.send_to(&reply, source);
                }
            });
        }
    }
}

fn serve_tcp(listener: &TcpListener, shared: &Weak<Shared>) {
    listener
        .set_nonblocking(true)
        .expect("the listener is open");
    let serve_connection = |mut stream: TcpStream, source, shared| {
        while let Ok(query) = Client::read_frame(&mut stream) {
            for reply in replies(&shared, &query, source, true) {
                let _ = Client::write_frame(&mut stream, &reply);
            }
        }
    };
    while shared.strong_count() > 0 {
        let shared = shared.clone();
        match listener.accept() {
            Ok((stream, source)) => drop(thread::spawn(move || {
                serve_connection(stream, source, shared)
            })),
            Err(_) => thread::sleep(POLL),
        }
    }
}
