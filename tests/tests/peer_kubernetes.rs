//! Pods in a real kube-apiserver. No kubelet runs, so the tests write the pods' status.
#![cfg(feature = "peers")]

use std::{sync::Mutex, time::Duration};

use fabricdns_tests::*;
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/default/pods";

struct Cluster {
    lab: Lab,
    api: ApiServer,
}

/// Runs one API server at a time, since its start takes the processors that deadlines need.
fn with_cluster(test: impl FnOnce(&Cluster)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let lab = Lab::new();
    let api = ApiServer::start(lab.node());
    test(&Cluster { lab, api });
}

impl Cluster {
    fn head(&self, token: Option<&str>, more: &str) -> DaemonBuilder {
        let path = token.map_or(self.api.kubeconfig.clone(), |t| self.api.kubeconfig_with(t));
        let source = format!("[[source]]\ntype = 'kubernetes'\nkubeconfig = {path:?}\n{more}");
        let daemon = self.lab.head.daemon().flags("--interface eth0");
        daemon.config(&source)
    }

    /// A Slinky worker `slurm-worker-NAME` that is not ready.
    fn create(&self, name: &str, addresses: &[&str]) {
        let labels = json!({
            "app.kubernetes.io/name": "slurmd",
            "slinky.slurm.net/cluster": "slurm",
            "nodeset.slinky.slurm.net/pod-hostname": name,
        });
        let containers = json!([{"name": "slurmd", "image": "slurmd"}]);
        let pod = json!({
            "metadata": {"name": format!("slurm-worker-{name}"), "labels": labels},
            "spec": {"hostname": name, "nodeName": "kube1", "containers": containers},
        });
        self.api.request("POST", PODS, &pod);
        self.set_status(name, "Running", addresses);
    }

    fn set_status(&self, name: &str, phase: &str, addresses: &[&str]) {
        let status = json!({
            "phase": phase,
            "podIP": addresses[0],
            "podIPs": Vec::from_iter(addresses.iter().map(|ip| json!({"ip": ip}))),
            "conditions": [{"type": "Ready", "status": "False"}],
        });
        self.change("PATCH", name, "/status", &json!({"status": status}));
    }

    fn change(&self, method: &str, name: &str, suffix: &str, body: &Value) {
        let path = format!("{PODS}/slurm-worker-{name}{suffix}");
        self.api.request(method, &path, body);
    }

    fn addresses(&self, host: &str) -> Vec<String> {
        self.lab.client().addresses(&format!("{host}.hpc.cluster"))
    }

    #[track_caller]
    fn shows_within_a_second(&self, host: &str, addresses: &[&str]) {
        let what = format!("{host} has {addresses:?}");
        eventually_within(Duration::from_secs(1), &what, || {
            self.addresses(host) == addresses
        });
    }
}

#[test]
fn a_pods_life_shows_in_kernel_answers_within_a_second() {
    with_cluster(|cluster| {
        let search = "search default.svc.k8s.test svc.k8s.test k8s.test\nnameserver 10.1.0.1\n";
        cluster.lab.head.write_etc("resolv.conf", search);
        let (daemon, client) = (cluster.head(None, "").start(), cluster.lab.client());

        cluster.create("gpu-0", &["10.244.0.5", "fd00:244::5"]);
        cluster.shows_within_a_second("gpu-0", &["10.244.0.5"]);
        assert_eq!(client.names("fd00:244::5"), ["gpu-0.hpc.cluster."]);
        let in_cluster = "gpu-0.slurm-workers-slurm.default.svc.k8s.test";
        assert_eq!(client.addresses(in_cluster), ["10.244.0.5"]);

        cluster.set_status("gpu-0", "Running", &["10.244.0.6"]);
        cluster.shows_within_a_second("gpu-0", &["10.244.0.6"]);
        assert!(client.names("10.244.0.5").is_empty());

        cluster.create("gpu-1", &["10.244.0.6"]);
        cluster.shows_within_a_second("gpu-1", &["10.244.0.6"]);
        assert_eq!(client.names("10.244.0.6"), ["gpu-1.hpc.cluster."]);
        assert!(cluster.addresses("gpu-0").is_empty());

        for (method, suffix, body) in [
            (
                "PATCH",
                "/status",
                json!({"status": {"phase": "Succeeded"}}),
            ),
            ("PATCH", "/status", json!({"status": {"phase": "Failed"}})),
            ("PATCH", "", json!({"metadata": {"labels": null}})),
            ("DELETE", "?gracePeriodSeconds=0", Value::Null),
            ("DELETE", "?gracePeriodSeconds=300", Value::Null),
        ] {
            let name = format!("cpu-{}", rand::random::<u32>());
            cluster.create(&name, &["10.244.0.9"]);
            cluster.shows_within_a_second(&name, &["10.244.0.9"]);
            cluster.change(method, &name, suffix, &body);
            cluster.shows_within_a_second(&name, &[]);
        }
        assert_eq!(daemon.queries("userspace"), 0);
    });
}

#[test]
fn an_expired_watch_is_listed_again_without_a_gap() {
    with_cluster(|cluster| {
        cluster.create("stays", &["10.244.0.1"]);
        cluster.create("goes", &["10.244.0.2"]);
        let daemon = cluster.head(None, "namespace = 'default'").start();
        let in_cluster = "stays.slurm-workers-slurm.default.svc.cluster.local";
        assert!(cluster.lab.client().addresses(in_cluster).is_empty());

        // The server ends the watch, and the daemon resumes it only after the compaction.
        eventually("the daemon watches", || cluster.api.has_pod_watches());
        daemon.process.signal(Signal::SIGSTOP);
        eventually_within(2 * WAIT_TIMEOUT, "the server has ended the watch", || {
            !cluster.api.has_pod_watches()
        });
        cluster.change("DELETE", "goes", "?gracePeriodSeconds=0", &Value::Null);
        cluster.create("comes", &["10.244.0.3"]);
        cluster.api.etcd.compact();
        daemon.process.signal(Signal::SIGCONT);

        eventually("the new pod resolves", || {
            assert_eq!(cluster.addresses("stays"), ["10.244.0.1"]);
            cluster.addresses("comes") == ["10.244.0.3"]
        });
        assert!(cluster.addresses("goes").is_empty());
        daemon.process.wait_for_log("the watch has expired");
        daemon.wait_for_healthy_sources();
    });
}

#[test]
fn a_selector_in_one_namespace_needs_only_to_list_and_watch_there() {
    with_cluster(|cluster| {
        cluster.create("login", &["10.244.0.1"]);
        cluster.create("worker", &["10.244.0.2"]);
        let label = json!({"metadata": {"labels": {"role": "login"}}});
        cluster.change("PATCH", "login", "", &label);
        let more = "namespace = 'default'\nselector = 'role=login'\ncluster_domain = 'site.test'";
        let head = cluster.head(Some(ApiServer::READER_TOKEN), more);
        let log = head.refused();
        assert!(log.contains("cannot list") && !log.contains(ApiServer::READER_TOKEN));

        let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
        let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]});
        let role = json!({"metadata": {"name": "pods"}, "rules": [rule]});
        let binding = json!({
            "metadata": {"name": "pods"},
            "roleRef": {"kind": "Role", "name": "pods"},
            "subjects": [{"kind": "User", "name": "reader"}],
        });
        cluster.api.request("POST", &format!("{rbac}/roles"), &role);
        (cluster.api).request("POST", &format!("{rbac}/rolebindings"), &binding);
        eventually("the role is in force", || {
            (head.cli(&["check", "--config", "fabricdns.toml"])).succeeded()
        });
        let mut daemon = head.start();
        assert!(cluster.addresses("worker").is_empty());
        let in_cluster = "login.slurm-workers-slurm.default.svc.site.test";
        assert_eq!(cluster.lab.client().addresses(in_cluster), ["10.244.0.1"]);

        cluster.api.process.signal(Signal::SIGKILL);
        daemon.wait_for_source_error("Connection refused");
        assert!(!daemon.process.log().contains("error: "), "kube's own log");
        daemon.restart(Signal::SIGKILL);
        assert_eq!(cluster.addresses("login"), ["10.244.0.1"]);
    });
}

#[test]
fn a_malformed_kubeconfig_is_not_quoted() {
    let source = "[[source]]\ntype = 'kubernetes'\nkubeconfig = '{dir}/kubeconfig'";
    let head = Machine::new("head").daemon().config(source);
    let head = head.file("kubeconfig", "users:\n- user: {token: s3cret\n");
    let log = head.flags("--listen 127.0.0.1").refused();
    assert!(
        log.contains("malformed") && !log.contains("s3cret"),
        "{log}"
    );
}
