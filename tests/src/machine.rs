//! One host of the lab: a network, a mount and a UTS namespace.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    net::{Ipv4Addr, Ipv6Addr},
    os::{fd::AsRawFd, unix::process::CommandExt},
    panic,
    path::{Path, PathBuf},
    process::{self, Command},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
    unistd::sethostname,
};

use crate::{Run, tool};

/// A host with its own links, host name, resolver files, `/run`, `/sys` and bpffs.
///
/// Other files are the real host's. Clones are handles to the same machine.
#[derive(Clone)]
pub struct Machine {
    pub name: String,
    /// Its addresses on `eth0` if it belongs to a [`Lab`](crate::Lab), and otherwise on `lo`.
    pub ipv4: Ipv4Addr,
    pub ipv6: Ipv6Addr,
    namespaces: Arc<Namespaces>,
}

/// Only descriptors and processes hold these, so the kernel frees them with the last one.
struct Namespaces {
    network: File,
    mounts: File,
    hostname: File,
}

impl Namespaces {
    /// Moves the calling thread into fresh namespaces.
    fn create(name: &str) -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS)
            .context("the lab needs root to make namespaces: run `cargo xtask test`")?;
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)?;
        sethostname(name)?;
        // Under systemd-resolved this is a link into /run, which is about to be hidden.
        let resolv_conf = fs::canonicalize("/etc/resolv.conf").context("/etc/resolv.conf")?;
        for (kind, target) in [("tmpfs", "/run"), ("sysfs", "/sys"), ("bpf", "/sys/fs/bpf")] {
            mount(Some(kind), target, Some(kind), MsFlags::empty(), none)
                .with_context(|| format!("cannot mount {kind} on {target}"))?;
        }
        fs::create_dir("/run/etc")?;
        if let Some(hidden) = resolv_conf.parent().filter(|dir| dir.starts_with("/run")) {
            fs::create_dir_all(hidden)?;
            File::create(&resolv_conf)?;
        }
        for (file, contents) in [
            ("resolv.conf", "nameserver 127.0.0.1\n"),
            ("hosts", "127.0.0.1 localhost\n::1 localhost\n"),
            (
                "nsswitch.conf",
                "passwd: files\ngroup: files\nhosts: files dns\n",
            ),
        ] {
            let (private, real) = (format!("/run/etc/{file}"), format!("/etc/{file}"));
            fs::write(&private, contents)?;
            mount(Some(&*private), &*real, none, MsFlags::MS_BIND, none)
                .with_context(|| format!("cannot cover {real}"))?;
        }
        fs::write("/proc/sys/net/ipv6/conf/default/accept_dad", "0")
            .context("the lab needs a kernel with IPv6")?;
        let open = |kind| File::open(format!("/proc/thread-self/ns/{kind}"));
        Ok(Self {
            network: open("net")?,
            mounts: open("mnt")?,
            hostname: open("uts")?,
        })
    }

    /// Moves the calling thread in. It does not allocate, so a forked child may call it.
    fn join(&self) -> io::Result<()> {
        // Joining a mount namespace goes to its root directory.
        let mut directory = [0; libc::PATH_MAX as usize];
        // SAFETY: the length is that of the buffer.
        let known = !unsafe { libc::getcwd(directory.as_mut_ptr(), directory.len()) }.is_null();
        unshare(CloneFlags::CLONE_FS)?;
        setns(&self.network, CloneFlags::CLONE_NEWNET)?;
        setns(&self.hostname, CloneFlags::CLONE_NEWUTS)?;
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)?;
        // SAFETY: getcwd has put a terminated string in the buffer.
        if known && unsafe { libc::chdir(directory.as_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }
}

impl Machine {
    /// A machine that has only `lo`.
    pub fn new(name: &str) -> Self {
        let namespaces = on_own_thread(|| Namespaces::create(name))
            .unwrap_or_else(|error| panic!("cannot make the machine {name}: {error:#}"));
        let machine = Self {
            name: name.to_owned(),
            ipv4: Ipv4Addr::LOCALHOST,
            ipv6: Ipv6Addr::LOCALHOST,
            namespaces: Arc::new(namespaces),
        };
        machine.run("ip link set lo up");
        machine
    }

    /// Runs a closure on the machine. Sockets, threads and processes that it makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_own_thread(|| {
            self.namespaces.join().expect("cannot enter the machine");
            work()
        })
    }

    /// A command that runs on the machine. A bare name is found with [`tool`].
    #[track_caller]
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match program.as_ref().to_str() {
            Some(name) if !name.contains('/') => Command::new(tool(name)),
            _ => Command::new(program),
        };
        let namespaces = Arc::clone(&self.namespaces);
        // SAFETY: `join` only makes system calls.
        unsafe { command.pre_exec(move || namespaces.join()) };
        command
    }

    /// Runs a command line, split at spaces, asserts success and returns standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let program = words.next().expect("the command line is empty");
        self.command(program).args(words).finish().success()
    }

    /// Names the network namespace in `ip link set DEVICE netns PATH`.
    pub fn netns_path(&self) -> String {
        let descriptor = self.namespaces.network.as_raw_fd();
        format!("/proc/{}/fd/{descriptor}", process::id())
    }

    /// Sets the machine's `resolv.conf`, `hosts` or `nsswitch.conf`.
    pub fn write_etc(&self, file: &str, contents: &str) {
        let path = Path::new("/run/etc").join(file);
        self.enter(|| {
            assert!(path.exists(), "/etc/{file} is not private to the machine");
            fs::write(&path, contents).expect("cannot write to /run");
        });
    }

    /// Shows `source` in the place of `target`, which must exist, on this machine only.
    pub fn bind_mount(&self, source: &Path, target: &str) {
        let none = None::<&str>;
        self.enter(|| mount(Some(source), target, none, MsFlags::MS_BIND, none))
            .unwrap_or_else(|error| panic!("cannot cover {target}: {error}"));
    }

    /// The entries of a directory as the machine sees it; none if it is missing.
    pub fn list(&self, dir: impl AsRef<Path> + Send) -> Vec<PathBuf> {
        self.enter(|| {
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).collect()
        })
    }

    /// Silently drops all traffic between other machines and a TCP port of this one.
    pub fn block_port(&self, port: u16) {
        self.run("nft add table inet blocked");
        for (hook, link, end) in [("input", "iif", "dport"), ("output", "oif", "sport")] {
            let chain = format!("inet blocked {hook}");
            let kind = format!("type filter hook {hook} priority 0 ;");
            self.run(&format!("nft add chain {chain} {{ {kind} }}"));
            let rule = format!("{link} != lo tcp {end} {port} drop");
            self.run(&format!("nft add rule {chain} {rule}"));
        }
    }

    pub fn unblock_ports(&self) {
        self.run("nft delete table inet blocked");
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}
