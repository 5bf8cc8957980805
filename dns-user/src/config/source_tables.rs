//! The keys of each type of `[[source]]`.

use std::time::Duration;

use dns_names::formats::Pattern;
use dns_wire::Name;

use super::{
    Etcd, FileSource, KubernetesSource, SmdSource, Source, TransferSource,
    section::{MAX_SECONDS, Section},
    values,
};

const TYPES: [&str; 5] = ["file", "smd", "transfer", "etcd", "kubernetes"];

pub fn source(
    table: &mut Section<'_>,
    known_key: impl Fn(&str) -> Result<Name, String>,
) -> Option<Source> {
    table.require(&["type"]);
    let kind = table.text("type", |text| {
        values::one_of(text, "a type of source", &TYPES)
    });
    match kind.as_deref() {
        Some("file") => file(table).map(Source::File),
        Some("smd") => smd(table).map(Source::Smd),
        Some("transfer") => {
            table.require(&["primaries"]);
            Some(Source::Transfer(TransferSource {
                zone: table.text("zone", values::name),
                primaries: table.list("primaries", values::peer_address),
                key: table.text("key", known_key),
            }))
        }
        Some("etcd") => {
            table.require(&["endpoints"]);
            etcd(table, "endpoints", "/skydns").map(Source::Etcd)
        }
        Some("kubernetes") => Some(Source::Kubernetes(kubernetes(table))),
        _ => {
            // Without a type the other keys are neither right nor wrong.
            table.take_keys();
            None
        }
    }
}

fn file(table: &mut Section<'_>) -> Option<FileSource> {
    table.require(&["path"]);
    let (path, format) = (table.path("path"), table.text("format", values::format));
    Some(FileSource {
        path: path?,
        format,
    })
}

fn smd(table: &mut Section<'_>) -> Option<SmdSource> {
    table.require(&["url"]);
    let url = table.text("url", values::url);
    let pattern = table.text("pattern", |text| match text.parse::<Pattern>() {
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err(format!("{error:#}")),
    });
    let interval = table.duration("interval", 0..=MAX_SECONDS);
    if interval.is_some_and(|interval| interval.is_zero()) {
        table.refuse("interval", "it must be longer than zero");
    }
    let (token_file, ca_file) = (table.secret_path("token_file"), table.path("ca_file"));
    Some(SmdSource {
        url: url?,
        pattern: pattern.unwrap_or_else(|| "nid{04d}".into()),
        interval: interval.unwrap_or(Duration::from_secs(30)),
        token_file,
        ca_file,
    })
}

/// `None` where the list under `endpoints_key` is empty.
pub fn etcd<'a>(table: &mut Section<'a>, endpoints_key: &'a str, prefix: &str) -> Option<Etcd> {
    let etcd = Etcd {
        endpoints: table.list(endpoints_key, etcd_endpoint),
        prefix: (table.text("prefix", values::text)).unwrap_or_else(|| prefix.into()),
        username: table.text("username", values::text),
        password_file: table.secret_path("password_file"),
        ca_file: table.path("ca_file"),
        cert_file: table.path("cert_file"),
        key_file: table.secret_path("key_file"),
    };
    for pair in [["username", "password_file"], ["cert_file", "key_file"]] {
        if pair.iter().any(|key| table.has(key)) {
            table.require(&pair);
        }
    }
    if etcd.endpoints.is_empty() {
        return None;
    }
    if !cfg!(feature = "etcd") {
        table.refuse(endpoints_key, lacks_feature("etcd"));
    }
    Some(etcd)
}

/// etcd's own tools take `HOST:PORT` as well as a URL.
fn etcd_endpoint(text: &str) -> Result<String, String> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    values::url(&format!("{scheme}{text}")).map(|_| text.into())
}

fn kubernetes(table: &mut Section<'_>) -> KubernetesSource {
    if !cfg!(feature = "kubernetes") {
        table.refuse("type", lacks_feature("kubernetes"));
    }
    KubernetesSource {
        kubeconfig: table.path("kubeconfig"),
        namespace: table.text("namespace", values::text),
        selector: table.text("selector", values::text),
        cluster_domain: table.text("cluster_domain", values::domain),
    }
}

fn lacks_feature(feature: &str) -> String {
    format!("this fabricdns was built without {feature}; build it with `--features {feature}`")
}
