//! Ansible's INI and YAML files and its directories. `tests/cases` has the order of precedence.

use crate::{Read, error, read, read_tree, sample};

/// The host `n.site` with this `ansible_host`, among some variables.
fn with_template(template: &str) -> Read {
    read(format!(
        "all:\n  hosts:\n    n.site:\n      ansible_host: {template:?}\n  vars:\n    \
         a: {{b: [x, {{c: 10.1.0.1}}], n: 10.1.0.2}}\n    whole: '{{{{ a.b }}}}'\n    net: 10.1\n    \
         loop: '{{{{ loop }}}}'\n    secret: !vault |\n      $ANSIBLE_VAULT;1.1;AES256\n      hunter2\n"
    ))
}

#[test]
fn an_ini_file_has_ranges_ports_and_inherited_variables() {
    read(sample("ansible.ini"))
        .has(&[
            "head 10.1.0.1",
            "node1 10.1.1.1",
            "node2 10.1.1.2",
            "portal01 -> head",
            "portal02 -> head",
        ])
        .warns(&[]);
    read(
        "[g] # all\n; old\n[a:b]-n nics=\"[{'ip': '10.1.0.1'}]\" ansible_host='{{ nics.0.ip }}'\n",
    )
    .has(&["a-n 10.1.0.1", "b-n 10.1.0.1"]);
}

#[test]
fn only_an_unquoted_hash_starts_a_comment() {
    read("a x='#' y=\\# z=\"\\\"#\" ansible_host=10.1.0.1#it's old\n").has(&["a 10.1.0.1"]);
}

#[test]
fn a_host_may_have_an_empty_value_of_any_kind() {
    read("g:\n  hosts: {a: '', b: [], c: {}, d: }\n")
        .has(&["a -> a", "b -> b", "c -> c", "d -> d"])
        .warns(&[]);
}

#[test]
fn bluebanquises_variables_give_interfaces_aliases_and_the_bmc() {
    read(sample("ansible.yml"))
        .has(&[
            "head 10.1.0.1",
            "node1 10.1.1.1",
            "node1-net-admin ~10.1.1.1",
            "node1-ib 10.2.1.1",
            "first ~10.1.1.1",
            "bnode1 10.3.1.1",
        ])
        .warns(&[]);
}

#[test]
fn yaml_is_read_in_all_the_forms_that_ansible_takes() {
    for text in [
        "nodes: {hosts: {no: {ansible_host: 10.1.0.1}}}\n",
        "{\"nodes\": {\"hosts\": {\"no\": {\"ansible_host\": \"10.1.0.1\"}}}}",
        "---\nempty:\ng:\n    vars: {ansible_host: 10.1.0.1, t: .inf, 7: ~, null: 1}\n    hosts: 'no'\n    children:\n",
        "g:\n  hosts:\n    no:\n      ansible_host: 10.1.0.9\n      ansible_host: !unsafe 10.1.0.1\n",
    ] {
        read(text).has(&["no 10.1.0.1"]).warns(&[]);
    }
    read("g:\n  hosts:\n    001: {ansible_host: 10.1.0.9}\n    001: {ansible_host: 10.1.0.1}\n")
        .has(&["001 10.1.0.1"])
        .warns(&[(4, "given twice")]);
}

#[test]
fn hosts_that_are_meant_to_share_an_address_are_aliases() {
    read("[g]\na\nb\nc:2222 ansible_host=10.1.0.1\nd ansible_host=10.1.0.1\n[g:vars]\nansible_host=10.1.0.1\n")
        .has(&["a 10.1.0.1", "b ~10.1.0.1", "c ~10.1.0.1", "d 10.1.0.1"]);
}

#[test]
fn a_template_that_only_looks_up_variables_is_filled() {
    for (template, address) in [
        ("{{a.b[1]['c']}}", "10.1.0.1"),
        ("{{ whole[-1].c }}", "10.1.0.1"),
        ("{{ a[inventory_hostname_short] }}", "10.1.0.2"),
        ("{{ net }}.{{ net }}", "10.1.10.1"),
    ] {
        with_template(template)
            .has(&[&format!("n.site {address}")])
            .warns(&[]);
    }
}

#[test]
fn any_other_template_gets_a_warning_that_does_not_quote_it() {
    for (template, cause) in [
        ("{{ a.n | default('hunter2') }}", "is not run"),
        ("{{ lookup('pipe', 'hunter2') }}", "is not run"),
        ("{% if hunter2 %}a{% endif %}", "is not run"),
        ("{{ hunter2", "is not run"),
        ("{{ a.hunter2 }}", "not set"),
        ("{{ loop }}", "refers to itself"),
        ("{{ loop.a }}", "refers to itself"),
        ("{{ secret }}", "in a vault"),
        ("{{ a }}", "not text"),
    ] {
        let read = with_template(template);
        read.has(&[]).warns(&[(4, cause)]);
        assert!(!format!("{read:?}").contains("hunter2"));
    }
}

#[test]
fn a_faulty_ini_line_costs_only_itself_and_is_not_quoted() {
    let faulty = read(
        "[g]\na ansible_host=10.1.0.1\nb password=\"hunter2\nc password=x hunter2\nd[1-2]\n\
         [g:vars]\nhunter2\n[g:children]\nx hunter2\n",
    );
    faulty.has(&["a 10.1.0.1"]).warns(&[
        (3, "closed quotes"),
        (4, "key=value pairs"),
        (5, "range"),
        (7, "not key=value"),
        (9, "group's name"),
    ]);
    assert!(!format!("{faulty:?}").contains("hunter2"));
}

#[test]
fn what_would_give_hosts_the_wrong_variables_fails_the_file() {
    for (text, cause) in [
        ("[g]\na\n[h:var]\nx=1\n", "inventory:3: the header"),
        ("[g]\na\n[h\nb\n", "inventory:3: the header"),
        ("[g:children]\nh\n[h:children]\ng\n", "cycle"),
        (
            "all:\n  hosts:\n    - a\n",
            "inventory:2: hosts must be a mapping",
        ),
        (
            "plugin: netbox.netbox.nb_inventory\ntoken: x\n",
            "plugin, which is not run",
        ),
        ("$ANSIBLE_VAULT;1.1;AES256\n3030\n", "vault"),
        ("[defaults]\ninventory = hosts\n", "not recognised"),
        ("- name: play\n  hosts: all\n", "not recognised"),
    ] {
        assert!(error(text).contains(cause), "{}", error(text));
    }
}

#[test]
fn ranges_and_templates_are_bounded() {
    assert!(error("[g]\nn[1:9999][1:9999]\n").contains("limit of 1048576 names"));
    let levels = (0..12).map(|n| format!("v{n}={}\n", format!("{{{{v{}}}}}", n + 1).repeat(50)));
    let levels: String = levels.collect();
    read(format!(
        "[g]\nn ansible_host={{{{v0}}}}\n[g:vars]\n{levels}v12=\n"
    ))
    .warns(&[(2, "limit")]);
}

#[test]
fn variables_beside_a_file_count_but_not_beside_a_listing() {
    let files = [
        ("hosts", "[g]\na\n"),
        ("list.json", "{\"_meta\": {}, \"g\": {\"hosts\": [\"a\"]}}"),
        ("group_vars/g/main.yml", "ansible_host: 10.1.0.1\n"),
        (
            "group_vars/g/vault.yml",
            "$ANSIBLE_VAULT;1.1;AES256\n3030\n",
        ),
        ("host_vars/unlisted.yml", "{ broken"),
    ];
    read_tree("hosts", &files)
        .unwrap()
        .has(&["a 10.1.0.1"])
        .warns(&[]);
    read_tree("list.json", &files).unwrap().has(&["a -> a"]);
}

#[test]
fn a_directory_passes_over_scripts_and_plugins_but_not_a_damaged_file() {
    let mut files = vec![
        ("a.ini", "a ansible_host=10.1.0.1\n"),
        ("cloud.py", "#!/usr/bin/python3\nprint('{}')\n"),
        ("netbox.yml", "plugin: netbox.netbox.nb_inventory\n"),
        ("notes.md", "Our hosts, by rack\n"),
    ];
    let read = read_tree("", &files).unwrap();
    let warnings = &read.has(&["a 10.1.0.1"]).warnings;
    assert!(warnings.len() == 2 && warnings.iter().all(|w| w.contains("is not run")));
    files.push(("host_vars/a.yml", "x: 1\npassword: \"hunter2\n"));
    let error = read_tree("", &files).unwrap_err().to_string();
    assert!(
        error.contains("a.yml:") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn a_directory_is_recognised_by_files_in_its_subdirectories() {
    let files = [(
        "cluster/nodes/a.yml",
        "g:\n  hosts:\n    a: {ansible_host: 10.1.0.1}\n",
    )];
    read_tree("", &files).unwrap().has(&["a 10.1.0.1"]);
}

#[test]
fn other_files_in_a_directory_do_not_decide_its_format() {
    let files = [
        (
            "README.md",
            "| Host | IP |\n| --- | --- |\n| a | 10.1.0.98 |\n",
        ),
        ("etc_hosts.txt", "10.1.0.99 a\n"),
        ("hosts", "a ansible_host=10.1.0.1\n"),
        ("site.yml", "---\n- hosts: all\n  roles: [base]\n"),
    ];
    for first in 0..2 {
        let read = read_tree("", &files[first..]).unwrap();
        let warnings = &read.has(&["a 10.1.0.1"]).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains("site.yml")));
    }
}

#[test]
fn a_piece_of_another_servers_settings_does_not_decide_the_format() {
    for text in [
        "all:\n  hosts:\n    a: {ansible_host: 10.1.0.1}\n  vars:\n    more: |\n      \
         authoritative;\n      default-lease-time 600;\n",
        "; group {{ name }}\n[g]\na ansible_host=10.1.0.1\n",
        "$TTL 300\n; zone \"hpc.cluster\" { type master; };\na IN A 10.1.0.1\n",
    ] {
        read(text).has(&["a 10.1.0.1"]).warns(&[]);
    }
}
