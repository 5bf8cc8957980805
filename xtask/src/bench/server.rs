//! The name servers under test, each set up as its manual advises for this job.

use std::{
    fs,
    net::Ipv4Addr,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aya::programs::{Xdp, loaded_programs};
use aya_obj::programs::XdpAttachType;
use fabricdns_tests::{
    Client, Machine, Process, Reply, Run, Scratch, eventually_within, find_tool, question, tool,
};
use hickory_proto::{op::ResponseCode, rr::RecordType};
use nix::unistd::Pid;

use super::{
    Bench,
    cluster::{Cluster, DOMAIN, REVERSE_ZONE},
};

pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 1);
const LONGEST_START: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// In this `--mode`.
    Fabricdns(&'static str),
    Knot,
    Dnsmasq,
    CoreDns {
        cache: bool,
    },
}

impl Kind {
    pub fn label(self) -> String {
        match self {
            Self::Fabricdns("native") => "fabricdns, XDP".into(),
            Self::Fabricdns(mode) => format!("fabricdns, {mode}"),
            Self::Knot => "Knot".into(),
            Self::Dnsmasq => "dnsmasq".into(),
            Self::CoreDns { cache: false } => "CoreDNS".into(),
            Self::CoreDns { cache: true } => "CoreDNS with cache".into(),
        }
    }

    pub fn peer(self) -> Option<&'static str> {
        match self {
            Self::Fabricdns(_) => None,
            Self::Knot => Some("knotd"),
            Self::Dnsmasq => Some("dnsmasq"),
            Self::CoreDns { .. } => Some("coredns"),
        }
    }

    pub fn is_installed(self) -> bool {
        self.peer()
            .is_none_or(|program| find_tool(program).is_some())
    }
}

/// Where a server runs.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub machine: &'a Machine,
    pub interface: &'a str,
    /// `None` lets it use every core.
    pub core: Option<usize>,
}

pub struct Server {
    pub process: Process,
    program: std::path::PathBuf,
    files: Scratch,
}

impl Server {
    pub fn spawn(bench: &Bench, kind: Kind, cluster: &Cluster, site: Site<'_>) -> Self {
        let files = Scratch::default();
        let program = kind.peer().map_or_else(|| bench.program.clone(), tool);
        let mut command = match site.core {
            Some(core) => {
                let mut taskset = site.machine.command("taskset");
                taskset
                    .args(["--cpu-list", &core.to_string()])
                    .arg(&program);
                taskset
            }
            None => site.machine.command(&program),
        };
        let dir = files.dir().display();
        let [hosts, forward, reverse] =
            ["hosts", DOMAIN, REVERSE_ZONE].map(|f| cluster.file(f).display().to_string());
        let (flags, config) = match kind {
            Kind::Fabricdns(mode) => (
                format!(
                    "serve --interface {} --mode {mode} --inventory {hosts} --state-dir {dir}/state \
                     --socket {dir}/socket --config",
                    site.interface
                ),
                "[reverse]\nsubnets = [\"10.0.0.0/8\"]\n".into(),
            ),
            Kind::Knot => (
                "--config".into(),
                format!(
                    "server:\n  listen: {ADDRESS}@53\n  rundir: {dir}\n  udp-workers: 1\n  tcp-workers: 1\n\
                     database:\n  storage: {dir}\n\
                     template:\n  - id: default\n    journal-content: none\n    zonefile-sync: -1\n\
                     zone:\n  - domain: {DOMAIN}\n    file: {forward}\n  - domain: {REVERSE_ZONE}\n    file: {reverse}\n"
                ),
            ),
            Kind::Dnsmasq => (
                "--no-daemon -C".into(),
                // The cache size also sets the size of the hash table that holds the hosts.
                format!(
                    "no-resolv\nno-hosts\naddn-hosts={hosts}\nlocal=/{DOMAIN}/{REVERSE_ZONE}/\n\
                     listen-address={ADDRESS}\nbind-interfaces\ncache-size=100000\n"
                ),
            ),
            Kind::CoreDns { cache } => (
                "-quiet -conf".into(),
                format!(
                    ". {{\n  bind {ADDRESS}\n  file {forward} {DOMAIN}\n  file {reverse} {REVERSE_ZONE}\n{}}}\n",
                    if cache {
                        "  cache {\n    success 500000\n    denial 500000 300 300\n  }\n"
                    } else {
                        ""
                    }
                ),
            ),
        };
        command
            .args(flags.split_whitespace())
            .arg(files.write("config", config));
        Self {
            process: command.background(),
            program,
            files,
        }
    }

    /// A command for a running fabricdns.
    pub fn cli(&self, args: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(args.split(' '))
            .arg("--socket")
            .arg(self.files.path("socket"));
        command
    }

    /// Returns as soon as it gives a right answer.
    pub fn wait_for_answer(&mut self, client: &Client, cluster: &Cluster) -> Result<()> {
        let client = client.with_timeout(Duration::from_millis(5));
        let (query, start) = (
            question(&cluster.full_name(0), RecordType::A),
            Instant::now(),
        );
        while !client
            .udp(&query)
            .is_ok_and(|reply| reply.data() == [Cluster::address(0).to_string()])
        {
            let is_alive = self.process.exit_status().is_none() && start.elapsed() < LONGEST_START;
            ensure!(
                is_alive,
                "{} does not answer:\n{}",
                self.program.display(),
                self.process.log()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// For fabricdns, whose first answers come from userspace.
    pub fn wait_until_ready(&self) {
        let is_ready = || self.cli("status").finish().succeeded();
        eventually_within(LONGEST_START, "fabricdns is ready", is_ready);
    }

    /// Waits until it has finished starting, and checks a sample of every kind of answer.
    pub fn check(&mut self, kind: Kind, client: &Client, cluster: &Cluster) -> Result<()> {
        self.wait_for_answer(client, cluster)?;
        if kind.peer().is_none() {
            self.wait_until_ready();
        }
        for index in (0..cluster.names.len()).step_by(cluster.names.len() / 50 + 1) {
            let (name, address) = (
                cluster.full_name(index),
                Cluster::address(index).to_string(),
            );
            let no_data = client.ask(&name, RecordType::AAAA);
            let is_right = client.addresses(&name) == [address.clone()]
                && client
                    .names(&address)
                    .iter()
                    .map(|n| n.trim_end_matches('.'))
                    .eq([name.as_str()])
                && (no_data.code(), no_data.data().len()) == (ResponseCode::NoError, 0)
                && client
                    .ask(&format!("{name}.{DOMAIN}"), RecordType::A)
                    .code()
                    == ResponseCode::NXDomain;
            ensure!(is_right, "{} gives a wrong answer for {name}", kind.label());
        }
        Ok(())
    }

    /// The ids of its threads.
    pub fn threads(&self) -> Result<Vec<i32>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.pid()))?;
        Ok(threads
            .flatten()
            .filter_map(|t| t.file_name().to_str()?.parse().ok())
            .collect())
    }

    /// The values of a field in what the kernel says of its descriptors of one kind.
    fn descriptor_fields(&self, kind: &str, field: &str) -> Result<Vec<u64>> {
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.process.pid()))?.flatten();
        let texts = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok());
        Ok(texts
            .filter(|text| text.contains(kind))
            .filter_map(|text| number_after(&text, field))
            .collect())
    }

    pub fn xdp_program(&self) -> Result<Xdp> {
        const NAME: &str = "fabricdns_xdp";
        let ids = self.descriptor_fields("prog_type:", "prog_id:")?;
        let info = loaded_programs()
            .flatten()
            .find(|info| ids.contains(&info.id().into()) && info.name_as_str() == Some(NAME))
            .context("fabricdns has no XDP program")?;
        Ok(Xdp::from_program_info(
            info,
            NAME.into(),
            XdpAttachType::Interface,
        )?)
    }

    pub fn kernel_answers(&self) -> Result<u64> {
        let status: serde_json::Value =
            serde_json::from_slice(&self.cli("status --json").output()?.stdout)?;
        status["queries"]["kernel"]
            .as_u64()
            .context("the status has no count of kernel answers")
    }

    pub fn map_bytes(&self) -> Result<u64> {
        Ok(self
            .descriptor_fields("map_type:", "memlock:")?
            .iter()
            .sum())
    }

    /// Its resident set and its BPF maps, in bytes.
    pub fn memory(&self) -> Result<u64> {
        Ok(resident_bytes(self.process.pid())? + self.map_bytes()?)
    }
}

pub fn resident_bytes(pid: Pid) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(1024 * number_after(&status, "VmRSS:").context("the server has ended")?)
}

fn number_after(text: &str, field: &str) -> Option<u64> {
    text.split_once(field)?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
