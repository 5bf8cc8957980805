//! A real systemd on a machine of the lab, with a file system that it may change freely.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
};

use fabricdns_tests::{Finished, Machine, Process, Run, Signal, eventually, tools_dir};

pub struct Container {
    machine: Machine,
    /// `unshare`, whose only child is systemd.
    launcher: Process,
    /// Below this process's own, so that systemd manages nothing else.
    cgroup: PathBuf,
}

impl Container {
    /// Boots with a copy of `file` in /run, and the tools in /run/tools.
    pub fn boot(machine: &Machine, file: &Path) -> Self {
        machine.run("mount -t cgroup2 cgroup2 /sys/fs/cgroup");
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
        let cgroup = (Path::new("/sys/fs/cgroup").join(own.expect("cgroup v2 is needed")))
            .join(format!("fabricdns-lab-{:x}", rand::random::<u64>()));
        let launch = r#"mkdir "$0" && echo $$ >"$0/cgroup.procs" &&
            exec unshare --cgroup --ipc --mount --pid --kill-child sh -c "$1" boot "$2" "$3""#;
        let launcher = (machine.command("sh").args(["-c", launch]).arg(&cgroup))
            .arg(include_str!("boot.sh"))
            .arg(file)
            .arg(tools_dir())
            .background();
        let mut container = Self {
            machine: machine.clone(),
            launcher,
            cgroup,
        };
        eventually("systemd is up", || {
            assert_eq!(container.launcher.exit_status(), None);
            // Only the new root has this, so no command reaches the real one.
            let socket = container
                .init()
                .map(|pid| format!("/proc/{pid}/root/run/systemd/private"));
            socket.is_some_and(|socket| Path::new(&socket).exists())
        });
        container
    }

    /// Runs a shell command inside.
    pub fn shell(&self, script: &str) -> Finished {
        let init = self.init().expect("systemd is running");
        (self.machine.command("nsenter"))
            .args(["--all", "--target", &init.to_string(), "sh", "-ec", script])
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin")
            .finish()
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell(script).success().trim().to_owned()
    }

    fn init(&self) -> Option<u32> {
        let launcher = self.launcher.pid();
        let children = fs::read_to_string(format!("/proc/{launcher}/task/{launcher}/children"));
        children.ok()?.trim().parse().ok()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if let Some(init) = self.init().filter(|_| thread::panicking()) {
            let log = fs::read_to_string(format!("/proc/{init}/root/run/services.log"));
            eprintln!("---- services\n{}", log.unwrap_or_default());
        }
        self.launcher.stop(Signal::SIGKILL);
        let cgroup = &self.cgroup;
        self.machine.enter(|| {
            eventually("the cgroup is gone", || {
                !cgroup.exists() || remove_cgroup(cgroup).is_ok()
            });
        });
    }
}

fn remove_cgroup(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            remove_cgroup(&path)?;
        }
    }
    fs::remove_dir(dir)
}
