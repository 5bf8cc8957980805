//! Finds the API server and the cluster's domain.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use dns_names::formats;
use dns_wire::Name;
use kube::{
    Api, Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{WATCH_SECONDS, pod::Pod};
use crate::{config::KubernetesSource, remote};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the credentials anew. A user's `~/.kube/config` is never used: it may be any cluster's.
pub async fn pods(settings: &KubernetesSource) -> Result<Api<Pod>> {
    let mut config = match &settings.kubeconfig {
        Some(path) => (load(path).await.map_err(without_secrets))
            .with_context(|| format!("cannot use kubeconfig {}", path.display()))?,
        None => Config::incluster()
            .map_err(|cause| anyhow!("set kubeconfig, since this is not a pod: {cause}"))?,
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Just above a watch's length, and below the time at which kube-rs would retry in silence.
    config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 4));
    config.default_retry = false;
    remote::install_tls_provider();
    // A credential plugin runs here, and blocks.
    let client = tokio::task::spawn_blocking(|| Client::try_from(config)).await?;
    let client = client.map_err(|error| explain(&error))?;
    Ok(match &settings.namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    })
}

async fn load(path: &Path) -> Result<Config, KubeconfigError> {
    let file = Kubeconfig::read_from(path)?;
    Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
}

fn without_secrets(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's message shows the lines around the fault.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => anyhow!("it is malformed near line {}", at.line()),
            None => anyhow!("it is malformed"),
        },
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        other => anyhow!("{other}"),
    }
}

pub fn explain(error: &kube::Error) -> anyhow::Error {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    // These quote a credential plugin's environment and output.
    if causes.any(|cause| cause.is::<kube::client::AuthError>()) {
        return anyhow!("cannot get credentials; check the kubeconfig's token file or plugin");
    }
    match error {
        kube::Error::Api(status) => {
            anyhow!("the API server says {}: {}", status.code, status.message)
        }
        other => anyhow!(
            "cannot read from the API server: {}",
            remote::root_cause(other)
        ),
    }
}

/// As configured, or else as the kubelet wrote it into our own pod's resolv.conf.
pub async fn cluster_domain(settings: &KubernetesSource) -> Option<Name> {
    if let Some(domain) = &settings.cluster_domain {
        return Some(domain.clone());
    }
    let file = remote::read_file("resolv.conf", Path::new("/etc/resolv.conf")).await;
    searched_domain(&file.ok()?)
}

fn searched_domain(resolv_conf: &[u8]) -> Option<Name> {
    let text = formats::decode(resolv_conf).ok()?;
    let mut lines = text.lines().rev();
    let search = lines.find_map(|line| line.strip_prefix("search"))?;
    // The last, since the first entry of a namespace called "svc" starts the same way.
    let mut entries = search.split_whitespace().rev();
    Name::domain(entries.find_map(|entry| entry.strip_prefix("svc."))?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_domain_comes_from_the_search_list_or_is_unknown() {
        let in_pod = b"nameserver 10.96.0.10\nsearch svc.svc.k8s.test svc.k8s.test k8s.test\n";
        assert_eq!(searched_domain(in_pod), Name::domain("k8s.test").ok());
        assert_eq!(searched_domain(b"search hpc.cluster\n"), None);
    }

    #[test]
    fn a_byte_order_mark_or_a_stray_byte_does_not_hide_the_search_list() {
        let saved = b"\xef\xbb\xbfsearch svc.k8s.test\r\n# caf\xe9\r\n";
        assert_eq!(searched_domain(saved), Name::domain("k8s.test").ok());
    }
}
