//! Two heads that share etcd, and a replica of both, go through random events. Afterwards all that
//! they serve must be what a simple model says.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::Ipv4Addr,
    path::PathBuf,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    Daemon, Etcd, Lab, Machine, Message, RecordType, Reply, ResponseCode, Signal, eventually,
    question, reverse_name,
};

/// So few that events meet, and that no rewrite is held back as a mass removal.
const HOSTS: usize = 10;
const HEADS: usize = 2;
/// After this many events everything is mended and compared.
const EVENTS_PER_ROUND: usize = 20;

type Hosts = BTreeMap<String, String>;
/// `None` hides the file's host.
type Edits = BTreeMap<String, Option<String>>;

#[derive(Default)]
struct Model {
    file: Hosts,
    edits: Edits,
    backup: Option<Edits>,
    /// Every address is used once, so that a stale answer cannot be right by chance.
    addresses: Vec<String>,
}

impl Model {
    fn served(&self) -> Hosts {
        let mut hosts = self.file.clone();
        for (name, edit) in &self.edits {
            match edit {
                Some(address) => hosts.insert(name.clone(), address.clone()),
                None => hosts.remove(name),
            };
        }
        hosts
    }

    fn new_address(&mut self) -> String {
        // Seven to a reverse zone, so that zones come and go too.
        let number = self.addresses.len() as u32;
        let address = Ipv4Addr::from_bits(0x0a80_0001 + number / 7 * 256 + number % 7);
        self.addresses.push(address.to_string());
        address.to_string()
    }
}

struct Site {
    lab: Lab,
    etcd: Etcd,
    /// The heads, and then the replica.
    daemons: Vec<Daemon>,
    /// At most one of them is killed or cut off.
    away: Option<usize>,
    model: Model,
    random: StdRng,
}

/// Panics if they disagree. The same seed gives the same events, which are printed.
pub fn check_against_model(seed: u64, rounds: usize, program: PathBuf) {
    println!("seed {seed}");
    let mut site = Site::new(seed, program);
    for _ in 0..rounds {
        (0..EVENTS_PER_ROUND).for_each(|_| site.event());
        site.mend();
        site.compare();
    }
}

impl Site {
    fn new(seed: u64, program: PathBuf) -> Self {
        let lab = Lab::with_nodes(3);
        let etcd = Etcd::start(lab.node(), 1);
        let file = lab.files.write("hosts", "10.1.0.1 head\n");
        let [a, b, replica] = [&lab.head, &lab.nodes[1], &lab.nodes[2]];
        let head = format!(
            "[[source]]\ntype = 'file'\npath = {file:?}\n[edits]\netcd = {:?}\n\
             [soa]\nrefresh = 5\nretry = 1\n[transfer]\nallow = ['10.1.0.0/16']\nnotify = ['{}']",
            etcd.endpoints(),
            replica.ipv4
        );
        let copy = format!(
            "[[source]]\ntype = 'transfer'\nprimaries = ['{}', '{}']",
            a.ipv4, b.ipv4
        );
        let start = |(machine, config): (&Machine, &String)| {
            let daemon = machine.daemon().program(&program).config(config);
            daemon.flags("--interface eth0").start()
        };
        Self {
            daemons: [(a, &head), (b, &head), (replica, &copy)].map(start).into(),
            away: None,
            model: Model::default(),
            random: StdRng::seed_from_u64(seed),
            lab,
            etcd,
        }
    }

    fn event(&mut self) {
        let name = format!("h{}", self.random.random_range(0..HOSTS));
        let head = self.random.random_range(0..HEADS);
        let head = if self.away == Some(head) {
            1 - head
        } else {
            head
        };
        let any = self.random.random_range(0..self.daemons.len());
        let backup = self.lab.files.path("backup").display().to_string();
        match self.random.random_range(0..20) {
            0..5 => {
                let address = self.model.new_address();
                self.command(head, &format!("host add {name} {address} --replace"));
                self.model.edits.insert(name, Some(address));
            }
            5..7 => {
                // What it leaves depends on the file as this head knows it.
                self.command(head, "reload");
                self.command(head, &format!("host remove {name}"));
                if self.model.file.contains_key(&name) {
                    self.model.edits.insert(name, None);
                } else if self.model.served().contains_key(&name) {
                    self.model.edits.remove(&name);
                }
            }
            7 => {
                self.command(head, &format!("host reset {name}"));
                self.model.edits.remove(&name);
            }
            8..11 => self.rewrite_file(name),
            11 => {
                self.command(head, &format!("backup {backup}"));
                self.model.backup = Some(self.model.edits.clone());
            }
            12 if self.model.backup.is_some() => {
                self.command(head, &format!("restore {backup}"));
                self.model.edits = self.model.backup.clone().unwrap_or_default();
            }
            13 => {
                println!("{head}: replaced");
                self.daemons[head].replace();
            }
            14 | 15 => {
                self.mend();
                println!("{any}: killed");
                self.daemons[any].process.stop(Signal::SIGKILL);
                self.away = Some(any);
            }
            16 | 17 => {
                self.mend();
                println!("{any}: cut off");
                self.set_port(any, "nomaster");
                self.away = Some(any);
            }
            18 => {
                // Only what this head holds is sure to be there for the next event.
                self.command(head, "host reset nobody");
                println!("etcd: emptied");
                self.etcd.ctl(&["del", "--prefix", "/"]);
                self.mend();
                self.compare();
            }
            _ => self.command(head, "reload"),
        }
    }

    /// Every command is safe to repeat, and one may fail while a head finds etcd again.
    fn command(&self, head: usize, line: &str) {
        println!("{head}: {line}");
        let words = Vec::from_iter(line.split(' '));
        eventually(line, || self.daemons[head].cli(&words).succeeded());
    }

    fn rewrite_file(&mut self, name: String) {
        let address = self
            .random
            .random_bool(0.7)
            .then(|| self.model.new_address());
        println!("file: {name} {address:?}");
        match address {
            Some(address) => self.model.file.insert(name, address),
            None => self.model.file.remove(&name),
        };
        let lines = self
            .model
            .file
            .iter()
            .map(|(name, address)| format!("{address} {name}\n"));
        let text = format!("10.1.0.1 head\n{}", String::from_iter(lines));
        let new = self.lab.files.write("new", text);
        fs::rename(new, self.lab.files.path("hosts")).expect("cannot replace the file");
    }

    fn set_port(&self, daemon: usize, setting: &str) {
        let switch = self.lab.switch.as_ref().expect("the lab has a switch");
        switch.run(&format!(
            "ip link set dev {} {setting}",
            self.daemons[daemon].machine.name
        ));
    }

    fn mend(&mut self) {
        if let Some(away) = self.away.take() {
            println!("{away}: back");
            self.set_port(away, "master br0");
            if self.daemons[away].process.exit_status().is_some() {
                self.daemons[away].restart(Signal::SIGKILL);
            }
        }
    }

    fn compare(&self) {
        let expected = self.model.served();
        println!("expected: {expected:?}");
        for (number, daemon) in self.daemons.iter().enumerate() {
            let client = self.lab.node().client((daemon.machine.ipv4, 53));
            let agrees = |ask: &dyn Fn(&str, RecordType) -> Option<Message>| {
                self.answers(ask)
                    .is_some_and(|found| found == [(); 2].map(|()| expected.clone()))
            };
            eventually(
                &format!("{number} agrees over TCP, and in the kernel alone"),
                || {
                    let over_tcp = agrees(&|name, kind| client.tcp(&question(name, kind)).ok());
                    let in_userspace = daemon.queries("userspace");
                    // A reverse name in none of our zones is the only one that the kernel passes.
                    let passed = std::cell::Cell::new(0);
                    let over_udp = agrees(&|name, kind| {
                        let reply = client.udp(&question(name, kind)).ok()?;
                        passed.set(passed.get() + u64::from(reply.code() == ResponseCode::Refused));
                        Some(reply)
                    });
                    over_tcp
                        && over_udp
                        && daemon.queries("userspace") == in_userspace + passed.get()
                },
            );
            if number < HEADS {
                assert_eq!(listed(daemon), expected, "`host list` on {number}");
            }
        }
    }

    /// The hosts by their A records, and by the PTR records of the latest addresses.
    fn answers(&self, ask: &dyn Fn(&str, RecordType) -> Option<Message>) -> Option<[Hosts; 2]> {
        let (mut forward, mut reverse) = (Hosts::new(), Hosts::new());
        for name in (0..HOSTS).map(|number| format!("h{number}")) {
            let addresses = ask(&format!("{name}.hpc.cluster"), RecordType::A)?.data();
            forward.extend((!addresses.is_empty()).then(|| (name, addresses.join(" "))));
        }
        let latest = self.model.addresses.iter().rev().take(3 * EVENTS_PER_ROUND);
        for address in BTreeSet::from_iter(latest.chain(forward.values())) {
            for name in ask(&reverse_name(address), RecordType::PTR)?.data() {
                let known = reverse.insert(name.replace(".hpc.cluster.", ""), address.clone());
                known.is_none().then_some(())?;
            }
        }
        Some([forward, reverse])
    }
}

fn listed(daemon: &Daemon) -> Hosts {
    let list = daemon.cli(&["host", "list", "--json"]).json();
    let hosts = list.as_array().into_iter().flatten().filter_map(|host| {
        let name = host["name"].as_str()?.replace(".hpc.cluster", "");
        let addresses = host["addresses"]
            .as_array()?
            .iter()
            .filter_map(|a| a.as_str());
        Some((name, Vec::from_iter(addresses).join(" ")))
    });
    hosts.filter(|(name, _)| name != "head").collect()
}
