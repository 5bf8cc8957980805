//! What other servers send: upstreams' replies, transfers and updates.

use dns_wire::{Message, Query, Record, RecordType, Reply, ResponseCode, Transport};
use fabricdns::testing::{Key, Request};

use crate::Target;

pub const TARGET: Target = Target {
    name: "message",
    run,
    seeds,
};

fn seeds() -> Vec<Vec<u8>> {
    let parts: [&[u8]; 6] = [
        b"\0\x07\x81\x80\0\x01\0\x03\0\x01\0\x01\x01a\x01b\0\0\x01\0\x01",
        b"\xc0\x0c\0\x05\0\x01\0\0\0\x09\0\x04\x01c\xc0\x0e",
        b"\x01c\xc0\x0e\0\x01\0\x01\0\0\0\x09\0\x04\x0a\0\0\x01",
        b"\xc0\x0e\0\x0f\0\x01\0\0\0\x09\0\x04\0\x01\xc0\x0c",
        b"\xc0\x0e\0\x06\0\x01\0\0\0\x09\0\x18\xc0\x0c\xc0\x0c11112222333344445555",
        b"\x01k\0\0\xfa\0\xff\0\0\0\0\0\x1f\x0bhmac-sha256\0\0\0time\x01\x2c\0\x02ma\0\x07\0\0\0\0",
    ];
    let seed = parts.concat();
    assert!(Message::parse(&seed).is_some_and(|message| message.signature().is_some()));
    vec![seed]
}

fn run(input: &[u8]) {
    let key = Key {
        name: "a.b".parse().expect("a name"),
        record_type: RecordType::A,
        dnssec_ok: input.len().is_multiple_of(2),
        checking_disabled: false,
    };
    Request {
        key: &key,
        id: 7,
        edns: true,
    }
    .judge(input);
    let Some(message) = Message::parse(input) else {
        return;
    };
    let entries = || message.answers().chain(message.authority());
    for record in entries().filter_map(|entry| entry.to_record().ok()) {
        dns_names::formats::record::data_text(&record.data);
    }
    let records: Vec<_> = entries()
        .filter_map(|entry| entry.to_opaque().ok())
        .collect();
    let query = Query::parse(b"\0\x07\0\0\0\x01\0\0\0\0\0\0\x01a\x01b\0\0\x01\0\x01");
    let reply = Reply {
        query: &query.expect("a query"),
        transport: Transport::Tcp,
        recursion: true,
    };
    let (counts, mut out) = ([records.len(), 0, 0], Vec::new());
    let borrowed = records.iter().map(Record::borrowed);
    if reply.compressed(ResponseCode::NoError.into(), counts, borrowed, &mut out)
        == dns_wire::Fit::Whole
    {
        let written = Message::scan(&out).expect("a header").answers();
        assert!(
            written
                .map(|entry| entry.to_opaque())
                .eq(records.into_iter().map(Ok))
        );
    }
}
