//! The few fields of a pod that name it. The rest is skipped while parsing.

use std::borrow::Cow;

use kube::{
    Resource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use serde::Deserialize;

const NODE_NAME_LABEL: &str = "nodeset.slinky.slurm.net/pod-hostname";
const SCALING_LABEL: &str = "nodeset.slinky.slurm.net/scaling-mode";
const CONTROLLER_LABEL: &str = "slinky.slurm.net/cluster";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hostname: Option<String>,
    subdomain: Option<String>,
    host_network: bool,
    node_name: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    addresses: Vec<PodIp>,
}

#[derive(Debug, Clone, Deserialize)]
struct PodIp {
    ip: String,
}

/// What is kept of a pod that is served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub uid: String,
    pub created: i64,
    pub node_name: String,
    /// `<hostname>.<subdomain>.<namespace>.svc`, if the pod has such a name.
    pub service_name: Option<String>,
    pub addresses: Vec<String>,
    /// It has its node's addresses, as other pods may.
    pub shares_addresses: bool,
}

impl Pod {
    /// `namespace/name`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    /// Orders the pods of one listing by their last change.
    pub fn version(&self) -> u64 {
        let version = self.metadata.resource_version.as_deref();
        version.and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// `None` for a pod that has finished, is being deleted or has no address yet.
    pub fn identity(&self) -> Option<Identity> {
        let is_over = self.metadata.deletion_timestamp.is_some()
            || matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        if is_over || self.status.addresses.is_empty() {
            return None;
        }
        let hostname = self.spec.hostname.as_deref().unwrap_or(self.name());
        let subdomain = self.spec.subdomain.clone().or_else(|| {
            let controller = self.label(CONTROLLER_LABEL)?;
            Some(format!("slurm-workers-{controller}"))
        });
        // On the host's network a pod has its node's host name, and slurmd registers under that.
        // In a DaemonSet the operator has chosen the name.
        let is_chosen = self.label(SCALING_LABEL) == Some("DaemonSet");
        let host = (self.spec.node_name.as_deref())
            .filter(|name| self.spec.host_network && !is_chosen && !name.is_empty());
        let node_name = host.or(self.label(NODE_NAME_LABEL)).unwrap_or(hostname);
        let created = self.metadata.creation_timestamp.as_ref();
        Some(Identity {
            uid: self.metadata.uid.clone().unwrap_or_default(),
            created: created.map_or(0, |time| time.0.as_second()),
            node_name: node_name.to_owned(),
            service_name: subdomain.map(|sub| format!("{hostname}.{sub}.{}.svc", self.namespace())),
            addresses: self.status.addresses.iter().map(|a| a.ip.clone()).collect(),
            shares_addresses: self.spec.host_network,
        })
    }

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        let value = self.metadata.labels.as_ref()?.get(key)?;
        (!value.is_empty()).then_some(value)
    }
}

impl Resource for Pod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Pod".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "pods".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_on_the_host_network_is_named_by_its_node() {
        for (is_on_host, scaling, name) in [
            (true, "", "kube1"),
            (true, "StatefulSet", "kube1"),
            (true, "DaemonSet", "w-0"),
            (false, "StatefulSet", "w-0"),
        ] {
            let pod = json!({
                "metadata": {"labels": {NODE_NAME_LABEL: "w-0", SCALING_LABEL: scaling}},
                "spec": {"hostNetwork": is_on_host, "nodeName": "kube1"},
                "status": {"podIPs": [{"ip": "10.0.0.1"}]},
            });
            let pod: Pod = serde_json::from_value(pod).unwrap();
            assert_eq!(pod.identity().unwrap().node_name, name);
        }
    }
}
