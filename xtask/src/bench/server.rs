//! A running name server, and what can be read from it.

use std::{
    collections::HashMap,
    fs,
    net::Ipv4Addr,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use aya::programs::{Xdp, loaded_programs};
use aya_obj::programs::XdpAttachType;
use fabricdns_tests::{
    Client, Lab, Machine, Process, Reply, Run, Scratch, eventually_within, question, reverse_name,
};
use hickory_proto::{op::ResponseCode, rr::RecordType};
use nix::unistd::Pid;

use super::{
    Bench,
    cluster::{Cluster, DOMAIN},
    kind::Kind,
};

pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 1);
const LONGEST_START: Duration = Duration::from_secs(300);
/// How long to wait for a reply from a server that may still be starting. dnsmasq goes through all
/// its hosts for a PTR, which takes many milliseconds.
pub const REPLY_TIMEOUT: Duration = Duration::from_millis(250);

/// Where a server runs.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub machine: &'a Machine,
    pub interface: &'a str,
    /// `None` lets it use every core.
    pub core: Option<usize>,
}

impl<'a> Site<'a> {
    /// The lab's head node, with every core.
    pub fn head(lab: &'a Lab) -> Self {
        Self {
            machine: &lab.head,
            interface: "eth0",
            core: None,
        }
    }
}

pub struct Server {
    pub process: Process,
    program: std::path::PathBuf,
    files: Scratch,
}

impl Server {
    pub fn spawn(bench: &Bench, kind: Kind, cluster: &Cluster, site: Site<'_>) -> Self {
        Self::spawn_with(bench, kind, cluster, site, "")
    }

    pub fn spawn_with(
        bench: &Bench,
        kind: Kind,
        cluster: &Cluster,
        site: Site<'_>,
        more_flags: &str,
    ) -> Self {
        let files = Scratch::default();
        let program = kind.program(bench).expect("only available servers run");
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
        let (flags, config) = kind.settings(cluster, site.interface, files.dir());
        command
            .args(flags.split_whitespace())
            .arg(files.write("config", config))
            .args(more_flags.split_whitespace());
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

    /// Returns as soon as it gives right answers from both zones.
    pub fn wait_for_answer(&mut self, client: &Client, cluster: &Cluster) -> Result<()> {
        let last = cluster.names.len() - 1;
        let (name, address) = (cluster.full_name(last), Cluster::address(last).to_string());
        self.wait_for(client, &name, RecordType::A, &address)?;
        self.wait_for(
            client,
            &reverse_name(&address),
            RecordType::PTR,
            &(name + "."),
        )
    }

    /// Asks again after each of the client's time-outs.
    pub fn wait_for(
        &mut self,
        client: &Client,
        name: &str,
        record_type: RecordType,
        data: &str,
    ) -> Result<()> {
        let (query, start) = (question(name, record_type), Instant::now());
        while !client.udp(&query).is_ok_and(|reply| reply.data() == [data]) {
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
        self.wait_for_answer(&client.with_timeout(REPLY_TIMEOUT), cluster)?;
        if kind.is_fabricdns() {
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

    /// What the kernel says of each of its descriptors.
    fn descriptors(&self) -> Result<impl Iterator<Item = String>> {
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.process.pid()))?.flatten();
        Ok(entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()))
    }

    pub fn xdp_program(&self) -> Result<Xdp> {
        const NAME: &str = "fabricdns_xdp";
        let id = |text: String| number_after(&text, "prog_id:");
        let ids: Vec<_> = self.descriptors()?.filter_map(id).collect();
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
        let size =
            |text: String| number_after(&text, "map_id:").zip(number_after(&text, "memlock:"));
        // By id, since a map may have several descriptors.
        let maps: HashMap<_, _> = self.descriptors()?.filter_map(size).collect();
        Ok(maps.values().sum())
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
