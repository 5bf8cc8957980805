use crate::{error, parse, read, sample};

#[test]
fn each_network_device_and_bmc_gets_a_name() {
    read(sample("warewulf.conf"))
        .has(&[
            "node1 10.1.1.1",
            "node1-default ~10.1.1.1",
            "node1-eno1 ~10.1.1.1",
            "node1 fd00:1::1:1",
            "node1-default ~fd00:1::1:1",
            "node1-eno1 ~fd00:1::1:1",
            "node1-ib 10.2.1.1",
            "node1-ib0 ~10.2.1.1",
            "node1-bmc 10.3.1.1",
        ])
        .warns(&[]);
}

#[test]
fn profiles_nest_and_the_later_one_wins() {
    read(
        "
nodeprofiles:
  base: {profiles: [rack], primary network: z, network devices: {z: {device: old}}}
  rack: {profiles: [base], network devices: {a: {device: eth9}}}
  late: {network devices: {z: {device: eth0.100}}}
  empty:
nodes:
  001:
    profiles: [rack, late, empty, absent]
    network devices: {a: {device: a, ipaddr: 10.2.0.1}, z: {ipaddr: 10.1.0.1/16}, unused: }
",
    )
    .has(&[
        "001-a 10.2.0.1",
        "001 10.1.0.1",
        "001-z ~10.1.0.1",
        "001-eth0-100 ~10.1.0.1",
    ])
    .warns(&[]);
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    read("nodeprofiles:\n  p: {network devices: {n: &net {device: d}}}\nnodes:\n  a:\n    network devices:\n      n: {<<: *net, ipaddr: 10.1.0.1}\n")
        .has(&["a 10.1.0.1", "a-n ~10.1.0.1", "a-d ~10.1.0.1"]);
}

#[test]
fn a_faulty_node_costs_only_itself_and_is_not_quoted() {
    let faulty = read(
        "nodes:\n  hunter2!: {}\n  b:\n  c:\n    ipmi:\n      ipaddr: 10.3.0.1\n        hunter2\n    network devices: {n: {ipaddr: 10.1.0.3}}\n",
    );
    faulty.has(&["c 10.1.0.3", "c-n ~10.1.0.3"]).warns(&[
        (2, "not valid"),
        (3, "no address"),
        (6, "ipaddr of c-bmc"),
    ]);
    assert!(!format!("{faulty:?}").contains("hunter2"));
}

#[test]
fn a_yaml_error_gives_the_line_but_never_the_text() {
    for node in [
        "{ipmi: hunter2}",
        "{ipmi: {password: *hunter2}}",
        "{ipmi: {password: hunter2: x: y}}",
        "{ipmi: {password: \"hunter2\\q\"}}",
        "{hunter2: 1, hunter2: 2}",
        "[hunter2]",
    ] {
        let error = error(format!("nodes:\n  a: {node}\n"));
        assert!(
            error.starts_with("inventory:2: ") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_password_stays_hidden_when_another_format_is_forced() {
    for format in dns_names::formats::names() {
        for name in [
            "warewulf.conf",
            "ansible.json",
            "ansible.ini",
            "ansible.yml",
            "xcat.stanza",
        ] {
            let outcome = format!("{:?}", parse(sample(name), Some(format)));
            assert!(!outcome.contains("not-a-real"), "{outcome}");
        }
    }
}

#[test]
fn a_file_cut_before_its_nodes_is_not_an_empty_cluster() {
    assert!(error("nodeprofiles:\n  default: {}\n").contains("no `nodes:`"));
    read("nodeprofiles: {}\nnodes: {}\n").has(&[]).warns(&[]);
}

#[test]
fn a_nodes_flag_beats_its_profiles() {
    let own_address = |flags: [&str; 2]| {
        let [b, c] = flags;
        let text = format!(
            "WW_INTERNAL: 43\nnodeprofiles:\n  default: {{network devices: {{b: {{primary: 'true'}}}}}}\n\
             nodes:\n  n:\n    network devices:\n      a: {{ipaddr: 10.1.0.1}}\n      \
             b: {{ipaddr: 10.2.0.1, {b}}}\n      c: {{ipaddr: 10.3.0.1, {c}}}\n"
        );
        let entries = read(text).entries;
        entries.into_iter().find(|e| e.starts_with("n ")).unwrap()
    };
    assert_eq!(own_address(["", ""]), "n 10.2.0.1");
    assert_eq!(own_address(["primary: \"false\"", ""]), "n 10.1.0.1");
    assert_eq!(own_address(["", "primary: true"]), "n 10.3.0.1");
    assert_eq!(
        own_address(["default: false", "default: true"]),
        "n 10.3.0.1"
    );
}

#[test]
fn a_negated_profile_leaves_what_it_nests_and_4_6_has_no_implicit_one() {
    read(
        "
nodeprofiles:
  default: {network devices: {a: {device: never}}}
  inner: {network devices: {a: {device: kept}}}
  outer: {profiles: [inner], network devices: {a: {device: gone}}}
nodes:
  m: {profiles: [~outer, outer], network devices: {a: {ipaddr: 10.1.0.1}}}
  n: {network devices: {a: {ipaddr: 10.1.0.2}}}
",
    )
    .has(&[
        "m 10.1.0.1",
        "m-a ~10.1.0.1",
        "m-kept ~10.1.0.1",
        "n 10.1.0.2",
        "n-a ~10.1.0.2",
    ]);
}

#[test]
fn a_slip_that_leaves_the_primary_network_to_chance_gets_a_warning() {
    let networks = "network devices: {ib: {ipaddr: 10.2.0.1}, mgmt: {ipaddr: 10.1.0.1}}";
    for slip in ["profiles: [defualt]", "primary network: mgnt"] {
        read(format!(
            "nodeprofiles: {{}}\nnodes:\n  n1:\n    {slip}\n    {networks}\n"
        ))
        .warns(&[(3, "does not exist")]);
    }
}
