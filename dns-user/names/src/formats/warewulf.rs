//! Warewulf 4's nodes.conf. It holds IPMI passwords, so none of its text is ever quoted.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use dns_wire::Name;
use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::Spanned;

use super::{Collector, Format, mapping::Mapping, parse_address, text::interface_name, yaml};
use crate::{inventory::Role, limits};

pub(super) const FORMAT: Format = Format {
    name: "warewulf",
    detect: |text| yaml::has_key(text, &["nodes", "nodeprofiles", "WW_INTERNAL"]),
    parse,
};

/// Profiles and networks merged into nodes. Each may go into every node, so their cost multiplies.
const MAX_MERGES: usize = 8 * limits::NAMES;

type Value = Option<Spanned<String>>;
type Profiles = HashMap<String, Option<Settings>>;

#[derive(Deserialize)]
struct Document {
    /// Only Warewulf 4.3 to 4.5 write it.
    #[serde(rename = "WW_INTERNAL")]
    version: Option<IgnoredAny>,
    nodeprofiles: Option<Profiles>,
    nodes: Option<Mapping<Spanned<String>, Option<Settings>>>,
}

/// What a node or a profile says.
#[derive(Default, Deserialize)]
struct Settings {
    profiles: Option<Vec<String>>,
    #[serde(rename = "primary network")]
    primary: Option<String>,
    #[serde(rename = "network devices")]
    networks: Option<BTreeMap<String, Option<Network>>>,
    ipmi: Option<Network>,
    /// Up to 4.2.
    #[serde(rename = "ipmi ipaddr")]
    ipmi_ipaddr: Value,
}

#[derive(Deserialize)]
struct Network {
    device: Value,
    ipaddr: Value,
    #[serde(alias = "ip6addr")]
    ipaddr6: Value,
    /// In 4.3 and 4.4.
    primary: Option<String>,
    /// What 4.2 calls `primary`.
    default: Option<String>,
}

/// A node with its profiles.
#[derive(Default)]
struct Node<'a> {
    primary: Option<&'a str>,
    /// The networks whose flag is in force, those of the node first.
    flagged: Vec<&'a str>,
    networks: BTreeMap<&'a str, Interface<'a>>,
    ipmi: Interface<'a>,
}

#[derive(Default)]
struct Interface<'a> {
    device: Option<&'a Spanned<String>>,
    ipaddr: Option<&'a Spanned<String>>,
    ipaddr6: Option<&'a Spanned<String>>,
    has_flag: bool,
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let document: Document = yaml::parse(text).map_err(|error| {
        out.move_to(error.line);
        out.error(error)
    })?;
    if !yaml::has_key(text, &["nodes"]) && document.nodes.is_none() {
        return Err(out.error("there is no `nodes:` section; is the file cut short?"));
    }
    let profiles = document.nodeprofiles.unwrap_or_default();
    let mut merges = 0;
    for (name, settings) in document.nodes.unwrap_or_default().0 {
        out.move_to(line(&name));
        let Ok(name) = out.host_name(name.value.trim()) else {
            out.warn("the node's name is not valid in DNS; node skipped");
            continue;
        };
        let mut settings = settings.unwrap_or_default();
        let is_old = document.version.is_some() || settings.has_keys_of_4_2();
        if is_old && settings.profiles().is_empty() {
            settings.profiles = Some(vec!["default".into()]);
        }
        let (mut node, cost) = Node::merge(&settings, &profiles);
        if is_old {
            // Up to 4.5 the default is the first of the node's own networks, not of all.
            node.flagged
                .extend(settings.networks().next().map(|(name, _)| name));
        }
        // A slip in a profile's name loses the primary network that it would have given.
        let is_unknown = |name: &String| {
            !name.starts_with('~') && name != "default" && !profiles.contains_key(name)
        };
        let lacks_profile = settings.profiles().iter().any(is_unknown);
        if node.is_primary_a_guess(lacks_profile) {
            out.warn(format_args!(
                "{name} has a profile or a primary network that does not exist, \
                 so its first network gives its address"
            ));
        }
        merges += cost;
        if merges > MAX_MERGES {
            return Err(out.error(format_args!(
                "the profiles give the nodes more than the limit of {MAX_MERGES} settings"
            )));
        }
        node.add(&name, out)?;
    }
    Ok(())
}

impl Settings {
    fn profiles(&self) -> &[String] {
        self.profiles.as_deref().unwrap_or_default()
    }

    fn networks(&self) -> impl Iterator<Item = (&str, Option<&Network>)> {
        let all = self.networks.iter().flatten();
        all.map(|(name, network)| (name.as_str(), network.as_ref()))
    }

    fn has_keys_of_4_2(&self) -> bool {
        let mut networks = self.networks().filter_map(|(_, network)| network);
        self.ipmi_ipaddr.is_some() || networks.any(|network| network.default.is_some())
    }

    /// The profiles and then these settings, in rising precedence, and how many were visited.
    ///
    /// A profile comes at its first mention, after those that it nests. `~name` anywhere takes it
    /// away, but not what it nests.
    fn with_profiles<'a>(&'a self, profiles: &'a Profiles) -> (Vec<&'a Self>, usize) {
        let (mut order, mut cost) = (Vec::new(), 0);
        let (mut seen, mut negated) = (HashSet::new(), HashSet::new());
        let mut open = vec![(None, self, self.profiles().iter())];
        while let Some((_, _, nested)) = open.last_mut() {
            cost += 1;
            let Some(name) = nested.next() else {
                order.extend(open.pop().map(|(name, settings, _)| (name, settings)));
                continue;
            };
            if let Some(name) = name.strip_prefix('~') {
                negated.insert(name);
            } else if let Some(Some(profile)) = profiles.get(name).filter(|_| seen.insert(name)) {
                open.push((Some(name.as_str()), profile, profile.profiles().iter()));
            }
        }
        order.retain(|(name, _)| name.is_none_or(|name| !negated.contains(name)));
        (order.into_iter().map(|(_, s)| s).collect(), cost)
    }
}

impl Network {
    fn flag(&self) -> Option<bool> {
        let mut flags = [&self.primary, &self.default].into_iter().flatten();
        let flag = flags.find(|flag| !flag.is_empty())?.to_ascii_lowercase();
        Some(matches!(&*flag, "true" | "yes" | "y" | "on" | "1"))
    }
}

impl<'a> Node<'a> {
    /// Visits the node and then its profiles from the last to the first, as the first value wins.
    /// Also returns how many things were visited.
    fn merge(own: &'a Settings, profiles: &'a Profiles) -> (Self, usize) {
        let (order, mut cost) = own.with_profiles(profiles);
        let mut node = Self::default();
        for settings in order.into_iter().rev() {
            let primary = settings.primary.as_deref().filter(|name| !name.is_empty());
            node.primary = node.primary.or(primary);
            node.ipmi.inherit(settings.ipmi.as_ref());
            node.ipmi.ipaddr = node.ipmi.ipaddr.or(given(&settings.ipmi_ipaddr));
            for (name, network) in settings.networks() {
                let interface = node.networks.entry(name).or_default();
                interface.inherit(network);
                if let Some(flag) = network.and_then(Network::flag) {
                    node.flagged
                        .extend((flag && !interface.has_flag).then_some(name));
                    interface.has_flag = true;
                }
                cost += 1;
            }
        }
        (node, cost)
    }

    fn is_primary_a_guess(&self, lacks_profile: bool) -> bool {
        let is_lost = (self.primary).map_or(lacks_profile, |p| !self.networks.contains_key(p));
        let mut in_use = self.networks.values().filter(|i| i.has_address());
        is_lost && self.flagged.is_empty() && in_use.nth(1).is_some()
    }

    fn add(&self, name: &Name, out: &mut Collector<'_>) -> Result<()> {
        let primary = self.primary.filter(|p| self.networks.contains_key(p));
        let primary = primary.or(self.flagged.first().copied());
        let primary = primary.or_else(|| self.networks.keys().next().copied());
        if !primary
            .and_then(|p| self.networks.get(p))
            .is_some_and(Interface::has_address)
        {
            out.faulty(name.clone());
            out.warn(format_args!("{name} has no address on its primary network"));
        }
        for (&network, interface) in self.networks.iter().filter(|(_, i)| i.has_address()) {
            let mut names = Vec::from_iter((Some(network) == primary).then(|| name.clone()));
            let device = interface.device.map(|device| device.value.as_str());
            for suffix in [Some(network), device].into_iter().flatten() {
                match interface_name(name, suffix) {
                    Some(suffixed) if names.contains(&suffixed) => {}
                    Some(suffixed) => names.push(suffixed),
                    None => out.warn(format_args!(
                        "a network or device of {name} gives no valid host name; name skipped"
                    )),
                }
            }
            interface.add(&names, out)?;
        }
        self.ipmi.add(interface_name(name, "bmc").as_slice(), out)
    }
}

impl<'a> Interface<'a> {
    fn inherit(&mut self, network: Option<&'a Network>) {
        let Some(network) = network else { return };
        self.device = self.device.or(given(&network.device));
        self.ipaddr = self.ipaddr.or(given(&network.ipaddr));
        self.ipaddr6 = self.ipaddr6.or(given(&network.ipaddr6));
    }

    fn has_address(&self) -> bool {
        self.ipaddr.or(self.ipaddr6).is_some()
    }

    /// The first name is the host, and the others are its aliases.
    fn add(&self, names: &[Name], out: &mut Collector<'_>) -> Result<()> {
        for (key, value) in [("ipaddr", self.ipaddr), ("ipaddr6", self.ipaddr6)] {
            let (Some(value), Some((host, aliases))) = (value, names.split_first()) else {
                continue;
            };
            out.move_to(line(value));
            match parse_address(&value.value) {
                Ok(address) => {
                    out.address(host.clone(), address, Role::Host)?;
                    for alias in aliases {
                        out.address(alias.clone(), address, Role::Alias)?;
                    }
                }
                Err(cause) => {
                    out.faulty(host.clone());
                    out.warn(format_args!("{key} of {host} {cause}; skipped"));
                }
            }
        }
        Ok(())
    }
}

fn given(value: &Value) -> Option<&Spanned<String>> {
    value.as_ref().filter(|v| !v.value.trim().is_empty())
}

fn line(value: &Spanned<String>) -> usize {
    value.referenced.line() as usize
}
