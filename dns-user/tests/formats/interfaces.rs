//! NetBox's tables, and others with a row for each interface.

use crate::{parse, read, sample};

#[test]
fn a_row_is_named_by_its_dns_name_or_else_its_interface() {
    read(sample("netbox.csv"))
        .has(&[
            "node1-idrac 10.0.1.1",
            "head 10.1.0.1",
            "node1 10.1.1.1",
            "node1-eno1 ~10.1.1.1",
            "node1-ib 10.2.1.1",
            "node1 fd00:1::1:1",
            "node1-eno1 ~fd00:1::1:1",
        ])
        .warns(&[]);
}

#[test]
fn the_primary_row_is_the_host() {
    read("address,device,virtual_machine,interface,is_primary,dns_name\n\
          10.2.0.1/16,n1,,ib0,false,\n10.1.0.1/16,n1,,eth0.7,TRUE,\n10.1.0.2/16,,vm,eth0,,wiki.example.edu\n")
        .has(&["n1-ib0 10.2.0.1", "n1 10.1.0.1", "n1-eth0-7 ~10.1.0.1", "wiki.example.edu 10.1.0.2", "vm ~10.1.0.2"])
        .warns(&[]);
}

#[test]
fn a_dns_name_that_is_the_hosts_own_beats_the_order() {
    read(
        "Parent,Interface,IP Address,DNS name\nn1,ib0,10.2.0.1,\nn1,eth0,10.1.0.1,n1.hpc.cluster\n",
    )
    .has(&["n1-ib0 10.2.0.1", "n1 10.1.0.1"]);
}

#[test]
fn the_list_of_interfaces_has_the_host_under_device() {
    read("Name,Device,Enabled,Parent,IP Addresses\neth0,n1,True,,\"10.1.0.1/16,10.1.0.9/16\"\neth1,n1,True,,\n\
          eth0.5,n1,True,eth0,10.5.0.1/24\n")
        .has(&["n1 10.1.0.1", "n1-eth0 ~10.1.0.1", "n1-eth0 ~10.1.0.9", "n1-eth0-5 10.5.0.1"])
        .warns(&[]);
}

#[test]
fn what_an_export_lists_without_a_name_or_an_address_is_no_fault() {
    read("Name,Status,Tenant,Site,IP Address\nPatch panel 1,Active,,A,\n,Active,,A,\nn1,Active,,A,10.1.0.1/16\n")
        .has(&["n1 10.1.0.1"])
        .warns(&[]);
    read("IP Address,VRF,DNS name\n10.1.0.1/16,,www\n10.1.0.2/16,,www\n10.1.0.3/16,,\n")
        .has(&["www 10.1.0.1", "www 10.1.0.2"])
        .warns(&[]);
    read("Hostname,Tenant,IP\nn1,physics,\n").warns(&[(2, "no address")]);
}

#[test]
fn a_faulty_address_does_not_move_the_host_to_its_next_interface() {
    read("host,interface,ip\nn1,eth0,10.1.0.300\nn1,ib0,10.2.0.1\n,eth0,10.1.0.2\n")
        .has(&["n1-ib0 10.2.0.1"])
        .warns(&[(2, "not an address"), (4, "lacks a name")]);
}

#[test]
fn a_node_table_with_an_interface_column_keeps_its_other_names() {
    read("host,nic,ip,bmc_ip,alias\nn1,,10.1.0.1,10.3.0.1,login\n")
        .has(&["n1-bmc 10.3.0.1", "n1 10.1.0.1", "login ~10.1.0.1"])
        .warns(&[]);
}

#[test]
fn neither_a_bmc_nor_a_fabric_becomes_the_host_by_its_place_in_an_export() {
    for (rows, entries) in [
        (
            "10.0.5.4,n4-bmc,n4,Management\n10.1.0.4,,n4,eth0",
            ["n4-bmc 10.0.5.4", "n4 10.1.0.4", "n4-eth0 ~10.1.0.4"],
        ),
        (
            "10.0.5.4,n4.ipmi.hpc.cluster,n4,mgmt0\n10.1.0.4,,n4,eth0",
            ["n4.ipmi 10.0.5.4", "n4 10.1.0.4", "n4-eth0 ~10.1.0.4"],
        ),
        (
            "10.0.0.4,n4.ib.hpc.cluster,n4,ib0\n10.1.0.4,n4.eth.hpc.cluster,n4,eth0",
            ["n4.ib 10.0.0.4", "n4.eth 10.1.0.4", "n4 ~10.1.0.4"],
        ),
        (
            "10.0.0.4,,n4,ib0\nfe80::4/64,,n4,eth0\n10.1.0.4,,n4,eth0\n10.9.0.1,,Rack 3 PDU,eth0",
            ["n4-ib0 10.0.0.4", "n4 10.1.0.4", "n4-eth0 ~10.1.0.4"],
        ),
    ] {
        read(format!("IP Address,DNS name,Parent,Interface\n{rows}\n"))
            .has(&entries)
            .warns(&[]);
    }
}

#[test]
fn a_full_name_on_every_row_belongs_to_one_interface() {
    read("Hostname,FQDN,Interface,IP\nn1,n1.hpc.cluster,bmc,10.3.0.1\nn1,n1.hpc.cluster,bmc,fd03::1\n\
          n1,n1.hpc.cluster,eth0,10.1.0.1\nn1,n1.hpc.cluster,ib0,10.2.0.1\n")
        .has(&["n1-bmc 10.3.0.1", "n1-bmc fd03::1", "n1 10.1.0.1", "n1-ib0 10.2.0.1"])
        .warns(&[]);
}

#[test]
fn a_name_before_a_chassis_or_a_model_is_the_host() {
    for other in ["Parent", "Device"] {
        read(format!("Name,{other},NIC,IP\nn1,r650,eth0,10.1.0.1\n"))
            .has(&["n1 10.1.0.1", "n1-eth0 ~10.1.0.1"]);
    }
}

#[test]
fn an_export_is_known_without_its_tenants() {
    for table in [
        "address,status,dns_name\n10.1.0.1/16,active,n1\n10.1.0.2/16,reserved,\n",
        "Name,Status,Site,Rack,Primary IP\nn1,Active,A,1,10.1.0.1/16\npp1,Active,A,1,\n",
    ] {
        read(table).has(&["n1 10.1.0.1"]).warns(&[]);
    }
}

#[test]
fn a_row_known_only_by_its_dns_name_keeps_its_other_networks() {
    for headings in [
        "DNS_NAME,STATUS,IP",
        "DNS name,Status,IP Address",
        "FQDN,Tenant,IP",
    ] {
        let mut read = read(format!("{headings},BMC_IP\nn1,up,10.1.0.1,10.3.0.1\n"));
        read.entries.sort();
        read.has(&["n1 10.1.0.1", "n1-bmc 10.3.0.1"]).warns(&[]);
    }
}

#[test]
fn a_status_and_a_rack_do_not_hide_an_emptied_cell_of_a_node_table() {
    for table in [
        "Name,Status,Site,Rack,IP\nn1,up,A,1,10.1.0.1\nn2,up,A,1,\n",
        "DNS_NAME,STATUS,ADMIN_IP\nn1,up,10.1.0.1\nn2,up,\n",
    ] {
        read(table).has(&["n1 10.1.0.1"]).warns(&[(3, "skipped")]);
    }
}

#[test]
fn a_fabrics_address_is_the_host_sooner_than_a_shared_one() {
    read("IP Address,Role,Parent,Interface\n10.1.0.100,VIP,n1,eth0\n10.2.0.1,,n1,ib0\n")
        .has(&["n1-eth0 ~10.1.0.100", "n1 10.2.0.1", "n1-ib0 ~10.2.0.1"])
        .warns(&[]);
}

#[test]
fn a_repeated_name_takes_the_other_family_from_no_fabric() {
    let table = |interface| {
        format!("Hostname,FQDN,Interface,IP\nn1,n1,eth0,10.1.0.1\nn1,n1,{interface},fd02::1\n")
    };
    read(table("ib0")).has(&["n1 10.1.0.1", "n1-ib0 fd02::1"]);
    read(table("eth1")).has(&["n1 10.1.0.1", "n1 fd02::1"]);
}

#[test]
fn a_repeated_name_in_another_domain_belongs_to_one_interface_too() {
    read(
        "Hostname,FQDN,Interface,IP\nn1,n1.example.edu,bmc,10.3.0.1\n\
          n1,n1.example.edu,eth0,10.1.0.1\nn1,n1.example.edu,ib0,10.2.0.1\n",
    )
    .has(&[
        "n1-bmc 10.3.0.1",
        "n1.example.edu 10.1.0.1",
        "n1 ~10.1.0.1",
        "n1-ib0 10.2.0.1",
    ])
    .warns(&[]);
}

#[test]
fn a_wildcard_is_a_record_beside_the_rows_names() {
    const HEADER: &str = "IP Address,VRF,Parent,Interface,DNS name\n";
    read(format!(
        "{HEADER}10.1.0.1/16,,n1,eth0,*.Apps.hpc.cluster\n10.1.0.2/16,,,,*.pods\n\
         10.1.0.3/16,,n1,,*.web.hpc.cluster.\n10.1.0.4/16,,Load balancer,,*.lb\n"
    ))
    .has(&[
        "n1 10.1.0.1",
        "n1-eth0 ~10.1.0.1",
        "*.apps A 10.1.0.1",
        "*.pods A 10.1.0.2",
        "*.web A 10.1.0.3",
        "*.lb A 10.1.0.4",
    ])
    .warns(&[]);
    read(format!(
        "{HEADER}10.1.0.1/16,,n1!,eth0,*.apps\n10.1.0.4/16,,,,*.a b\n"
    ))
    .warns(&[(2, "not a host name"), (3, "not a host name")]);
    let outside = parse(
        format!("{HEADER}10.1.0.1/16,,n1,eth0,*.example.org\n"),
        None,
    )
    .unwrap();
    assert!(outside.notes[0].contains("wildcard outside the domain"));
}
