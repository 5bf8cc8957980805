//! The daemon under test, and the commands that talk to it.

use std::{
    ffi::{OsStr, OsString},
    ops::{Deref, DerefMut},
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    Finished, Machine, Process, Run, Scratch, WAIT_TIMEOUT, eventually, eventually_within,
    fabricdns,
};

/// An emulated guest on a busy machine takes long to verify the programs.
const START_TIMEOUT: std::time::Duration = WAIT_TIMEOUT.saturating_mul(4);

/// How to run `fabricdns serve`, with a control socket, state and pins of its own.
pub struct DaemonBuilder {
    pub machine: Machine,
    /// Its working directory, which holds `fabricdns.toml`, `inventory`, `state/` and the socket.
    pub files: Scratch,
    /// In the machine's own bpffs; see [`Machine::list`].
    pub pin_dir: PathBuf,
    /// What follows `serve`. A change takes effect at the next start.
    pub args: Vec<OsString>,
    wrapper: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    program: Option<PathBuf>,
}

impl DaemonBuilder {
    pub(crate) fn new(machine: Machine, files: Scratch) -> Self {
        static DAEMONS: AtomicUsize = AtomicUsize::new(0);
        let number = DAEMONS.fetch_add(1, Ordering::Relaxed);
        files.write("fabricdns.toml", "");
        Self {
            machine,
            files,
            pin_dir: format!("/sys/fs/bpf/fabricdns-{number}").into(),
            args: Vec::new(),
            wrapper: Vec::new(),
            environment: Vec::new(),
            program: None,
        }
    }

    /// Adds flags, split at spaces: `--interface eth0 --mode native`.
    pub fn flags(self, line: &str) -> Self {
        self.args(line.split_whitespace())
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let args = args.into_iter();
        self.args.extend(args.map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Writes the file `inventory` and passes it with `--inventory`.
    pub fn inventory(self, text: &str) -> Self {
        let path = self.files.write("inventory", text);
        self.flags("--inventory").args([path])
    }

    /// Writes `fabricdns.toml`, as [`file`](Self::file) does.
    pub fn config(self, toml: &str) -> Self {
        self.file("fabricdns.toml", toml)
    }

    /// Writes a file in the daemon's directory, whose path replaces `{dir}` in the text.
    pub fn file(self, name: &str, text: &str) -> Self {
        let dir = self.files.dir().to_string_lossy();
        self.files.write(name, text.replace("{dir}", &dir));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Starts it through a command that ends by executing it, such as `prlimit --nofile=64`.
    pub fn through(mut self, line: &str) -> Self {
        self.wrapper.extend(line.split_whitespace().map(Into::into));
        self
    }

    /// Runs this executable instead of `$FABRICDNS_BIN`.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    /// Runs it as `nobody`, who owns its directories, with only these capabilities: `["net_admin"]`.
    pub fn unprivileged(self, capabilities: &[&str]) -> Self {
        const NOBODY: &str = "65534";
        // The checkout may be closed to other users.
        let copy = self.files.path("fabricdns");
        Command::new("cp")
            .args([&self.executable(), &copy])
            .finish()
            .success();
        (self.machine.command("install").args(["-d", "-o", NOBODY]))
            .args([self.files.dir(), &self.pin_dir])
            .finish()
            .success();
        let set: String = capabilities
            .iter()
            .map(|name| format!(",+{name}"))
            .collect();
        self.program(copy).through(&format!(
            "setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --pdeathsig=keep \
             --bounding-set=-all{set} --inh-caps=-all{set} --ambient-caps=-all{set}"
        ))
    }

    /// Starts it and waits until `status` succeeds.
    #[track_caller]
    pub fn start(self) -> Daemon {
        let mut daemon = self.spawn();
        daemon.wait_until_ready();
        daemon
    }

    /// Starts it without waiting.
    pub fn spawn(self) -> Daemon {
        Daemon {
            process: self.serve().background(),
            setup: self,
        }
    }

    /// Asserts that it fails to start, with status 1, and returns what it printed.
    #[track_caller]
    pub fn refused(&self) -> String {
        let mut process = self.serve().background();
        eventually_within(START_TIMEOUT, "the daemon gives up", || {
            process.exit_status().is_some()
        });
        assert_eq!(process.wait().code(), Some(1));
        process.log()
    }

    /// The `serve` command itself.
    pub fn serve(&self) -> Command {
        let mut command = self.invocation(&self.wrapper);
        command
            .arg("serve")
            .args(&self.args)
            .envs(self.environment.iter().cloned());
        for (flag, path) in [
            ("--config", self.files.path("fabricdns.toml")),
            ("--state-dir", self.files.path("state")),
            ("--pin-dir", self.pin_dir.clone()),
        ] {
            if !self.args.iter().any(|arg| arg == flag) {
                command.arg(flag).arg(path);
            }
        }
        command
    }

    pub fn socket(&self) -> PathBuf {
        self.files.path("control.sock")
    }

    /// `fabricdns --socket SOCKET` on the daemon's machine, to which the caller adds the rest.
    pub fn command(&self) -> Command {
        self.invocation(&[])
    }

    /// Runs a subcommand: `daemon.cli(&["host", "add", "node9", "10.1.1.9"]).success()`.
    pub fn cli(&self, args: &[&str]) -> Finished {
        self.command().args(args).finish()
    }

    /// Runs a subcommand, split at spaces, asserts success and returns standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().collect();
        self.cli(&words).success()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.cli(&["status", "--json"]).json()
    }

    /// How many queries went to `kernel` or `userspace`, or were `forwarded`.
    #[track_caller]
    pub fn queries(&self, path: &str) -> u64 {
        let count = self.status()["queries"][path].as_u64();
        count.expect("status has that count")
    }

    fn executable(&self) -> PathBuf {
        self.program.clone().unwrap_or_else(fabricdns)
    }

    fn invocation(&self, wrapper: &[OsString]) -> Command {
        let words = [wrapper, &[self.executable().into()]].concat();
        let mut command = self.machine.command(&words[0]);
        command
            .args(&words[1..])
            .arg("--socket")
            .arg(self.socket())
            .current_dir(self.files.dir());
        command
    }
}

/// A started daemon, killed on drop. It also has the fields and methods of its [`DaemonBuilder`].
pub struct Daemon {
    pub process: Process,
    setup: DaemonBuilder,
}

impl Daemon {
    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        eventually_within(START_TIMEOUT, "the daemon answers `status`", || {
            if let Some(status) = self.process.exit_status() {
                panic!("the daemon ended: {status}");
            }
            self.cli(&["status"]).succeeded()
        });
    }

    /// Waits until `status` shows a source whose error holds `text`.
    #[track_caller]
    pub fn wait_for_source_error(&self, text: &str) {
        eventually(&format!("a source's error says {text:?}"), || {
            self.source_errors().iter().any(|e| e.contains(text))
        });
    }

    #[track_caller]
    pub fn wait_for_healthy_sources(&self) {
        eventually("no source has an error", || self.source_errors().is_empty());
    }

    /// Waits until a warning of `status` holds `text`, and returns that warning.
    #[track_caller]
    pub fn wait_for_warning(&self, text: &str) -> String {
        let find = || self.warnings().into_iter().find(|w| w.contains(text));
        eventually(&format!("a warning says {text:?}"), || find().is_some());
        find().expect("the warning stays")
    }

    #[track_caller]
    pub fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.status()["warnings"].take()).expect("warnings are text")
    }

    /// Each host as `SHORT-NAME=FIRST-ADDRESS`, by address, with spaces between them.
    #[track_caller]
    pub fn hosts(&self) -> String {
        let hosts = self.cli(&["host", "list", "--json"]).json();
        let hosts = hosts.as_array().into_iter().flatten().filter_map(|host| {
            let name = host["name"].as_str()?.split('.').next()?;
            Some(format!("{name}={}", host["addresses"][0].as_str()?))
        });
        Vec::from_iter(hosts).join(" ")
    }

    fn source_errors(&self) -> Vec<String> {
        let status = self.status();
        let sources = status["sources"].as_array().into_iter().flatten();
        let errors = sources.filter_map(|source| source["error"].as_str());
        errors.map(str::to_owned).collect()
    }

    /// Has `serve --replace` take its place, and asserts that it then exits with status 0.
    #[track_caller]
    pub fn replace(&mut self) {
        let successor = self.serve().arg("--replace").background();
        let mut old = std::mem::replace(&mut self.process, successor);
        eventually("the old daemon ends", || {
            assert_eq!(self.process.exit_status(), None);
            old.exit_status().is_some()
        });
        assert!(old.wait().success(), "{}", old.log());
        self.wait_until_ready();
    }

    /// Ends it with a signal, unless it has ended already, and starts it on the same files.
    #[track_caller]
    pub fn restart(&mut self, signal: Signal) {
        self.process.stop(signal);
        self.process = self.serve().background();
        self.wait_until_ready();
    }
}

impl Deref for Daemon {
    type Target = DaemonBuilder;

    fn deref(&self) -> &DaemonBuilder {
        &self.setup
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut DaemonBuilder {
        &mut self.setup
    }
}

impl Machine {
    /// Prepares `fabricdns serve` on this machine.
    pub fn daemon(&self) -> DaemonBuilder {
        DaemonBuilder::new(self.clone(), Scratch::default())
    }
}
