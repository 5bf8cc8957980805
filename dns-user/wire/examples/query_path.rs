//! Times the reading of a query and the writing of its reply, by this crate and by hickory.

use std::{hint::black_box, time::Instant};

use dns_wire::{Data, Query, Record, Reply, ResponseCode, Transport};
use hickory_proto::{
    op::{Message, MessageType},
    serialize::binary::{BinEncodable, BinEncoder},
};

const QUERY: &[u8] =
    b"\0\x07\x01\0\0\x01\0\0\0\0\0\x01\x08node0042\x03hpc\x07cluster\0\0\x01\0\x01\0\0\x29\x04\xd0\0\0\0\0\0\0";
const QUERIES: u32 = 200_000;

fn main() {
    let record = Record {
        name: "node0042.hpc.cluster".parse().expect("a name"),
        ttl: 30,
        data: Data::A([10, 1, 0, 42].into()),
    };
    let (ours, our_reply) = time(|bytes, out| {
        let reply = Reply {
            query: &Query::parse(bytes).expect("a query"),
            transport: Transport::Udp,
            recursion: false,
        };
        reply.answer(
            ResponseCode::NoError.into(),
            [&[record.borrowed()], &[], &[]],
            out,
        );
    });
    let answer = record.data.to_record(&record.name, record.ttl);
    let (hickory, its_reply) = time(|bytes, out| {
        let mut message = Message::from_vec(bytes).expect("a query");
        message.metadata.message_type = MessageType::Response;
        message.add_answer(answer.clone());
        out.clear();
        message.emit(&mut BinEncoder::new(out)).expect("a reply");
    });
    assert_eq!(our_reply, its_reply);
    println!(
        "dns-wire {ours:.0} ns, hickory {hickory:.0} ns: {:.1} times",
        hickory / ours
    );
}

/// Nanoseconds for one query in the best of nine rounds, and the reply.
fn time(answer: impl Fn(&[u8], &mut Vec<u8>)) -> (f64, Vec<u8>) {
    let mut out = Vec::new();
    let rounds = (0..9).map(|_| {
        let start = Instant::now();
        (0..QUERIES).for_each(|_| answer(black_box(QUERY), black_box(&mut out)));
        start.elapsed().as_secs_f64() * 1e9 / f64::from(QUERIES)
    });
    (rounds.fold(f64::MAX, f64::min), out)
}
