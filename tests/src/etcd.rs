//! A real etcd.

use std::{fs, process::Command};

use crate::{Certificates, Machine, Process, Run, Scratch, Signal, eventually};

/// A cluster whose members all run on one machine, each with ports of its own.
pub struct Etcd {
    pub members: Vec<Process>,
    /// With these it speaks TLS only, and demands the certificate of its clients too.
    pub certificates: Option<Certificates>,
    machine: Machine,
    size: usize,
    files: Scratch,
}

impl Etcd {
    /// For etcdctl's `--user`, after [`Self::require_password`].
    pub const ROOT: &str = "root:root";

    pub fn start(machine: &Machine, size: usize) -> Self {
        Self::launch(machine, size, None)
    }

    pub fn start_with_tls(machine: &Machine) -> Self {
        Self::launch(machine, 1, Some(Certificates::new(machine)))
    }

    fn launch(machine: &Machine, size: usize, certificates: Option<Certificates>) -> Self {
        let mut etcd = Self {
            members: Vec::new(),
            certificates,
            machine: machine.clone(),
            size,
            files: Scratch::default(),
        };
        etcd.members = (0..size).map(|member| etcd.spawn(member)).collect();
        etcd.wait_for_quorum();
        etcd
    }

    /// The port on which a member serves clients.
    pub fn port(member: usize) -> u16 {
        2379 + 10 * member as u16
    }

    /// The members' URLs. Their `Debug` form is a TOML list.
    pub fn endpoints(&self) -> Vec<String> {
        let scheme = self.certificates.as_ref().map_or("http", |_| "https");
        let url = |member| format!("{scheme}://{}:{}", self.machine.ipv4, Self::port(member));
        (0..self.size).map(url).collect()
    }

    /// Runs etcdctl, asserts success and returns standard output.
    #[track_caller]
    pub fn ctl(&self, args: &[&str]) -> String {
        self.etcdctl().args(args).finish().success()
    }

    /// etcdctl, pointed at this cluster.
    pub fn etcdctl(&self) -> Command {
        let mut command = self.machine.command("etcdctl");
        command.env_clear();
        command.args(["--endpoints", &self.endpoints().join(",")]);
        if let Some(tls) = &self.certificates {
            command.arg("--cacert").arg(&tls.authority);
            command.arg("--cert").arg(&tls.certificate);
            command.arg("--key").arg(&tls.key);
        }
        command
    }

    /// Turns authentication on, with a `user:password` who may `read` or `readwrite` a prefix.
    pub fn require_password(&self, login: &str, access: &str, prefix: &str) {
        let user = login.split(':').next().unwrap_or_default();
        for line in [
            &format!("user add {}", Self::ROOT),
            "user grant-role root root",
            &format!("user add {login}"),
            "role add names",
            &format!("role grant-permission names --prefix {access} {prefix}"),
            &format!("user grant-role {user} names"),
            "auth enable",
        ] {
            self.ctl(&Vec::from_iter(line.split(' ')));
        }
    }

    /// Forgets all history.
    pub fn compact(&self) {
        let reply = self.etcdctl().args(["get", "/", "-wjson"]).finish().json();
        let revision = reply["header"]["revision"].to_string();
        self.ctl(&["compact", "--physical", &revision]);
    }

    pub fn kill(&mut self, member: usize) {
        self.members[member].stop(Signal::SIGKILL);
    }

    /// Starts a killed member on its data, and waits for a quorum.
    pub fn revive(&mut self, member: usize) {
        self.members[member] = self.spawn(member);
        self.wait_for_quorum();
    }

    /// Runs `etcdctl snapshot save` on a cluster of one.
    pub fn save_snapshot(&self) {
        let mut save = self.etcdctl();
        save.current_dir(self.files.dir());
        save.args(["snapshot", "save", "db"]).finish().success();
    }

    /// Kills a cluster of one and deletes its data, so that it is revived empty.
    pub fn lose(&mut self) {
        self.kill(0);
        fs::remove_dir_all(self.files.path("m0")).expect("cannot delete etcd's data");
    }

    /// Runs `etcdctl snapshot restore`, so that a lost cluster of one is revived as it was saved.
    pub fn restore_snapshot(&self) {
        let peer = Self::peer_url(0);
        let line = format!(
            "snapshot restore db --name m0 --data-dir m0 --initial-cluster m0={peer} \
             --initial-advertise-peer-urls {peer}"
        );
        let mut restore = self.etcdctl();
        restore.current_dir(self.files.dir());
        restore.args(line.split_whitespace()).finish().success();
    }

    pub fn wait_for_quorum(&self) {
        eventually("etcd has a quorum", || {
            let read = self.etcdctl().args(["get", "/"]).finish();
            read.succeeded() || read.stderr.contains("user name is empty")
        });
    }

    fn peer_url(member: usize) -> String {
        format!("http://127.0.0.1:{}", Self::port(member) + 1)
    }

    fn spawn(&self, member: usize) -> Process {
        let peer = Self::peer_url;
        let cluster = Vec::from_iter((0..self.size).map(|m| format!("m{m}={}", peer(m))));
        let (url, peer, cluster) = (&self.endpoints()[member], peer(member), cluster.join(","));
        let flags = format!(
            "--name m{member} --data-dir m{member} --initial-cluster {cluster} \
             --listen-client-urls {url} --advertise-client-urls {url} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}"
        );
        let mut command = self.machine.command("etcd");
        command.env_clear().current_dir(self.files.dir());
        command.args(flags.split_whitespace());
        if let Some(tls) = &self.certificates {
            command.arg("--client-cert-auth");
            command.arg("--trusted-ca-file").arg(&tls.authority);
            command.arg("--cert-file").arg(&tls.certificate);
            command.arg("--key-file").arg(&tls.key);
        }
        command.background()
    }
}
