use std::fs;

use fabricdns::testing::read_file;

use crate::{Read, domain, error, parse, read, read_files, read_tree, sample};

#[test]
fn the_samples_are_read_without_a_warning() {
    read(sample("dnsmasq.conf"))
        .has(&[
            "head 10.1.0.1",
            "head fd00:1::1",
            "node1 10.1.1.1",
            "node2 10.1.1.2",
            "login CNAME head.",
            "_slurmctld._tcp SRV 0 0 6817 head.",
            "apps A 10.1.0.50",
            "*.apps A 10.1.0.50",
        ])
        .warns(&[]);
    read(sample("dnsmasq.leases"))
        .has(&["node1 10.1.1.1", "node2 10.1.1.2", "node1 fd00:1::1:1"])
        .warns(&[]);
    read(sample("dhcp-hosts"))
        .has(&["node1 10.1.1.1", "node1 fd00:1::1:1", "node2 10.1.1.2"])
        .warns(&[]);
}

#[test]
fn a_reservation_needs_a_name_and_an_address_in_any_order() {
    read(
        "dhcp-host = 02:00:00:00:00:01 , 10.1.0.1 , \"n1\" , 3600 # n9,10.1.0.9
         dhcp-host=id:*,net:a,tag:b,20-80:00:*,45M,n2,[fd00::2],[::2]
         dhcp-host=02:00:00:00:00:03,n3,infinite
         dhcp-host=02:00:00:00:00:04,10.1.0.4
         dhcp-host=02:00:00:00:00:05,n5,10.1.0.5,ignore
         dhcp-host=02:00:00:00:00:06,,6a,10.1.0.6,",
    )
    .has(&["n1 10.1.0.1", "n2 fd00::2", "6a 10.1.0.6"])
    .warns(&[]);
}

#[test]
fn the_name_of_a_service_may_have_blanks() {
    read("ptr-record=_http._tcp.lab,\"Our Page._http._tcp.lab\"")
        .has(&[r"_http._tcp.lab PTR our\032page._http._tcp.lab."]);
}

#[test]
fn a_domain_holds_for_its_range_wherever_it_is_given() {
    let settings = "dhcp-host=n1,10.1.0.1\ndhcp-host=n2,10.2.0.1\ndhcp-host=n3,10.3.0.9\n\
                    cname=www.lab,n1\nsrv-host=_a._tcp,n2\naddn-hosts=hosts\nexpand-hosts\n\
                    domain=lab\ndomain=ib.lab,10.2.0.0/16,local\ndomain=bmc.lab,10.3.0.5,10.3.0.9";
    let hosts = "10.2.0.4 n4 four n4.hpc.cluster";
    Read::new(&read_files(&[("a", settings), ("hosts", hosts)]).unwrap())
        .has(&[
            "n4.ib.lab 10.2.0.4",
            "four.ib.lab ~10.2.0.4",
            "n4 ~10.2.0.4",
            "n1.lab 10.1.0.1",
            "n2.ib.lab 10.2.0.1",
            "n3.bmc.lab 10.3.0.9",
            "www.lab CNAME n1.lab.",
            "_a._tcp.lab SRV 0 0 1 n2.ib.lab.",
        ])
        .warns(&[]);
    assert!(error("domain=lab,10.2.0.0/33").contains("inventory:1: the domain's range"));
}

#[test]
fn a_faulty_line_is_skipped_and_never_quoted() {
    let text = "no-hosts\nno-resolv
        dhcp-host=n1,10.1.0.300
        dhcp-host=s3cret!,10.1.0.2
        dhcp-hots=s3cret,10.1.0.3
        host-record=n4,10.1.0.4x
        txt-record=a,\"s3cret
        srv-host=_a._tcp,n1,s3cret
        address=/b/s3cret
        dhcp-option=43,\"s3cret
        dhcp-host=n5,10.1.0.5";
    let reading = parse(text, None).unwrap();
    Read::new(&reading).has(&["n5 10.1.0.5"]).warns(&[
        (3, "is not an address"),
        (4, "not valid in DNS"),
        (5, "no option of dnsmasq"),
        (6, "is not an address"),
        (7, "never closed"),
        (8, "no number"),
        (9, "is not an address"),
    ]);
    assert!(!format!("{reading:?}").contains("s3cret"));

    let good = "dhcp-host=n1,10.1.0.1\ndhcp-host=n2,10.1.0.2\ndhcp-host=n3,10.1.0.3\n\
                host-record=n4,10.1.0.4\ndhcp-host=gone,10.1.0.9";
    let kept = reading.keeping(&parse(good, None).unwrap()).unwrap();
    let mut entries = Read::new(&kept).entries;
    entries.sort();
    assert_eq!(entries, [1, 2, 3, 4, 5].map(|n| format!("n{n} 10.1.0.{n}")));
}

#[test]
fn other_options_are_noted_once_with_their_equivalents() {
    let text = "server=10.0.0.53\nserver=10.0.0.54\nserver=/corp/10.0.0.1\nlocal=/lan/\n\
                domain-needed\nbogus-priv\nlocalise-queries\naddress=/ads.example/0.0.0.0\n\
                enable-tftp\nconf-script=/bin/false\ndnssec";
    let reading = parse(text, None).unwrap();
    Read::new(&reading).has(&[]).warns(&[]);
    let expected = [
        (":1: server", "--upstream"),
        (":3: server", "`zones`"),
        (":4: local", "`never`"),
        (":5: domain-needed", "bare_labels = false"),
        (":6: bogus-priv", "`never`"),
        (":7: localise-queries", "localize = true"),
        (":8: address", "`never`"),
        (":10: conf-script", "not run"),
        (":11: dnssec", "no equivalent"),
        ("no-hosts", "--inventory /etc/hosts"),
    ];
    let notes = reading.notes;
    assert_eq!(notes.len(), expected.len(), "{notes:#?}");
    for (option, advice) in expected {
        let is_it = |note: &String| note.contains(option) && note.contains(advice);
        assert!(notes.iter().any(is_it), "{option} in {notes:#?}");
    }
}

#[test]
fn each_included_file_is_read_once_and_copies_never() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::create_dir(path("d")).unwrap();
    let names = ["b", "a.conf", "c.rpmsave", ".d", "e~", "#f#"];
    for (number, name) in (1..).zip(names) {
        let text = format!("conf-dir=.,*.none\ndhcp-host=n{number},10.1.0.{number}");
        fs::write(path("d").join(name), text).unwrap();
    }
    let read = |name| Read::new(&read_file(&path(name), None, &domain()).unwrap());
    let with = |text: &str| {
        fs::write(path("main"), text).unwrap();
        read("main")
    };
    let both = ["n2 10.1.0.2", "n1 10.1.0.1"];
    with("conf-dir=d,.rpmsave\nconf-file=d/b\nconf-file=main\nconf-file=").has(&both);
    with("conf-dir=d/,*.conf").has(&both[..1]);
    read("d").has(&both);
    assert!(error("conf-file=/no/such/file").contains("inventory:1: cannot read /no/such/file"));
}

#[test]
fn a_missing_hosts_file_is_warned_of_and_a_missing_lease_file_is_not() {
    read("addn-hosts=/no/hosts\ndhcp-leasefile=/no/leases\nhost-record=n1,10.1.0.1")
        .has(&["n1 10.1.0.1"])
        .warns(&[(1, "/no/hosts is missing")]);
}

#[test]
fn a_lease_takes_no_name_that_is_given_elsewhere_or_is_foreign() {
    let settings = "dhcp-leasefile=l\nhost-record=head,10.1.0.1\ndhcp-host=n2,10.1.0.2";
    let leases = "0 02:00:00:00:00:01 10.1.9.1 head *
                  0 02:00:00:00:00:02 10.1.0.2 n2 *
                  0 20- 10.1.9.3 n3 ff:00:00
                  0 02:00:00:00:00:04 10.1.9.4 localhost *
                  0 02:00:00:00:00:05 10.1.9.5 bank.example *
                  vendorclass 10.1.9.3 50:58:45";
    let read = Read::new(&read_files(&[("a", settings), ("l", leases)]).unwrap());
    read.has(&["head 10.1.0.1", "n2 10.1.0.2", "n3 10.1.9.3"]);
    assert_eq!(read.warnings.len(), 1);
    assert!(read.warnings[0].contains("l:5: the lease of 10.1.9.5"));
}

#[test]
fn the_settings_of_other_programs_are_not_taken_for_dnsmasq() {
    for text in [
        "[all:vars]\ndomain=lab\nuser=root",
        "port\n",
        "a=1\nb=2\nuser=c",
    ] {
        assert!(parse(text, None).map_or(true, |reading| reading.notes.is_empty()));
    }
}

#[test]
fn a_client_cannot_take_the_name_of_an_alias() {
    let leases = "0 02:00:00:00:00:01 10.1.0.8 login *\n0 02:00:00:00:00:02 10.1.0.9 n9 *\n";
    let settings = "cname=login,head\ndhcp-leasefile=leases\n";
    Read::new(&read_files(&[("conf", settings), ("leases", leases)]).unwrap())
        .has(&["n9 10.1.0.9", "login CNAME head."])
        .warns(&[]);
}

#[test]
fn a_file_that_a_package_left_does_not_decide_the_format_of_a_directory() {
    let leftover = ("dnsmasq.conf.rpmsave", "domain=hpc.cluster\nexpand-hosts\n");
    for hosts in ["10-nodes", "nodes"] {
        let read = read_tree("", &[(hosts, "10.1.0.1 n1\n"), leftover]);
        read.unwrap().has(&["n1 10.1.0.1"]);
    }
}
