//! dhcpd.conf and Kea.

use crate::{Read, error, parse, read, read_files, sample};

#[test]
fn the_samples_are_read_without_a_warning() {
    for name in ["dhcpd.conf", "kea-dhcp4.conf"] {
        let hosts = ["node1 10.1.1.1", "node2 10.1.1.2"];
        read(sample(name)).has(&hosts).warns(&[]);
    }
}

#[test]
fn dhcpd_names_a_host_by_ddns_hostname_then_host_name_then_label() {
    read(
        r##"option pair code 9 = { unsigned integer 8, text };
        key omapi { algorithm hmac-md5; secret a//b==; }
        zone lab. { primary 10.1.0.1; key omapi; }
        class "pxe" { match if substring (option vendor-class-identifier, 0, 9) = "PXE#}"; }
        shared-network eth0 { subnet 10.1.0.0 netmask 255.255.0.0 { group {
            host a { option host-name "b"; ddns-hostname "n1"; fixed-address 10.1.0.1; }
            HOST "a" { Option Host-Name n2; FIXED-ADDRESS 10.1.0.2,10.2.0.2; }
            host n3.lab {
                if option user-class = "iPXE" { option host-name "no"; } else { filename "x"; }
                ddns-hostname = concat("a", option host-name);
                option host-name = host-decl-name;
                host-identifier option dhcp6.client-id 00:01:02;
                fixed-address6 fd00::3;
            }
        } } }
        # host n4 { fixed-address 10.1.0.4; }
        host "no address!" { hardware ethernet 02:00:00:00:00:05; }
        host n6 { fixed-address n1.hpc.cluster; }"##,
    )
    .has(&[
        "n1 10.1.0.1",
        "n2 10.1.0.2",
        "n2 10.2.0.2",
        "n3.lab fd00::3",
        "n6 -> n1",
    ])
    .warns(&[]);
}

#[test]
fn a_declaration_that_dhcpd_wrote_replaces_the_earlier_one() {
    read(
        r#"host a { dynamic; fixed-address 10.1.0.1; }
        host b { dynamic; fixed-address 10.1.0.2; }
        host a { dynamic; fixed-address 10.1.0.3; supersede server.ddns-hostname = "n1"; }
        host b { dynamic; deleted; }"#,
    )
    .has(&["n1 10.1.0.3"]);
}

#[test]
fn a_dhcpd_conf_of_nothing_but_includes_is_told_from_named_conf() {
    let hosts = "host n1 { fixed-address 10.1.0.1; }";
    let reading = read_files(&[("a", "include \"b\";"), ("b", hosts)]).unwrap();
    Read::new(&reading).has(&["n1 10.1.0.1"]);
}

#[test]
fn a_faulty_dhcpd_host_is_skipped_and_a_lost_semicolon_fails_the_file() {
    let text = "host n1 {\nfixed-address 10.1.0.1x; }\nhost s3cret! { fixed-address 10.1.0.2; }";
    let reading = parse(text, None).unwrap();
    Read::new(&reading).warns(&[(2, "is not an address"), (3, "not valid in DNS")]);
    assert!(!format!("{reading:?}").contains("s3cret"));
    assert_eq!(reading.faults.len(), 2);
    for text in [
        "host n1 { hardware ethernet 02:00:00:00:00:01\nfixed-address 10.1.0.1; }",
        "host n1 { fixed-address 10.1.0.1\nnext-server 10.1.0.9; }",
        "host a { option host-name \"n1\"\nnext-server 10.1.0.9; }",
        "authoritative\nhost n1 { fixed-address 10.1.0.1; }",
    ] {
        let error = error(format!("max-lease-time 1;\n{text}"));
        assert!(error.contains("2: a semicolon is missing"), "{error}");
    }
}

#[test]
fn kea_qualifies_a_name_by_the_nearest_suffix() {
    read(
        r#"{ "Dhcp6": { "t1-percent": .5, "t2-percent": 08.e-1,
          "shared-networks": [{ "ddns-qualifying-suffix": "lab", "subnet6": [
            { "reservations": [
                { "hostname": "n1", "ip-addresses": ["fd00::1", "fd00::2"] },
                { "hostname": "n2.LAB", "ip-addresses": ["fd00::3"] },
                { "hostname": "n3.example.", "ip-addresses": ["fd00::4"] },
                { "hostname": "", "ip-addresses": ["fd00::5"] },
                { "hostname": "no address!" } ] },
            { "reservations": [{ "hostname": "n4", "ip-addresses": ["fd00::6"] }],
              "ddns-qualifying-suffix": "" } ] }],
          "reservations": [{ "hostname": "n5.rack", "ip-addresses": ["fd00::7"] }],
          "dhcp-ddns": { "qualifying-suffix": "old." } } }"#,
    )
    .has(&[
        "n1.lab fd00::1",
        "n1.lab fd00::2",
        "n2.lab fd00::3",
        "n3.example fd00::4",
        "n4 fd00::6",
        "n5.rack.old fd00::7",
    ])
    .warns(&[]);
}

#[test]
fn kea_includes_keep_their_own_lines() {
    let main = r#"/* é
        <?include "none"?> */ { "Dhcp4": { "comment": "a, ] // <?include \"none\"?>",
        "reservations": [ <?include "part"?>,, # "
          { "hostname": "n3", "ip-address": "s3cret" },
        ], } }"#;
    let part = r#"// first
        { "hostname": "n1", "ip-address": "10.1.0.1" },
        { "hostname": "s3cret!", "ip-address": "10.1.0.2" },"#;
    let reading = read_files(&[("main", main), ("part", part)]).unwrap();
    let read = Read::new(&reading);
    read.has(&["n1 10.1.0.1"]);
    assert!(read.warnings[0].contains("part:3: a hostname"), "{read:?}");
    assert!(
        read.warnings[1].contains("main:4: ip-address of n3"),
        "{read:?}"
    );
    assert!(!format!("{reading:?}").contains("s3cret"));
}

#[test]
fn damaged_kea_json_fails_by_its_line_and_is_never_quoted() {
    for (text, cause) in [
        (
            "\"subnet4\": \"s3cret\" } }",
            "2: a key is repeated, or its value",
        ),
        ("\"password\": s3cret } }", "2: the JSON is malformed"),
        ("\"password\": \"s3cret\"", "2: the JSON is cut short"),
        ("} } /* s3cret", "2: a comment or a quote"),
        ("/ s3cret } }", "2: a slash"),
        ("<?include s3cret?> } }", "2: this is not of the form"),
        (&"[".repeat(200), "limit of 128 levels"),
    ] {
        let error = error(format!("{{ \"Dhcp4\": {{\n{text}"));
        assert!(
            error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn a_dhcpd_conf_is_known_by_an_include_with_a_zone_for_updates() {
    let files = [
        ("conf", "include \"ddns\"; include \"hosts\";"),
        ("ddns", "zone hpc.cluster. { primary 127.0.0.1; key k; }"),
        ("hosts", "host n1 { fixed-address 10.1.0.1; }"),
    ];
    Read::new(&read_files(&files).unwrap()).has(&["n1 10.1.0.1"]);
}

#[test]
fn keas_settings_are_read_within_a_reply_and_refused_elsewhere() {
    let server = r#"{"Dhcp4": {"reservations": [{"hostname": "n1", "ip-address": "10.1.0.1"}]}}"#;
    read(format!(r#"{{"arguments": {server}, "result": 0}}"#)).has(&["n1 10.1.0.1"]);
    assert!(error(format!(r#"{{"other": {server}}}"#)).contains("neither Dhcp4"));
}
