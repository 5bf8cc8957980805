//! What each kind of name gets.

use std::net::IpAddr;

use RecordType::{A, AAAA, ANY, MX, NS, PTR, SOA};
use ResponseCode::{NXDomain, NoError, Refused, ServFail};
use dns_names::inventory::{Edit, EditedRecord, Role};

use super::*;

const HOSTS: &str = "\
10.1.1.9 node1 login
10.1.1.2 node1
fd00:1::1 node1
10.1.1.3 node2
10.1.1.4 bmc.rack1.hpc.cluster
192.0.2.7 license.example.edu
";

#[test]
fn a_host_has_every_address_of_the_family_in_inventory_order() {
    let site = Site::new(&[HOSTS]);
    assert_eq!(site.data("node1.hpc.cluster", A), ["10.1.1.9", "10.1.1.2"]);
    assert_eq!(site.data("node1.hpc.cluster", AAAA), ["fd00:1::1"]);
}

#[test]
fn the_letter_case_of_the_question_is_echoed() {
    let reply = Site::new(&[HOSTS]).ask("NoDe2.HPC.cluster", A);
    assert_eq!(reply.queries[0].name.to_ascii(), "NoDe2.HPC.cluster.");
    assert_eq!(reply.answers[0].name.to_ascii(), "NoDe2.HPC.cluster.");
}

#[test]
fn aaaa_for_an_ipv4_host_is_nodata() {
    assert_eq!(
        Site::new(&[HOSTS]).negative("node2.hpc.cluster", AAAA),
        NoError
    );
}

#[test]
fn an_unknown_name_in_the_zone_is_nxdomain() {
    assert_eq!(
        Site::new(&[HOSTS]).negative("node1.hpc.cluster.hpc.cluster", A),
        NXDomain
    );
}

#[test]
fn a_name_with_only_names_below_it_is_nodata() {
    assert_eq!(
        Site::new(&[HOSTS]).negative("rack1.hpc.cluster", A),
        NoError
    );
}

#[test]
fn a_bare_label_has_the_addresses_of_a_known_host_and_nothing_else() {
    let site = Site::new(&[HOSTS]);
    assert_eq!(site.data("node2", A), ["10.1.1.3"]);
    assert_eq!(site.negative("node2", AAAA), NoError);
    assert!(site.forwards("node2", MX) && site.forwards("node3", A));
}

#[test]
fn an_alias_has_address_records_of_its_own() {
    let reply = Site::new(&[HOSTS]).ask("login.hpc.cluster", A);
    let records: Vec<_> = reply.answers.iter().map(ToString::to_string).collect();
    assert_eq!(records, ["login.hpc.cluster. 300 IN A 10.1.1.9"]);
}

#[test]
fn a_pointer_is_the_first_name_given_and_resolves_back() {
    let site = Site::new(&[HOSTS, "10.1.1.9 later\n"]);
    for (address, record_type) in [("10.1.1.9", A), ("fd00:1::1", AAAA)] {
        assert_eq!(site.data(&pointer(address), PTR), ["node1.hpc.cluster."]);
        assert!(
            site.data("node1.hpc.cluster", record_type)
                .contains(&address.into())
        );
    }
}

#[test]
fn by_default_each_private_subnet_with_a_host_is_a_reverse_zone() {
    let site = Site::new(&[HOSTS]);
    assert_eq!(site.negative(&pointer("10.1.1.200"), PTR), NXDomain);
    assert_eq!(site.negative(&pointer("fd00:1::200"), PTR), NXDomain);
    assert!(site.forwards(&pointer("10.1.2.1"), PTR));
    assert_eq!(
        site.data(&pointer("192.0.2.7"), PTR),
        ["license.example.edu."]
    );
    assert!(site.forwards(&pointer("192.0.2.8"), PTR));
}

#[test]
fn a_reverse_subnet_may_have_any_prefix_length() {
    let mut rules = Rules::default();
    rules.reverse.subnets = ["10.4.0.0/22", "10.5.0.64/26"]
        .map(|s| s.parse().unwrap())
        .into();
    let site = Site::with(&rules, LayerKind::Local, &[HOSTS]);
    for inside in ["10.4.3.255", "10.5.0.64", "10.5.0.127"] {
        assert_eq!(site.negative(&pointer(inside), PTR), NXDomain);
    }
    for outside in ["10.4.4.0", "10.5.0.63", "10.5.0.128", "10.1.1.200"] {
        assert!(site.forwards(&pointer(outside), PTR), "{outside}");
    }
    assert_eq!(site.data(&pointer("10.1.1.3"), PTR), ["node2.hpc.cluster."]);
}

#[test]
fn a_foreign_name_is_ours_but_its_domain_is_not() {
    let site = Site::new(&[HOSTS]);
    assert_eq!(site.data("license.example.edu", A), ["192.0.2.7"]);
    assert_eq!(site.negative("license.example.edu", AAAA), NoError);
    for other in ["example.edu", "www.example.edu", "a.license.example.edu"] {
        assert!(site.forwards(other, A), "{other}");
    }
}

#[test]
fn the_apex_has_an_soa_and_a_name_server_with_the_served_address() {
    let site = Site::new(&[HOSTS]);
    assert_eq!(
        site.data("hpc.cluster", SOA),
        ["ns1.hpc.cluster. admin.hpc.cluster. 7 3600 600 86400 5"]
    );
    assert_eq!(site.data("hpc.cluster", NS), ["ns1.hpc.cluster."]);
    assert_eq!(site.data("ns1.hpc.cluster", A), ["10.1.0.1"]);
}

#[test]
fn addresses_that_other_machines_cannot_use_are_skipped() {
    let site =
        Site::new(&["127.0.1.1 head\nfe80::1 near\n224.0.0.1 all\n0.0.0.0 none\n10.1.1.1 node1\n"]);
    for host in ["head", "near", "all", "none"] {
        assert_eq!(site.negative(&format!("{host}.hpc.cluster"), A), NXDomain);
    }
    assert!(site.warns(&["source0:1", "head"]), "{:?}", site.warnings);
}

#[test]
fn underscores_and_leading_digits_are_served() {
    let site = Site::new(&["10.1.1.1 gpu_1\n10.1.1.2 2nd\n"]);
    assert_eq!(site.data("gpu_1.hpc.cluster", A), ["10.1.1.1"]);
    assert_eq!(site.data("2nd.hpc.cluster", A), ["10.1.1.2"]);
    assert!(site.warns(&["gpu_1", "underscore"]) && !site.warns(&["2nd"]));
}

#[test]
fn an_edit_wins_and_then_the_source_listed_first() {
    let mut site = Site::new(&["10.1.1.1 node1\n", "10.1.1.2 node1\n"]);
    assert_eq!(site.data("node1.hpc.cluster", A), ["10.1.1.1"]);
    assert!(site.warns(&["source0:1", "source1:1"]));

    let record = EditedRecord {
        data: IpAddr::from([10, 1, 1, 3]).into(),
        ttl: None,
        role: Role::Host,
    };
    let edit = Edit {
        sets: [(A.into(), vec![record])].into(),
        sequence: 0,
    };
    let changes = vec![("node1.hpc.cluster".parse().unwrap(), Some(edit))];
    let (edited, _) = site.snapshot.inventory().with_changes(&changes).unwrap();
    site.snapshot = site.snapshot.next(edited, 8);
    assert_eq!(site.data("node1.hpc.cluster", A), ["10.1.1.3"]);
    assert!(site.data("hpc.cluster", SOA)[0].contains(" 8 "));
}

#[test]
fn another_name_is_forwarded_only_with_rd_and_an_upstream() {
    let mut site = Site::new(&[HOSTS]);
    assert!(site.forwards("www.example.org", A));
    for (recursion, desired) in [(true, false), (false, true), (false, false)] {
        site.policy.recursion = recursion;
        let mut query = question("www.example.org", A);
        query.metadata.recursion_desired = desired;
        let header = site
            .reply(Transport::Udp, &query.to_vec().unwrap())
            .metadata;
        assert_eq!(
            (header.response_code, header.authoritative),
            (Refused, false)
        );
        assert_eq!(
            (header.recursion_available, header.recursion_desired),
            (recursion, desired)
        );
    }
}

#[test]
fn a_client_outside_allow_is_refused() {
    let site = Site::new(&[HOSTS]);
    for (name, record_type) in [
        ("node1.hpc.cluster", A),
        ("example.org", A),
        ("hpc.cluster", RecordType::AXFR),
    ] {
        let query = question(name, record_type).to_vec().unwrap();
        let (action, reply) = site.send("192.0.2.1:4000", Transport::Udp, &query);
        assert_eq!(action, Action::Reply(Reason::NotAllowed));
        assert_eq!(reply.len(), query.len());
        assert_eq!(
            Message::from_vec(&reply).unwrap().metadata.response_code,
            Refused
        );
    }
}

#[test]
fn any_gets_one_type_only() {
    assert_eq!(
        Site::new(&[HOSTS]).data("node1.hpc.cluster", ANY),
        ["10.1.1.9", "10.1.1.2"]
    );
}

#[test]
fn a_referral_is_authoritative_only_for_cnames_before_it() {
    let site = Site::new(&[&zone(
        "sub NS ns.sub\nns.sub A 10.9.0.1\nlink CNAME a.sub\n",
    )]);
    for (name, aliases) in [("a.sub.hpc.cluster", 0), ("link.hpc.cluster", 1)] {
        let reply = site.ask(name, A);
        assert_eq!(
            (reply.metadata.authoritative, reply.answers.len()),
            (aliases > 0, aliases)
        );
        assert_eq!(
            reply.authorities[0].to_string(),
            "sub.hpc.cluster. 300 IN NS ns.sub.hpc.cluster."
        );
        assert_eq!(reply.additionals[0].data.to_string(), "10.9.0.1");
    }
}

#[test]
fn a_cname_to_a_foreign_name_is_handed_to_the_forwarder_if_there_is_one() {
    let mut site = Site::new(&[&zone("repo CNAME mirror.example.org.\n")]);
    let Action::Forward(forwarding) = site.action(&question("repo.hpc.cluster", A)) else {
        panic!("not forwarded");
    };
    assert_eq!(
        (forwarding.name.to_string(), forwarding.chain.len()),
        ("mirror.example.org".into(), 1)
    );
    site.policy.recursion = false;
    assert_eq!(site.data("repo.hpc.cluster", A), ["mirror.example.org."]);
}

#[test]
fn an_expired_zone_is_servfail() {
    let site = Site::with(
        &Rules::default(),
        LayerKind::Expired,
        &[&zone("node1 A 10.1.1.1\n")],
    );
    let header = site.ask("node1.hpc.cluster", A).metadata;
    assert_eq!(
        (header.response_code, header.authoritative),
        (ServFail, false)
    );
}
