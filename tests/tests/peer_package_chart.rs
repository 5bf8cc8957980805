//! The Helm chart against a real API server. With no kubelet, the test plays that part.
#![cfg(feature = "peers")]

use std::{fs, path::Path};

use fabricdns_tests::{ApiServer, Daemon, Finished, Lab, Run, eventually, workspace_dir};
use serde_json::{Value, json};

const NAMESPACE: &str = "/api/v1/namespaces/default";
const VALUES: &str = r#"
image: { repository: example/fabricdns }
interfaces: [eth0]
upstreams: [10.1.1.1]
inventory: "10.1.1.1 node1\n"
pods: { selector: app=worker }
extraConfig: ttl = 30
"#;

fn helm(lab: &Lab, line: &str) -> Finished {
    (lab.head.command("helm").args(line.split(' ')))
        .arg(workspace_dir().join("packaging/helm/fabricdns"))
        .env_clear()
        .env("HOME", lab.files.dir())
        .current_dir(lab.files.dir())
        .finish()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("it is a string")
}

/// Starts the daemon with what a kubelet gives a pod: its arguments, ConfigMap and credentials.
fn run_container(lab: &Lab, api: &ApiServer, pod: &Value) -> Daemon {
    let account = text(&pod["serviceAccountName"]);
    let path = format!("{NAMESPACE}/serviceaccounts/{account}/token");
    let token = api.request("POST", &path, &json!({"spec": {}}));
    lab.head.enter(|| {
        let secrets = Path::new("/run/secrets/kubernetes.io/serviceaccount");
        fs::create_dir_all(secrets).unwrap();
        fs::write(secrets.join("token"), text(&token["status"]["token"])).unwrap();
        fs::write(secrets.join("namespace"), "default").unwrap();
        fs::copy(&api.certificates.authority, secrets.join("ca.crt")).unwrap();
    });
    let mut daemon = (lab.head.daemon())
        .env("KUBERNETES_SERVICE_HOST", lab.head.ipv4.to_string())
        .env("KUBERNETES_SERVICE_PORT", ApiServer::PORT.to_string());
    let name = text(&pod["volumes"][0]["configMap"]["name"]);
    let map = api.request(
        "GET",
        &format!("{NAMESPACE}/configmaps/{name}"),
        &Value::Null,
    );
    for (file, contents) in map["data"].as_object().unwrap() {
        daemon = daemon.file(file, &text(contents).replace("/etc/fabricdns", "{dir}"));
    }
    let args = pod["containers"][0]["args"].as_array().unwrap();
    assert_eq!(args[0], "serve");
    daemon.args(args[1..].iter().map(text)).start()
}

fn may(api: &ApiServer, verb: &str, resource: &str, namespace: &str) -> bool {
    let review = json!({"spec": {
        "user": "system:serviceaccount:default:dns",
        "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
    }});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    api.request("POST", path, &review)["status"]["allowed"] == true
}

#[test]
fn the_installed_chart_serves_pods_with_only_its_own_rights() {
    let lab = Lab::new();
    let api = ApiServer::start(&lab.head);
    lab.files.write("values.yaml", VALUES);
    helm(&lab, "lint --strict --values=values.yaml").success();
    let kubeconfig = api.kubeconfig.display();
    helm(
        &lab,
        &format!("install dns --values=values.yaml --kubeconfig={kubeconfig}"),
    )
    .success();

    eventually("the role applies", || may(&api, "watch", "pods", "default"));
    assert!(!may(&api, "watch", "pods", "kube-system"));
    assert!(!may(&api, "delete", "pods", "default"));
    assert!(!may(&api, "list", "secrets", "default"));

    let path = "/apis/apps/v1/namespaces/default/daemonsets/dns";
    let pod = &api.request("GET", path, &Value::Null)["spec"]["template"]["spec"];
    assert_eq!(pod["hostNetwork"], true);
    let security = &pod["containers"][0]["securityContext"];
    assert_eq!(security["appArmorProfile"], json!({"type": "Unconfined"}));
    assert_eq!(security["seLinuxOptions"], json!({"type": "spc_t"}));
    assert_eq!(
        security["seccompProfile"],
        json!({"type": "RuntimeDefault"})
    );
    let _daemon = run_container(&lab, &api, pod);
    assert_eq!(lab.client().addresses("node1"), ["10.1.1.1"]);
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        let get = &pod["containers"][0][probe]["httpGet"];
        let url = format!(
            "{}:{}{}",
            text(&get["host"]),
            get["port"],
            text(&get["path"])
        );
        let mut curl = lab.head.command("curl");
        curl.env_clear()
            .args(["--disable", "--fail", &url])
            .finish()
            .success();
    }

    let worker = json!({
        "metadata": {"name": "worker1", "labels": {"app": "worker"}},
        "spec": {"containers": [{"name": "slurmd", "image": "slurmd"}]},
    });
    api.request("POST", &format!("{NAMESPACE}/pods"), &worker);
    let running = json!({"status": {"phase": "Running", "podIP": "10.244.0.7"}});
    api.request(
        "PATCH",
        &format!("{NAMESPACE}/pods/worker1/status"),
        &running,
    );
    eventually("the pod resolves", || {
        lab.client().addresses("worker1") == ["10.244.0.7"]
    });
}

#[test]
fn the_chart_names_a_required_value_that_is_missing() {
    let lab = Lab::new();
    for (given, missing) in [
        ("image.repository=example/fabricdns", "set interfaces"),
        ("interfaces={eth0}", "set image.repository"),
    ] {
        let error = helm(&lab, &format!("template --set={given}")).failure(1);
        assert!(error.contains(missing), "{error}");
    }
}

#[test]
fn before_kubernetes_1_30_the_apparmor_profile_is_an_annotation() {
    let lab = Lab::new();
    lab.files.write("values.yaml", VALUES);
    for (profile, annotation) in [
        ("Unconfined", "unconfined"),
        ("RuntimeDefault", "runtime/default"),
        (
            "Localhost,appArmorProfile.localhostProfile=dns",
            "localhost/dns",
        ),
    ] {
        let line = format!(
            "template --values=values.yaml --kube-version=1.29.4-eks --set=appArmorProfile.type={profile}"
        );
        let objects = helm(&lab, &line).success();
        let expected =
            format!("container.apparmor.security.beta.kubernetes.io/fabricdns: {annotation}\n");
        assert!(objects.contains(&expected), "{objects}");
        assert!(!objects.contains("appArmorProfile"), "{objects}");
    }
}
