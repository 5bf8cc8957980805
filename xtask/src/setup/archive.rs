//! The parts of Debian that packages come from.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command, sync::Mutex};

use anyhow::{Context, Result};
use fabricdns_tests::tools_dir;

use crate::shell::{Checked, as_root};

/// All but `System` have apt settings and lists of their own among the tools.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Archive {
    System,
    Backports,
    Bullseye,
    Arm64,
}

impl Archive {
    fn suite(self) -> &'static str {
        match self {
            Self::System | Self::Arm64 => "bookworm",
            Self::Backports => "bookworm-backports",
            Self::Bullseye => "bullseye",
        }
    }

    pub(super) fn arch(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            _ => "amd64",
        }
    }

    /// Whether its programs use this system's libraries.
    pub(super) fn runs_here(self) -> bool {
        matches!(self, Self::System | Self::Backports)
    }

    /// Where its packages are unpacked.
    pub fn root(self) -> PathBuf {
        match self {
            Self::System => tools_dir().join("debian"),
            _ => tools_dir().join(format!("{}-{}", self.suite(), self.arch())),
        }
    }

    /// `apt-get` or `apt-cache`, reading this archive.
    pub(super) fn command(self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C");
        command.args(["-o", "APT::Sandbox::User=root"]);
        if self != Self::System {
            command.arg("-c").arg(self.root().join(".apt/apt.conf"));
        }
        command
    }

    pub(super) fn update_once(self) -> Result<()> {
        static UPDATED: Mutex<BTreeSet<Archive>> = Mutex::new(BTreeSet::new());
        if !UPDATED.lock().expect("no holder panics").insert(self) {
            return Ok(());
        }
        if self == Self::System {
            return as_root("apt-get")?.args(["update", "-qq"]).quietly();
        }
        self.configure()?;
        (self.command("apt-get"))
            .args(["update", "-qq", "--error-on=any"])
            .quietly()
    }

    fn configure(self) -> Result<()> {
        let dir = self.root().join(".apt");
        fs::create_dir_all(dir.join("lists/partial"))?;
        let (arch, suite) = (self.arch(), self.suite());
        let source = format!("deb [target=Packages] {} {suite} main\n", mirror()?);
        fs::write(dir.join("sources.list"), source)?;
        // The system's hooks would take these lists for its own.
        let settings = format!(
            r#"APT::Architecture "{arch}";
#clear APT::Architectures;
APT::Architectures {{ "{arch}"; }};
#clear APT::Update;
Dir::Cache "{dir}";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::SourceList "{dir}/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "{dir}/lists";
Dir::State::Status "/dev/null";
"#,
            dir = dir.display()
        );
        Ok(fs::write(dir.join("apt.conf"), settings)?)
    }
}

/// The mirror that the system takes Debian from.
fn mirror() -> Result<String> {
    Archive::System.update_once()?;
    let mirrors = Command::new("apt-get")
        .args(["indextargets", "--format=$(REPO_URI)", "Label: Debian"])
        .text()?;
    let mirror = mirrors.lines().next().map(str::to_owned);
    mirror.context("apt knows no Debian mirror; the guests need Debian 12")
}
