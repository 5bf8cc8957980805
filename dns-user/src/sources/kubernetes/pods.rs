//! The pods that are served, and the names that they give. No I/O.

use std::{collections::BTreeMap, net::IpAddr};

use dns_names::inventory::{Reading, Role, unusable_kind};
use dns_wire::{Name, NameError};
use foldhash::{HashMap, HashMapExt};

use super::pod::{Identity, Pod};

pub struct Pods {
    domain: Name,
    cluster_domain: Option<Name>,
    by_key: BTreeMap<String, Entry>,
    /// Counts listings and changes.
    clock: u64,
}

struct Entry {
    identity: Identity,
    claim: Claim,
    /// Parsed once, since every reading needs those of every pod.
    names: Vec<(Result<Name, NameError>, Role)>,
    addresses: Vec<IpAddr>,
}

/// When a pod got its addresses. A listing does not say, so there the younger pod counts as later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    seen: u64,
    created: i64,
    version: u64,
}

impl Pods {
    pub fn new(domain: Name, cluster_domain: Option<Name>) -> Self {
        Self {
            domain,
            cluster_domain,
            by_key: BTreeMap::new(),
            clock: 0,
        }
    }

    /// An empty set for the next listing.
    pub fn emptied(&self) -> Self {
        Self {
            clock: self.clock + 1,
            ..Self::new(self.domain.clone(), self.cluster_domain.clone())
        }
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn add_listed(&mut self, pod: &Pod, before: &Self) {
        if let Some(entry) = before.entry(pod, self.clock) {
            self.by_key.insert(pod.key(), entry);
        }
    }

    /// Says whether the names may have changed; most updates of a pod are about other things.
    pub fn apply(&mut self, pod: &Pod) -> bool {
        self.clock += 1;
        let Some(entry) = self.entry(pod, self.clock) else {
            return self.remove(pod);
        };
        let known = self.by_key.get(&pod.key());
        let has_changed = known.is_none_or(|known| known.identity != entry.identity);
        self.by_key.insert(pod.key(), entry);
        has_changed
    }

    pub fn remove(&mut self, pod: &Pod) -> bool {
        self.by_key.remove(&pod.key()).is_some()
    }

    fn entry(&self, pod: &Pod, now: u64) -> Option<Entry> {
        let identity = pod.identity()?;
        let known = self.by_key.get(&pod.key()).filter(|known| {
            known.identity.uid == identity.uid && known.identity.addresses == identity.addresses
        });
        let new = Claim {
            seen: now,
            created: identity.created,
            version: pod.version(),
        };
        let claim = known.map_or(new, |known| known.claim);
        let addresses = identity.addresses.iter().filter_map(|a| a.parse().ok());
        Some(Entry {
            names: self.names(&identity).collect(),
            addresses: addresses.filter(|&a| unusable_kind(a).is_none()).collect(),
            identity,
            claim,
        })
    }

    pub fn reading(&self) -> Reading {
        let mut pods = Vec::from_iter(&self.by_key);
        pods.sort_by_key(|(_, entry)| entry.claim);
        // A lost node's pods keep their status after their addresses have been given away.
        let mut owners = HashMap::with_capacity(pods.len());
        for (key, entry) in &pods {
            owners.extend(entry.addresses.iter().map(|address| (address, *key)));
        }
        // The oldest pod keeps a name, so that a newcomer cannot take it.
        pods.sort_by_key(|(_, entry)| entry.identity.created);
        let mut named = HashMap::with_capacity(2 * pods.len());
        let mut reading = Reading::default();
        for (key, entry) in pods {
            let place = reading.add_file(["pod ", key].concat());
            let is_own =
                |a: &&IpAddr| entry.identity.shares_addresses || owners.get(a) == Some(&key);
            let addresses = entry.addresses.iter().filter(is_own);
            if addresses.clone().next().is_none() {
                continue;
            }
            for (name, role) in &entry.names {
                match name
                    .as_ref()
                    .map(|name| (*named.entry(name).or_insert(key), name))
                {
                    Ok((holder, name)) if holder == key => {
                        for &address in addresses.clone() {
                            reading.add_address(name.clone(), address, *role, place);
                        }
                    }
                    Ok((holder, name)) => {
                        reading.warn(place, format_args!("pod {holder} has {name} and keeps it"));
                    }
                    Err(cause) => {
                        reading.warn(place, format_args!("a name of it is skipped: {cause}"));
                    }
                }
            }
        }
        reading
    }

    fn names(&self, pod: &Identity) -> impl Iterator<Item = (Result<Name, NameError>, Role)> {
        // Even a name with dots stays in our domain, since a pod's author chooses it.
        let in_domain = match Name::domain(&pod.node_name) {
            Ok(name) if name.is_within(&self.domain) && name != self.domain => Ok(name),
            _ => Name::domain(&format!("{}.{}", pod.node_name, self.domain)),
        };
        let in_cluster = (pod.service_name.as_ref().zip(self.cluster_domain.as_ref()))
            .map(|(name, domain)| (Name::domain(&format!("{name}.{domain}")), Role::Alias));
        [(in_domain, Role::Host)].into_iter().chain(in_cluster)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, second: u8, address: &str, spec: &Value) -> Pod {
        let created = format!("2025-01-01T00:00:{second:02}Z");
        let metadata = json!({"name": name, "namespace": "ns", "creationTimestamp": created});
        let status = json!({"podIPs": [{"ip": address}]});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status}))
            .unwrap()
    }

    fn applied(all: &[Pod]) -> Pods {
        let mut pods = Pods::new("hpc".parse().unwrap(), None);
        all.iter().for_each(|pod| assert!(pods.apply(pod)));
        pods
    }

    fn served(pods: &Pods) -> Vec<String> {
        let statements = pods.reading().statements.into_iter();
        let text = statements.map(|s| format!("{} {}", s.name, s.data.address().unwrap()));
        text.collect()
    }

    #[test]
    fn an_address_stays_with_its_last_taker_through_updates_and_listings() {
        let young = pod("young", 2, "10.0.0.1", &json!({}));
        let old = pod("old", 1, "10.0.0.1", &json!({}));
        let mut pods = applied(&[young.clone(), old.clone()]);
        assert!(!pods.apply(&young));
        let mut listed = pods.emptied();
        listed.add_listed(&old, &pods);
        listed.add_listed(&young, &pods);
        assert_eq!(served(&listed), ["old.hpc 10.0.0.1"]);
    }

    #[test]
    fn pods_on_the_host_network_share_an_address() {
        let spec = json!({"hostNetwork": true});
        let pods = applied(&["a", "b"].map(|name| pod(name, 1, "10.0.0.1", &spec)));
        assert_eq!(served(&pods), ["a.hpc 10.0.0.1", "b.hpc 10.0.0.1"]);
    }

    #[test]
    fn a_pod_takes_neither_an_older_pods_name_nor_a_foreign_one() {
        let pods = applied(&[
            pod("a", 2, "10.0.0.2", &json!({"hostname": "b"})),
            pod("b", 1, "10.0.0.1", &json!({})),
            pod("example.edu", 3, "10.0.0.3", &json!({})),
        ]);
        assert_eq!(
            served(&pods),
            ["b.hpc 10.0.0.1", "example.edu.hpc 10.0.0.3"]
        );
        let warnings = pods.reading().warnings.to_vec();
        assert_eq!(warnings, ["pod ns/a: pod ns/b has b.hpc and keeps it"]);
    }
}
