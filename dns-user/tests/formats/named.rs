use std::path::Path;

use dns_names::formats;
use fabricdns::testing::{Disk, read_file};

use crate::{Read, domain, error, parse, read, read_files};

const HEAD: &str = "@ SOA ns admin 1 2 3 4 5\n";

fn without_soas(files: &[(&str, &str)]) -> Read {
    let mut read = Read::new(&read_files(files).unwrap());
    read.entries.retain(|entry| !entry.contains(" SOA "));
    read
}

#[test]
fn the_sample_gives_what_its_zone_file_does() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/inventories");
    let [named, zone] = ["named.conf", "hpc.cluster.zone"]
        .map(|name| Read::new(&read_file(&examples.join(name), None, &domain()).unwrap()));
    assert!(!named.entries.is_empty());
    assert_eq!(named, zone);
}

#[test]
fn only_primary_zones_of_other_machines_are_read() {
    let settings = r#"/* zone "no" { type master; file "no"; }; */ // and " this
        include "/no/such/rndc.key"; # {
        key k { algorithm hmac-sha256; secret "a//b/*c#};"; };
        controls { inet 127.0.0.1 allow { localhost; } keys { k; }; };
        logging { channel c { file "log" versions 3 size 5m; }; };
        options { response-policy { zone "rpz" policy given; }; forwarders { 10.0.0.53; }; };
        zone "." { type hint; file "none"; };
        zone localhost { type master; file "none"; allow-update { none; }; };
        zone "localhost.localdomain" IN { type master; file "none"; };
        zone "1.0.0.127.in-addr.arpa" { type master; file "none"; };
        zone "0.in-addr.arpa" { type master; file "none"; };
        zone "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa" {
            type master; file "none"; };
        zone "bind" chaos { type master; file "none"; };
        zone "copy" { type slave; masters { 10.0.0.1; }; file "none"; };
        ZONE a.lab. in{file "db";TYPE Primary;};
        include "*.part";"#;
    let files = [
        ("named.conf", settings),
        ("b.part", r#"zone "b.lab" { type master; file db; };"#),
        ("db", &format!("{HEAD}n1 A 10.1.0.1")),
    ];
    without_soas(&files)
        .has(&["n1.a.lab 10.1.0.1", "n1.b.lab ~10.1.0.1"])
        .warns(&[]);
    let notes = read_files(&files).unwrap().notes;
    assert_eq!(notes.len(), 3, "{notes:#?}");
    assert!(notes[1].contains("named.conf:6: forwarders") && notes[2].contains("transfer"));
}

#[test]
fn the_first_view_that_has_a_zone_gives_it() {
    let settings = r#"view inside { zone lab { type master; file "in"; }; };
        view "outside" IN {
            zone lab { type master; file "out"; };
            zone shared { in-view inside; };
        };"#;
    let files = [("a", settings), ("in", &format!("{HEAD}n1 A 10.1.0.1"))];
    without_soas(&files).has(&["n1.lab 10.1.0.1"]).warns(&[]);
    assert!(read_files(&files).unwrap().notes[0].contains("a:3: lab has another file"));
}

#[test]
fn of_the_names_of_an_address_the_host_is_the_one_that_its_ptr_gives() {
    let settings = "zone lab { type master; file f; };
                    zone 10.in-addr.arpa { type master; file r; };";
    let forward = format!("{HEAD}@ A 10.1.0.1\nhead A 10.1.0.1\nn2 A 10.1.0.2\nn2 A 10.1.0.1");
    let reverse = format!("{HEAD}1.0.1 PTR head.lab.");
    without_soas(&[("a", settings), ("f", &forward), ("r", &reverse)]).has(&[
        "lab ~10.1.0.1",
        "head.lab 10.1.0.1",
        "n2.lab 10.1.0.2",
        "n2.lab A 10.1.0.1",
        "1.0.1.10.in-addr.arpa PTR head.lab.",
    ]);
}

#[test]
fn a_zone_file_may_be_missing_but_must_not_hold_another_zone() {
    read("zone lab {\ntype master; file \"/no/db\"; };").warns(&[(1, "/no/db is missing")]);
    let files = [
        ("a", "zone lab { type master; file db; };"),
        ("db", "other. SOA ns admin 1 2 3 4 5"),
    ];
    let error = read_files(&files).unwrap_err().to_string();
    assert!(
        error.ends_with("db: there is no SOA record for lab"),
        "{error}"
    );
}

#[test]
fn damaged_syntax_fails_the_file_by_its_line_and_is_never_quoted() {
    for (text, cause) in [
        ("key k {\nsecret \"s3cret; };", "3: a quote is never closed"),
        ("key k { secret s3cret;", "2: a brace is never closed"),
        ("s3cret; };", "2: a brace is closed"),
        ("/* s3cret", "2: a comment is never closed"),
        ("s3cret", "2: a semicolon is missing"),
        (
            "zone a { type master\nfile \"s3cret\"; };",
            "2: a semicolon",
        ),
        (
            "include \"s3cret\"\nzone a { type hint; };",
            "2: a semicolon",
        ),
        ("zone a { type s3cret; };", "2: the zone has no known type"),
        (
            "zone a { primary; file a; };",
            "2: the zone has no known type",
        ),
        (
            "zone a { primary s3cret; file a; };",
            "2: the zone has no known type",
        ),
        ("zone \"s3cret!é\" { type master; };", "2: the zone's name"),
        (&"a {".repeat(200), "limit of 128 levels"),
        (&"a ".repeat(70_000), "limit of 65536 words"),
    ] {
        let error = error(format!("options {{ }};\n{text}"));
        assert!(
            error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
    }
    let cycle = read_files(&[("a", "include \"a\";")]).unwrap_err();
    assert!(cycle.to_string().contains("includes itself"));
    assert!(
        parse("// Nothing yet.\n", None)
            .unwrap()
            .statements
            .is_empty()
    );
}

#[test]
fn an_origin_holds_until_the_file_gives_another() {
    let text = format!("{HEAD}1.0 PTR n1.hpc.cluster.\n$ORIGIN 2\n1 PTR n2.hpc.cluster.");
    let (origin, path) = ("1.10.in-addr.arpa".parse().unwrap(), Path::new("db"));
    let parse = |text: &str| {
        formats::parse_zone(&Disk::default(), text.as_bytes(), path, &origin, &domain())
    };
    assert_eq!(
        Read::new(&parse(&text).unwrap()).entries[1..],
        [
            "1.0.1.10.in-addr.arpa PTR n1.",
            "1.2.1.10.in-addr.arpa PTR n2."
        ]
    );
    assert!(parse("10.1.0.1 n1").is_err());
}

#[test]
fn a_child_zone_hides_what_its_parent_has_within_it() {
    let settings = "zone lab { type master; file a; }; zone sub.lab { type master; file b; };";
    let parent = format!("{HEAD}sub NS x.sub\nx.sub A 10.1.0.78\nn1 A 10.1.0.1");
    let child = format!("{HEAD}x A 10.1.0.79");
    without_soas(&[("named.conf", settings), ("a", &parent), ("b", &child)])
        .has(&["n1.lab 10.1.0.1", "x.sub.lab 10.1.0.79"])
        .warns(&[]);
}

#[test]
fn localdomain_is_read_if_it_is_the_domain() {
    let directory = tempfile::tempdir().unwrap();
    let (settings, zone) = (directory.path().join("conf"), directory.path().join("db"));
    std::fs::write(&settings, "zone localdomain { type master; file db; };").unwrap();
    std::fs::write(zone, format!("{HEAD}head A 10.1.0.1")).unwrap();
    for (domain, statements, notes) in [("localdomain", 2, 0), ("hpc.cluster", 0, 1)] {
        let reading = read_file(&settings, None, &domain.parse().unwrap()).unwrap();
        assert_eq!(
            (reading.statements.len(), reading.notes.len()),
            (statements, notes)
        );
    }
}

#[test]
fn a_private_key_that_a_zone_includes_by_mistake_is_not_quoted() {
    let zone = format!("{HEAD}$INCLUDE K.private");
    // A digit makes it look like a TTL.
    for key in ["Key: c2VjcmV0c2VjcmV0\n", "Key: 9c2VjcmV0c2VjcmV\n"] {
        let read = without_soas(&[("db", &zone), ("K.private", key)]);
        assert!(
            matches!(&read.warnings[..], [only] if !only.contains("c2Vj")),
            "{read:?}"
        );
    }
}
