use crate::{Read, read, read_files, sample};

#[test]
fn lists_pair_by_position_and_the_controller_gets_an_srv_record() {
    read(sample("slurm.conf"))
        .has(&[
            "node1 10.1.1.1",
            "node2 10.1.1.2",
            "r1g1 10.1.2.8",
            "gpu08 ~10.1.2.8",
            "r1g2 10.1.2.9",
            "gpu09 ~10.1.2.9",
            "head 10.1.0.1",
            "_slurmctld._tcp SRV 0 0 6817 head.",
        ])
        .warns(&[]);
}

#[test]
fn a_node_without_an_address_refers_to_a_name() {
    read("NodeName=a\nNodeName=b NodeHostname=h\nNodeName=c[1-2] NodeAddr=gw\nNodeName=d NodeHostname=i NodeAddr=d-ib")
        .has(&["a -> a", "b -> h", "c1 -> gw", "c2 -> gw", "d -> d-ib", "i -> d-ib"]);
}

#[test]
fn case_blanks_quotes_comments_and_continuations_follow_slurm() {
    read("nodename = \"a,b\" Reason=\"x NodeAddr=y\" Comment=\\#1 \\ # more\n  NODEADDR= 10.1.0.[1-2] # NodeAddr=z\n")
        .has(&["a 10.1.0.1", "b 10.1.0.2"])
        .warns(&[]);
}

#[test]
fn controllers_are_ranked_in_order_on_the_configured_port() {
    let expected = [
        "a 10.1.0.1",
        "_slurmctld._tcp SRV 0 0 7000 a.",
        "_slurmctld._tcp SRV 1 0 7000 b.",
        "b -> b",
    ];
    read("SlurmctldHost=a(10.1.0.1)\nSlurmctldHost=b\nSlurmctldPort=7000-7003").has(&expected);
    read("BackupController=b\nControlAddr=10.1.0.1\nControlMachine=a\nSlurmctldPort=7000")
        .has(&expected);
}

#[test]
fn a_faulty_line_costs_only_itself() {
    read("NodeName=a[1-3] NodeAddr=10.1.0.[1-2]\nNodeName=b[2-1]\nNodeName=c[1-2] NodeAddr=10.1.0.[255-256]\n\
          NodeName=c1 NodeAddr=10.1.0.9\nNodeName=d NodeAddr=10.1.0.010\nnonsense\nNodeAddr=10.1.0.7\nNodeName=e NodeAddr=localhost")
        .has(&["c1 10.1.0.255"])
        .warns(&[
            (1, "lists 3 but NodeAddr lists 2"),
            (2, "descends"),
            (3, "\"10.1.0.256\" is not an address"),
            (4, "duplicate"),
            (5, "leading zero"),
            (6, "Key=value"),
            (7, "does not start with NodeName"),
            (8, "loopback"),
        ]);
}

#[test]
fn includes_nest_expand_the_cluster_name_and_keep_their_own_lines() {
    let reading = read_files(&[
        (
            "slurm.conf",
            "ClusterName=Demo\ninclude %c.conf\nNodeName=c NodeAddr=10.1.0.3\n",
        ),
        (
            "demo.conf",
            "NodeName=a NodeAddr=10.1.0.1\nInclude inventory\n",
        ),
        (
            "inventory",
            "\u{feff}NodeName=b NodeAddr=10.1.0.2\r\nNodeName=[\r\n",
        ),
    ])
    .unwrap();
    assert_eq!(reading.files.len(), 3);
    assert!(
        reading
            .describe(reading.statements[2].place)
            .ends_with("slurm.conf:3")
    );
    Read::new(&reading)
        .has(&["a 10.1.0.1", "b 10.1.0.2", "c 10.1.0.3"])
        .warns(&[(2, "brackets")]);
}

#[test]
fn a_missing_include_fails_the_file() {
    let error = read_files(&[("slurm.conf", "ClusterName=a\nInclude nodes.conf")]).unwrap_err();
    let error = error.to_string();
    assert!(error.contains("slurm.conf:2: cannot read") && error.contains("nodes.conf: No such"));
}

#[test]
fn a_controller_on_localhost_gives_nodes_nothing_to_find() {
    for controller in ["localhost", "localhost(127.0.0.1)", "127.0.0.1"] {
        read(format!("SlurmctldHost={controller}\n"))
            .has(&[])
            .warns(&[]);
    }
}

#[test]
fn the_older_keys_give_the_controllers_address_too() {
    read("ControlMachine=a,b\nControlAddr=vip\nBackupController=c\nBackupAddr=c-int\n").has(&[
        "_slurmctld._tcp SRV 0 0 6817 vip.",
        "_slurmctld._tcp SRV 1 0 6817 c-int.",
        "vip -> vip",
        "c -> c-int",
    ]);
}

#[test]
fn scontrols_plain_output_is_read_whatever_its_free_text_says() {
    let text = sample("scontrol.txt");
    for text in [
        text.replace("\n   ", " "),
        format!("$ scontrol show nodes\n{text}"),
        text,
    ] {
        assert_eq!(read(text), read(sample("scontrol.json")));
    }
}

#[test]
fn a_controller_that_is_a_node_too_keeps_the_nodes_address() {
    read("SlurmctldHost=head(10.1.0.1)\nNodeName=head NodeAddr=10.2.0.1\n")
        .has(&[
            "head 10.2.0.1",
            "slurmctld0 ~10.1.0.1",
            "_slurmctld._tcp SRV 0 0 6817 slurmctld0.",
        ])
        .warns(&[]);
}
