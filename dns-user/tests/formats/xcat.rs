use crate::{parse, read, sample};

const HEADER: &str = "#node,ip,hostnames,otherinterfaces,comments,disable\n";

#[test]
fn a_stanza_gives_the_node_its_other_interfaces_and_its_nics() {
    read(sample("xcat.stanza"))
        .has(&[
            "node1 10.1.1.1",
            "first ~10.1.1.1",
            "node1-bmc 10.3.1.1",
            "node1-ib 10.2.1.1",
            "fast1 ~10.2.1.1",
            "node1-ib2 10.4.1.1",
        ])
        .warns(&[]);
}

#[test]
fn only_nodes_are_hosts_however_their_stanzas_are_written() {
    read("compute:\n objtype=group\n ip=|\\D+(\\d+)|10.1.0.($1)|\nnodes:\n objtype=network\n\
          a:\nip = \"10.1.0.1\"\nobjtype = node\nnicips=eth0!10.1.0.1,ib0!10.2.0.1\nnichostnameprefixes.ib0=ib-\n\
          b:\n objtype=node\n usercomment=see:\n")
        .has(&["a 10.1.0.1", "a-eth0 ~10.1.0.1", "ib-a 10.2.0.1", "b -> b"])
        .warns(&[]);
    read("Object name: a\n    groups=all\n    ip=10.1.0.1\n").has(&["a 10.1.0.1"]);
}

#[test]
fn a_faulty_stanza_costs_only_itself_and_is_not_quoted() {
    let faulty = read(
        "a:\n objtype=node\n ip=10.1.0.1\nhunter2\n objtype=node\n ip=10.1.0.2\n\
         c:\n objtype=node\n ip=hunter2\n nicips.ib0=10.2.0.3\nhunter2!:\n objtype=node\n",
    );
    faulty.has(&["a 10.1.0.1", "c-ib0 10.2.0.3"]).warns(&[
        (4, "neither"),
        (5, "does not start with a host name"),
        (7, "ip of c"),
        (11, "does not start with a host name"),
    ]);
    assert!(!format!("{faulty:?}").contains("hunter2"));
}

#[test]
fn the_hosts_table_has_other_interfaces_even_without_an_address() {
    read(format!(
        "{HEADER}\"a\",,,\"-ib!fd00::1, sw:10.3.0.1\",,\"0\"\n\"b\",\"10.1.0.2\",\"x y\",\"-ib:10.2\",,\"No\"\n\
         \"c\",\"10.1.0.3\",,,,\"false\"\n"
    ))
    .has(&["a-ib fd00::1", "sw 10.3.0.1", "b 10.1.0.2", "x ~10.1.0.2", "y ~10.1.0.2"])
    .warns(&[(3, "otherinterfaces of b")]);
}

#[test]
fn expressions_get_one_warning_that_names_their_rows() {
    let rows =
        "\"compute\",\"|n(\\d+)|10.1.0.($1+0)|\",,,,\n\"gpu\",,,\"/g(.*)/-ib:10.2.0.$1/\",,\n";
    let reading = parse(format!("{HEADER}{rows}"), None).unwrap();
    let [warning] = reading.warnings.summary().try_into().unwrap();
    let parts = ["inventory:2: compute", "inventory:3: gpu", "lsdef -z"];
    assert!(parts.iter().all(|part| warning.contains(part)), "{warning}");
    assert!(reading.statements.is_empty());
}

#[test]
fn an_interface_that_is_a_node_too_costs_no_row() {
    read(
        "#node,ip,hostnames,otherinterfaces,comments,disable\nn1-bmc,10.3.0.1,,,,\n\
          n1,10.1.0.1,,-bmc:10.3.0.1,,\nn2,10.1.0.2,,n1-bmc:10.3.0.2,,\n",
    )
    .has(&[
        "n1-bmc 10.3.0.1",
        "n1 10.1.0.1",
        "n1-bmc 10.3.0.1",
        "n2 10.1.0.2",
    ])
    .warns(&[(4, "name skipped")]);
}
