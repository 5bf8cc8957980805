use crate::{Read, error, parse, read, read_files, sample};

#[test]
fn wildcards_and_glue_are_served_but_are_no_hosts() {
    read(sample("hpc.cluster.zone"))
        .has(&[
            "hpc.cluster SOA ns1. admin. 1 3600 600 86400 5",
            "hpc.cluster NS ns1.",
            "ns1 10.1.0.2",
            "head 10.1.0.1",
            "head TXT \"rack 1; slot 40\"",
            "node1 10.1.1.1",
            "node2 10.1.1.2",
            "login CNAME head.",
            "_ldap._tcp SRV 0 0 389 head.",
            "*.apps A 10.1.0.80",
            "lab NS ns.lab.",
            "ns.lab A 10.1.9.53",
        ])
        .warns(&[]);
}

#[test]
fn the_zone_is_that_of_the_soa() {
    let soa = "Site. 60 IN SOA ns admin (\n 1 ; serial\n 2 3 4 5 )\n";
    read(format!(
        "{soa}a A 10.1.0.1\nb.other. A 10.1.0.2\n{soa}other. SOA a b 1 2 3 4 5\n"
    ))
    .has(&["site SOA ns.site. admin.site. 1 2 3 4 5", "a.site 10.1.0.1"])
    .warns(&[(9, "one zone"), (5, "outside the zone site")]);
}

#[test]
fn a_ttl_comes_from_the_record_then_the_directive_then_the_record_before() {
    let text =
        "a A 10.1.0.1\nb 7 A 10.1.0.2\nc A 10.1.0.3\n$TTL 1h\nd IN 9 A 10.1.0.4\ne A 10.1.0.5";
    let statements = parse(text, None).unwrap().statements;
    let ttls: Vec<_> = statements.iter().map(|statement| statement.ttl).collect();
    assert_eq!(ttls, [None, Some(7), Some(7), Some(9), Some(3600)]);
}

#[test]
fn a_faulty_line_costs_only_itself() {
    read("a A 10.1.0.1\nb..c A 10.1.0.2\n  AAAA fd00::2\nd A 10.1.0.010\n  AAAA fd00::4\ne TXT \"open\n$NO 1\nf WHAT 1\nlocalhost A 127.0.0.1\ng A 10.1.0.7 )\n# note (\nh A 10.1.0.8")
        .has(&["a 10.1.0.1", "d fd00::4", "h 10.1.0.8"])
        .warns(&[
            (2, "empty label"),
            (3, "no valid name comes before"),
            (4, "leading zero"),
            (6, "quote"),
            (7, "directive"),
            (8, "record type"),
            (10, "parenthesis"),
        ]);
}

#[test]
fn what_would_change_the_meaning_of_the_zone_fails_the_file() {
    for (line, cause) in [
        ("a DNAME b.example.", "DNAME"),
        ("a TYPE39 \\# 1 00", "DNAME"),
        ("@ DNSKEY 257 3 13 AAAA", "signed zones"),
        ("a RRSIG A 13 3 300 1 1 1 . AAAA", "signed zones"),
        ("@ SOA ns admin 1 2 3", "a field is missing"),
        ("@ SOA ns admin ( 1 2 3 4 5\na A 10.1.0.1", "never closed"),
        ("$ORIGIN a..b", "empty label"),
        ("7 PTR a.hpc.cluster.", "$ORIGIN"),
    ] {
        let error = error(format!("$TTL 60\n{line}\n"));
        assert!(
            error.starts_with("inventory:2: ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn generate_takes_steps_offsets_widths_and_bases() {
    read("$GENERATE 8-10/2 n${1,3} A 10.1.0.$\n$GENERATE 15-15 x${0,2,x} MX \"0 n$\"\n$GENERATE 255-300 m$ A 10.1.0.$\n$GENERATE 2-1 a A 10.1.0.$")
        .has(&["n009 10.1.0.8", "n011 10.1.0.10", "x0f MX 0 n15.", "m255 10.1.0.255"])
        .warns(&[(3, "10.1.0.256"), (4, "not a range")]);
}

#[test]
fn an_include_has_its_own_origin() {
    let files = [
        ("zone", "$ORIGIN site\n$INCLUDE rack r1\nb A 10.1.0.2\n"),
        ("rack", "a A 10.1.0.1\n$ORIGIN x.\n"),
    ];
    Read::new(&read_files(&files).unwrap())
        .has(&["a.r1.site 10.1.0.1", "b.site 10.1.0.2"])
        .warns(&[]);
}
