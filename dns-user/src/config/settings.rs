//! The settings, after the file and the flags have been read and checked.

use std::{collections::BTreeMap, fmt, net::SocketAddr, path::PathBuf, time::Duration};

use dns_names::inventory::{Fabric, Reverse, Rules, SoaTimers};
use dns_wire::Name;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub domain: Name,
    pub ttl: u32,
    pub negative_ttl: u32,
    pub interfaces: Vec<String>,
    /// Empty: every address of the interfaces, port 53.
    pub listen: Vec<SocketAddr>,
    pub mode: Mode,
    /// Whether a program goes on `lo`, for the machine's own queries.
    pub loopback: bool,
    pub linger: Duration,
    /// `None`: loopback, private and link-local ranges, and the served interfaces' subnets.
    pub allow: Option<Vec<IpNet>>,
    pub metrics: Option<SocketAddr>,
    pub soa: SoaTimers,
    pub reverse: Reverse,
    pub forward: Forward,
    pub fabrics: Vec<Fabric>,
    pub sources: Vec<Source>,
    pub keys: Vec<Key>,
    pub transfer: Transfer,
    /// The keys that may send RFC 2136 updates.
    pub update_keys: Vec<Name>,
    /// Where edits are stored, if not in the state directory.
    pub edits_etcd: Option<Etcd>,
    pub state_dir: PathBuf,
    pub pin_dir: PathBuf,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Native XDP where it is safe, else tc, else userspace
    #[default]
    Auto,
    /// XDP in the driver
    Native,
    /// XDP in the network stack, which turns GRO off for the device
    Generic,
    /// A tc ingress program
    Tc,
    /// No kernel program
    Userspace,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Native => "native",
            Self::Generic => "generic",
            Self::Tc => "tc",
            Self::Userspace => "userspace",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Forward {
    /// A resolv.conf in the settings has been replaced by its name servers.
    pub upstreams: Vec<SocketAddr>,
    pub cache_ttl: u32,
    pub serve_stale: Duration,
    pub zones: BTreeMap<Name, Vec<SocketAddr>>,
}

impl Forward {
    /// The upstreams of every name, those of `zones` too.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.upstreams
            .iter()
            .chain(self.zones.values().flatten())
            .copied()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    File(FileSource),
    Smd(SmdSource),
    Transfer(TransferSource),
    Etcd(Etcd),
    Kubernetes(KubernetesSource),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileSource {
    pub path: PathBuf,
    /// The name of a format; `None` detects it from the content.
    pub format: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SmdSource {
    pub url: String,
    pub pattern: String,
    pub interval: Duration,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransferSource {
    /// `None`: the zones in the primary's catalog, or else the domain.
    pub zone: Option<Name>,
    pub primaries: Vec<SocketAddr>,
    pub key: Option<Name>,
}

impl TransferSource {
    /// A NOTIFY may come from any port of a primary.
    pub fn has_primary(&self, sender: SocketAddr) -> bool {
        let mut addresses = self.primaries.iter().map(SocketAddr::ip);
        addresses.any(|address| address == sender.ip().to_canonical())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Etcd {
    pub endpoints: Vec<String>,
    /// By default `/skydns` for a source and `/fabricdns` for edits.
    pub prefix: String,
    pub username: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KubernetesSource {
    pub kubeconfig: Option<PathBuf>,
    /// `None`: every namespace.
    pub namespace: Option<String>,
    /// `None`: Slinky's worker pods.
    pub selector: Option<String>,
    /// `None`: detected.
    pub cluster_domain: Option<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    pub name: Name,
    pub algorithm: String,
    pub secret_file: PathBuf,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Transfer {
    pub keys: Vec<Name>,
    pub allow: Vec<IpNet>,
    pub notify: Vec<SocketAddr>,
}

impl Default for Config {
    fn default() -> Self {
        let rules = Rules::default();
        Self {
            domain: rules.domain,
            ttl: rules.ttl,
            negative_ttl: rules.negative_ttl,
            interfaces: Vec::new(),
            listen: Vec::new(),
            mode: Mode::Auto,
            loopback: true,
            linger: Duration::from_secs(300),
            allow: None,
            metrics: None,
            soa: rules.soa,
            reverse: rules.reverse,
            forward: Forward {
                upstreams: Vec::new(),
                cache_ttl: 60,
                serve_stale: Duration::from_secs(3600),
                zones: BTreeMap::new(),
            },
            fabrics: Vec::new(),
            sources: Vec::new(),
            keys: Vec::new(),
            transfer: Transfer::default(),
            update_keys: Vec::new(),
            edits_etcd: None,
            state_dir: "/var/lib/fabricdns".into(),
            pin_dir: "/sys/fs/bpf/fabricdns".into(),
        }
    }
}

impl From<&Config> for Rules {
    fn from(config: &Config) -> Self {
        Self {
            domain: config.domain.clone(),
            ttl: config.ttl,
            negative_ttl: config.negative_ttl,
            soa: config.soa,
            reverse: config.reverse.clone(),
            fabrics: config.fabrics.clone(),
            forwarded_zones: config.forward.zones.keys().cloned().collect(),
        }
    }
}
