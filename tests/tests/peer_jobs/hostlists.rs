use std::collections::BTreeMap;

use fabricdns_tests::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    exported_hosts,
    slurm::{install_slurm, slurm},
};

const EXPRESSIONS: usize = 200;

/// Pairs each list with consecutive addresses, so that `export hosts` shows our order of names.
#[test]
fn hostlists_expand_as_scontrol_expands_them() {
    let (machine, files) = (Machine::new("oracle"), Scratch::default());
    install_slurm(&machine);
    let conf = files.write("slurm.conf", "ClusterName=lab\nSlurmctldHost=localhost\n");
    let mut random = StdRng::seed_from_u64(4);

    let (mut inventory, mut expected) = (String::new(), Vec::new());
    for number in 0..EXPRESSIONS {
        let list = hostlist(number, &mut random);
        let mut scontrol = slurm(&machine, "bin/scontrol");
        scontrol
            .env("SLURM_CONF", &conf)
            .args(["show", "hostnames", &list]);
        let names: Vec<_> = scontrol
            .finish()
            .success()
            .lines()
            .map(str::to_owned)
            .collect();
        let count = names.len();
        inventory += &format!("NodeName=\"{list}\" NodeAddr=fd00:{number}::[1-{count}]\n");
        expected.push((list, names));
    }

    let hosts = exported_hosts(&machine, &files.write("inventory", inventory));
    let mut ours = BTreeMap::<usize, Vec<&str>>::new();
    for line in hosts.lines().filter(|line| line.starts_with("fd00:")) {
        let fields: Vec<_> = line.split_whitespace().collect();
        let number = fields[0].split(':').nth(1).unwrap().parse().unwrap_or(0);
        ours.entry(number).or_default().push(fields[2]);
    }
    for (number, (list, names)) in expected.iter().enumerate() {
        assert_eq!(ours.remove(&number).unwrap_or_default(), *names, "{list}");
    }
}

/// No name comes twice. None has text after its last bracket, which Slurm before 23.11 refuses.
fn hostlist(number: usize, random: &mut StdRng) -> String {
    let mut list = String::new();
    for item in ['a', 'b', 'c'].into_iter().take(random.random_range(1..=3)) {
        if !list.is_empty() {
            list += [",", " ", ",,"][random.random_range(0..3)];
        }
        list += &format!("l{number}{item}");
        for _ in 0..random.random_range(0..=4) {
            list += ["n", "-", "-x0"][random.random_range(0..3)];
            list += &bracket(random);
        }
    }
    list
}

fn bracket(random: &mut StdRng) -> String {
    let mut starts = vec![0, 8, 98, 997, 12_345];
    let ranges = (0..random.random_range(1..=2)).map(|_| {
        let low = starts.swap_remove(random.random_range(0..starts.len()));
        let (low_width, high_width) = (random.random_range(0..5), random.random_range(0..5));
        match random.random_range(0..4) {
            3 => format!("{low:0low_width$}"),
            span => format!("{low:0low_width$}-{:0high_width$}", low + span),
        }
    });
    format!("[{}]", ranges.collect::<Vec<_>>().join(","))
}
