//! A made-up cluster: its hosts, the files that peers read, and the queries of a job start.

use std::{collections::HashMap, fmt::Write, net::Ipv4Addr, path::PathBuf};

use fabricdns_tests::Scratch;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

pub const DOMAIN: &str = "hpc.cluster";
pub const REVERSE_ZONE: &str = "10.in-addr.arpa";
/// Queries in one send, which is as many as UDP_SEGMENT takes on every kernel.
pub const BURST: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// `node0000001`
    Numbered,
    /// Six to fourteen random letters.
    Irregular,
}

pub struct Cluster {
    pub names: Vec<String>,
    pub naming: Naming,
    files: Scratch,
}

impl Cluster {
    pub fn new(hosts: usize, naming: Naming) -> Self {
        let rng = &mut StdRng::seed_from_u64(1);
        let name = |index: usize| match naming {
            Naming::Numbered => format!("node{index:07}"),
            Naming::Irregular => {
                let random = (0..rng.random_range(1..10))
                    .map(|_| rng.random_range(0..26))
                    .collect::<Vec<_>>();
                // The last five letters spell the index, so that no name comes twice.
                let unique = (0..5).map(|place| (index / 26usize.pow(place) % 26) as u8);
                random
                    .into_iter()
                    .chain(unique)
                    .map(|letter| char::from(b'a' + letter))
                    .collect()
            }
        };
        let cluster = Self {
            names: (0..hosts).map(name).collect(),
            naming,
            files: Scratch::default(),
        };
        let apex = format!(
            "$TTL 300\n@ SOA ns1.{DOMAIN}. admin.{DOMAIN}. 1 3600 600 86400 5\n@ NS ns1.{DOMAIN}.\n"
        );
        let (mut hosts, mut forward, mut reverse) =
            (String::new(), apex.clone() + "ns1 A 10.1.0.1\n", apex);
        for (index, name) in cluster.names.iter().enumerate() {
            let address = Self::address(index);
            let [_, b, c, d] = address.octets();
            let _ = writeln!(hosts, "{address} {name}.{DOMAIN} {name}");
            let _ = writeln!(forward, "{name} A {address}");
            let _ = writeln!(reverse, "{d}.{c}.{b} PTR {name}.{DOMAIN}.");
        }
        for (file, text) in [("hosts", hosts), (DOMAIN, forward), (REVERSE_ZONE, reverse)] {
            cluster.files.write(file, text);
        }
        cluster
    }

    /// Racks of 250 hosts, each in a /24 of its own.
    pub fn address(index: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(0x0a10_0001 + (index / 250 * 256 + index % 250) as u32)
    }

    pub fn full_name(&self, index: usize) -> String {
        format!("{}.{DOMAIN}", self.names[index])
    }

    /// `hosts`, or the name of a zone.
    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path(name)
    }

    /// For hosts drawn at random.
    pub fn address_queries(&self, queries: usize) -> impl Iterator<Item = Vec<u8>> {
        let mut rng = StdRng::seed_from_u64(3);
        (0..queries).map(move |_| {
            let name = self.full_name(rng.random_range(0..self.names.len()));
            query(rng.random(), &name, 1)
        })
    }

    /// For hosts drawn at random: 25 A to 12 AAAA without data to one PTR, as `srun` and `mpirun` ask.
    pub fn job_start_mix(&self, queries: usize) -> Vec<Vec<u8>> {
        let rng = &mut StdRng::seed_from_u64(2);
        bursts((0..queries).map(|_| {
            let index = rng.random_range(0..self.names.len());
            let [_, b, c, d] = Self::address(index).octets();
            let (name, record_type) = match rng.random_range(0..38) {
                0..25 => (self.full_name(index), 1),
                25..37 => (self.full_name(index), 28),
                _ => (format!("{d}.{c}.{b}.{REVERSE_ZONE}"), 12),
            };
            query(rng.random(), &name, record_type)
        }))
    }
}

/// Each burst holds queries of one length. Those that fill no burst are left out.
pub fn bursts(queries: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut open: HashMap<usize, Vec<u8>> = HashMap::new();
    let mut bursts = Vec::new();
    for query in queries {
        let burst = open.entry(query.len()).or_default();
        burst.extend_from_slice(&query);
        if burst.len() == BURST * query.len() {
            bursts.push(std::mem::take(burst));
        }
    }
    bursts.shuffle(&mut StdRng::seed_from_u64(4));
    bursts
}

pub fn wire(name: &str) -> Vec<u8> {
    let labels = name.split('.').chain([""]);
    labels
        .flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()))
        .collect()
}

pub fn query(id: [u8; 2], name: &str, record_type: u8) -> Vec<u8> {
    let header = [1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    [&id[..], &header, &wire(name), &[0, record_type, 0, 1]].concat()
}
