//! The time inside the XDP program, which sets the rate on a real card.

use std::{fs, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, ensure};
use aya::{
    Ebpf,
    maps::{Array, HashMap, ProgramArray},
    programs::{ProgramFd, TestRun, TestRunOptions, Xdp},
};
use nix::{net::if_::if_nametoindex, time::ClockId};

use super::{
    Bench,
    cluster::{self, BURST, Cluster, Naming},
    kind::Kind,
    link::{self, Link},
    pin,
    report::{Report, Samples, mebibytes, thousands},
    server::{ADDRESS, Server},
    targets::Target,
};

/// As many as the `replay` program stores. A round runs each once.
const FRAMES: usize = 1 << 17;
const HOSTS: usize = 100_000;
const XDP_TX: u32 = 3;

/// The replay programs, with one load of queries for one link.
struct Replay<'a> {
    ebpf: Ebpf,
    link: &'a Link,
    first_frame: Vec<u8>,
}

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let hosts = bench.size(HOSTS);
    report.table(
        &format!("Program time, {} hosts", thousands(hosts)),
        &[
            "Names",
            "`plain`, A, ns",
            "fabricdns, A, ns",
            "Times `plain`",
            "fabricdns, job-start mix, ns",
            "Maps, MiB",
        ],
    );
    for (naming, label, target) in [
        (Naming::Numbered, "Numbered", Target::NumberedProgramTime),
        (Naming::Irregular, "Irregular", Target::IrregularProgramTime),
    ] {
        let (cluster, link) = (Cluster::new(hosts, naming), Link::new(bench)?);
        let kind = Kind::XDP;
        let mut server = Server::spawn(bench, kind, &cluster, link.site(None));
        server.check(kind, &link.client(), &cluster)?;
        let ours = server.xdp_program()?.fd()?.try_clone()?;

        let mut addresses = Replay::new(bench, &link, cluster.address_queries(FRAMES))?;
        let bursts = cluster.job_start_mix(2 * FRAMES);
        // One query from each burst in turn, so that their lengths vary as they would on a link.
        let mixed = (0..BURST).flat_map(|at| {
            (bursts.iter()).filter_map(move |burst| burst.chunks(burst.len() / BURST).nth(at))
        });
        let mut mix = Replay::new(bench, &link, mixed.map(<[u8]>::to_vec))?;
        let (bounce, plain) = (addresses.load("bounce")?, addresses.plain(&cluster)?);

        let answers_before = server.kernel_answers()?;
        let mut least = [f64::INFINITY; 5];
        for _ in 0..bench.rounds {
            let times = [
                addresses.time(bench, &bounce)?,
                addresses.time(bench, &plain)?,
                addresses.time(bench, &ours)?,
                mix.time(bench, &bounce)?,
                mix.time(bench, &ours)?,
            ];
            least = std::array::from_fn(|at| least[at].min(times[at]));
        }
        let answers = server.kernel_answers()? - answers_before;
        ensure!(
            answers == (2 * FRAMES * bench.rounds) as u64,
            "fabricdns passed some of the queries"
        );
        let [floor, plain, ours, mix_floor, mixed] = least;
        let ratio = (ours - floor) / (plain - floor);
        report.target(target, Samples(vec![ratio]));
        report.row(&[
            label,
            &format!("{:.0}", plain - floor),
            &format!("{:.0}", ours - floor),
            &format!("{ratio:.2}"),
            &format!("{:.0}", mixed - mix_floor),
            &mebibytes(server.map_bytes()?),
        ]);
    }
    Ok(())
}

impl<'a> Replay<'a> {
    fn new(bench: &Bench, link: &'a Link, queries: impl Iterator<Item = Vec<u8>>) -> Result<Self> {
        let site = link.site(None);
        let path = format!("/sys/class/net/{}/address", site.interface);
        let text = site.machine.enter(|| fs::read_to_string(path))?;
        let mac = u64::from_str_radix(&text.trim().replace(':', ""), 16)?.to_be_bytes();
        let frames: Vec<_> = queries.take(FRAMES).map(|q| frame(&mac[2..], &q)).collect();
        ensure!(frames.len() == FRAMES, "there are too few queries");

        let mut ebpf = Ebpf::load(&bench.replay)?;
        link::load(&mut ebpf, "replay")?;
        let mut stored =
            Array::<_, [u8; 128]>::try_from(ebpf.map_mut("FRAMES").context("no frames")?)?;
        for (index, frame) in (0..).zip(&frames) {
            let mut slot = [frame.len() as u8; 128];
            slot[..frame.len()].copy_from_slice(frame);
            stored.set(index, slot, 0)?;
        }
        Ok(Self {
            ebpf,
            link,
            first_frame: frames[0].clone(),
        })
    }

    fn load(&mut self, name: &str) -> Result<ProgramFd> {
        Ok(link::load(&mut self.ebpf, name)?.fd()?.try_clone()?)
    }

    fn plain(&mut self, cluster: &Cluster) -> Result<ProgramFd> {
        let mut map = HashMap::<_, [u8; 48], u32>::try_from(
            self.ebpf.map_mut("ADDRESSES").context("no addresses")?,
        )?;
        for index in 0..cluster.names.len() {
            let (name, mut key) = (cluster::wire(&cluster.full_name(index)), [0u8; 48]);
            key[..name.len()].copy_from_slice(&name);
            map.insert(key, u32::from_ne_bytes(Cluster::address(index).octets()), 0)?;
        }
        self.load("plain")
    }

    /// The nanoseconds for a frame, the replay's own included.
    fn time(&mut self, bench: &Bench, target: &ProgramFd) -> Result<f64> {
        let targets = self.ebpf.map_mut("TARGET").context("no target")?;
        ProgramArray::try_from(targets)?.set(0, target, 0)?;
        let replay: &Xdp = (self.ebpf.program("replay").context("no replay")?).try_into()?;
        let site = self.link.site(None);
        site.machine.enter(|| {
            pin(0, bench.server_core)?;
            // A `struct xdp_md`, which puts the run on the served link.
            let (len, ifindex) = (self.first_frame.len(), if_nametoindex(site.interface)?);
            let context = [0, len as u32, 0, ifindex, 0, 0].map(u32::to_ne_bytes);
            let start = thread_time()?;
            let result = replay.test_run(TestRunOptions {
                data_in: Some(&self.first_frame),
                ctx_in: Some(context.as_flattened()),
                repeat: FRAMES as u32,
                ..Default::default()
            })?;
            let elapsed = thread_time()? - start;
            ensure!(result.return_value == XDP_TX, "a query was not answered");
            Ok(elapsed.as_nanos() as f64 / FRAMES as f64)
        })
    }
}

/// Unlike the wall clock, it stands still while other work has the core.
fn thread_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// From the link's client to the server, with both checksums.
fn frame(server_mac: &[u8], query: &[u8]) -> Vec<u8> {
    let addresses = [Ipv4Addr::new(10, 1, 0, 2).octets(), ADDRESS.octets()].concat();
    let len = 8 + query.len() as u16;
    let words = |words: &[u16]| -> Vec<u8> { words.iter().flat_map(|w| w.to_be_bytes()).collect() };
    let ip = |sum| {
        [
            words(&[0x4500, 20 + len, 0, 0x4000, 0x4011, sum]),
            addresses.clone(),
        ]
        .concat()
    };
    let udp = |sum| [&words(&[40_000, 53, len, sum]), query].concat();
    let summed = [addresses.clone(), words(&[17, len]), udp(0)].concat();
    let (ip, udp) = (ip(checksum(&ip(0))), udp(checksum(&summed)));
    [server_mac, &[2, 0, 0, 0, 0, 2, 8, 0], &ip, &udp].concat()
}

fn checksum(bytes: &[u8]) -> u16 {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    !((bytes.chunks(2).map(word).sum::<u32>() % 0xffff) as u16)
}
