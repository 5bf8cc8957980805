//! Sizes, EDNS, and messages that are odd or broken.

use RecordType::{A, SRV};
use ResponseCode::{FormErr, NoError, NotImp, Refused};
use dns_wire::Query;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

fn site() -> Site {
    Site::new(&["10.1.1.1 node1\n"])
}

fn opt(payload: u16, ttl: u32, options: &[u8]) -> Vec<u8> {
    let len = (options.len() as u16).to_be_bytes();
    [
        &[0, 0, 41][..],
        &payload.to_be_bytes(),
        &ttl.to_be_bytes(),
        &len,
        options,
    ]
    .concat()
}

fn cookie(len: u8) -> Vec<u8> {
    [vec![0, 10, 0, len], vec![7; len.into()]].concat()
}

/// An A query with these additional records.
fn query(name: &str, additional: &[Vec<u8>]) -> Vec<u8> {
    let mut query = question(name, A).to_vec().unwrap();
    query[11] = additional.len() as u8;
    [query, additional.concat()].concat()
}

fn code(query: &[u8]) -> ResponseCode {
    site().reply(Transport::Udp, query).metadata.response_code
}

fn addresses(name: &str, count: u32) -> String {
    (0..count)
        .map(|n| format!("{name} A 10.7.{}.{}\n", n / 256, n % 256))
        .collect()
}

#[test]
fn a_reply_has_exactly_the_layout_of_the_kernels() {
    let mut query = query("Node1", &[opt(4096, 0xc040, &cookie(8))]);
    query[..4].copy_from_slice(&[0x12, 0x34, 0x01, 0x70]);
    let expected: [&[u8]; 4] = [
        b"\x12\x34\x85\x90\0\x01\0\x01\0\0\0\x01",
        b"\x05Node1\0\0\x01\0\x01",
        b"\xc0\x0c\0\x01\0\x01\0\0\x01\x2c\0\x04\x0a\x01\x01\x01",
        b"\0\0\x29\x04\xd0\0\0\x80\0\0\0",
    ];
    assert_eq!(
        site().send(CLIENT, Transport::Udp, &query).1,
        expected.concat()
    );
}

#[test]
fn a_reply_is_truncated_exactly_at_the_clients_limit() {
    for (payload, most) in [(None, 29), (Some(0), 29), (Some(800), 47), (Some(4096), 74)] {
        let edns: Vec<_> = payload
            .map(|payload| opt(payload, 0, &[]))
            .into_iter()
            .collect();
        for (count, expected) in [(most, (false, most)), (most + 1, (true, 0))] {
            let site = Site::new(&[&zone(&addresses("pool", count))]);
            let reply = site.reply(Transport::Udp, &query("pool.hpc.cluster", &edns));
            assert_eq!(
                (reply.metadata.truncation, reply.answers.len() as u32),
                expected
            );
            assert_eq!(reply.edns.is_some(), payload.is_some());
        }
    }
}

#[test]
fn the_largest_address_set_fits_over_tcp_behind_a_cname_too() {
    let long = "p".repeat(63);
    let site = Site::new(&[&zone(&format!(
        "short CNAME {long}\n{}",
        addresses(&long, 2000)
    ))]);
    let reply = site.reply(Transport::Tcp, &query("short.hpc.cluster", &[]));
    assert_eq!(reply.answers.len(), 2001);
    assert_eq!(
        reply.answers[2000].to_string(),
        format!("{long}.hpc.cluster. 300 IN A 10.7.7.207")
    );
}

#[test]
fn the_srv_records_of_ten_slurm_controllers_fit_in_512_bytes() {
    let records: String = (0..10)
        .map(|n| format!("_slurmctld._tcp SRV {n} 0 6817 controller{n}\n"))
        .collect();
    assert_eq!(
        Site::new(&[&zone(&records)])
            .data("_slurmctld._tcp.hpc.cluster", SRV)
            .len(),
        10
    );
}

#[test]
fn a_cookie_must_have_a_legal_length() {
    for len in 0..=41 {
        let expected = if len == 8 || (16..=40).contains(&len) {
            NoError
        } else {
            FormErr
        };
        assert_eq!(
            code(&query("node1", &[opt(1232, 0, &cookie(len))])),
            expected,
            "{len}"
        );
    }
}

#[test]
fn a_broken_opt_record_gets_formerr_with_an_opt_record() {
    let overrun = opt(1232, 0, &[0, 100, 0, 9, 1]);
    for additional in [vec![opt(1232, 0, &[]); 2], vec![overrun]] {
        let reply = site().reply(Transport::Udp, &query("node1", &additional));
        assert_eq!(reply.metadata.response_code, FormErr);
        assert!(reply.edns.is_some() && reply.queries.len() == 1);
    }
}

#[test]
fn a_later_edns_version_gets_badvers_whatever_its_options() {
    assert_eq!(
        u16::from(code(&query("node1", &[opt(1232, 1 << 16, &[9])]))),
        16
    );
}

#[test]
fn a_malformed_query_gets_formerr() {
    let good = query("node1", &[]);
    let with_name = |name: &[u8]| [&good[..12], name, &[0, 1, 0, 1]].concat();
    let mut two_questions = [&good[..], &good[12..]].concat();
    two_questions[5] = 2;
    for bad in [
        good[..12].to_vec(),
        good[..good.len() - 1].to_vec(),
        [&good[..], &[0]].concat(),
        with_name(&[0xc0, 12]),
        with_name(&[0x41, 0]),
        with_name(&[b"\x01a".repeat(128), vec![0]].concat()),
        query("node1", &[[b"\x01a".to_vec(), opt(1232, 0, &[])].concat()]),
        two_questions,
    ] {
        assert_eq!(code(&bad), FormErr, "{bad:?}");
    }
}

#[test]
fn other_classes_are_refused_and_other_opcodes_not_implemented() {
    let mut chaos = query("node1", &[]);
    *chaos.last_mut().unwrap() = 3;
    assert_eq!(code(&chaos), Refused);
    for opcode in [1, 2, 3, 6, 15] {
        let mut other = query("node1", &[]);
        other[2] = opcode << 3;
        assert_eq!(code(&other), NotImp);
    }
}

#[test]
fn transfers_notifies_updates_and_signed_queries_are_handed_over() {
    let with_opcode = |opcode: u8| {
        let mut message = query("hpc.cluster", &[]);
        message[2] = opcode << 3;
        message
    };
    let signed = query("node1", &[vec![0, 0, 250, 0, 255, 0, 0, 0, 0, 0, 0]]);
    let axfr = question("hpc.cluster", RecordType::AXFR).to_vec().unwrap();
    for message in [with_opcode(4), with_opcode(5), signed, axfr] {
        assert_eq!(
            site().send(CLIENT, Transport::Tcp, &message).0,
            Action::Transfer
        );
    }
}

#[test]
fn responses_and_sources_that_are_not_one_socket_get_nothing() {
    let (site, good) = (site(), query("node1", &[]));
    for source in [
        "10.1.1.1:0",
        "255.255.255.255:53",
        "224.0.0.251:5353",
        "[ff02::1]:53",
        "0.0.0.0:68",
    ] {
        assert_eq!(
            site.send(source, Transport::Udp, &good),
            (Action::Ignore(Reason::BadAddress), vec![])
        );
    }
    let response = site.send(CLIENT, Transport::Udp, &good).1;
    for message in [&response, &good[..11]] {
        assert_eq!(
            site.send(CLIENT, Transport::Udp, message),
            (Action::Ignore(Reason::NotAQuery), vec![])
        );
    }
}

#[test]
fn every_reply_to_a_mutated_query_is_well_formed() {
    let (site, mut random) = (site(), StdRng::seed_from_u64(8906));
    let good = query("node1.hpc.cluster", &[opt(1232, 0, &cookie(8))]);
    for _ in 0..20_000 {
        let mut mutated = good.clone();
        for _ in 0..random.random_range(1..4) {
            mutated[random.random_range(2..good.len())] = random.random();
        }
        mutated.truncate(random.random_range(0..3 * good.len()));
        let (action, reply) = site.send(CLIENT, Transport::Udp, &mutated);
        if let Action::Reply(_) = action {
            let again = Query::parse(&[&reply[..2], &[0], &reply[3..]].concat()).unwrap();
            assert!(
                !again.is_malformed && reply[..2] == mutated[..2],
                "{mutated:?}"
            );
        }
    }
}
