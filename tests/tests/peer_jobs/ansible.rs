use std::path::Path;

use fabricdns_tests::*;

use crate::exported_hosts;

#[test]
fn an_inventory_gives_the_hosts_that_ansibles_own_listing_of_it_gives() {
    let (machine, files) = (Machine::new("oracle"), Scratch::default());
    let hosts = |inventory: &Path| exported_hosts(&machine, inventory);
    for inventory in [
        "dns-user/tests/cases/ansible-precedence/inventory",
        "examples/inventories/ansible.ini",
        "examples/inventories/ansible.yml",
    ] {
        let inventory = workspace_dir().join(inventory);
        let mut ansible = machine.command("ansible-inventory");
        ansible.env("HOME", files.path("")).env("LC_ALL", "C.UTF-8");
        ansible.args(["--list", "--inventory"]).arg(&inventory);
        let listing = files.write("listing", ansible.finish().success());
        assert_eq!(hosts(&inventory), hosts(&listing), "{inventory:?}");
        assert!(!hosts(&listing).is_empty());
    }
}
