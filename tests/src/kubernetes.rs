//! A real kube-apiserver, without controllers or kubelets.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{Certificates, Etcd, Machine, Process, Run, Scratch, WAIT_TIMEOUT, eventually_within};

const ADMIN_TOKEN: &str = "lab-admin-token";

/// An API server with RBAC on port 6443 of a machine, with an etcd of its own.
pub struct ApiServer {
    pub process: Process,
    pub etcd: Etcd,
    pub certificates: Certificates,
    /// An administrator's.
    pub kubeconfig: PathBuf,
    machine: Machine,
    files: Scratch,
}

impl ApiServer {
    /// The token of the user `reader`, who has no rights until a role is bound to them.
    pub const READER_TOKEN: &str = "lab-reader-token";
    pub const PORT: u16 = 6443;

    pub fn start(machine: &Machine) -> Self {
        let (etcd, files) = (Etcd::start(machine, 1), Scratch::default());
        let certificates = Certificates::new(machine);
        let reader = Self::READER_TOKEN;
        let tokens = format!("{ADMIN_TOKEN},admin,1,system:masters\n{reader},reader,2\n");
        files.write("tokens.csv", tokens);
        // Without the watch cache, compacting etcd expires watches at once.
        let flags = format!(
            "--etcd-servers {etcd} --bind-address {address} --secure-port {port} \
             --advertise-address 192.0.2.1 --endpoint-reconciler-type none --watch-cache=false \
             --service-cluster-ip-range 10.96.0.0/24 --disable-admission-plugins ServiceAccount \
             --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged \
             --service-account-issuer https://lab.test",
            etcd = etcd.endpoints().join(","),
            address = machine.ipv4,
            port = Self::PORT,
        );
        let mut command = machine.command("kube-apiserver");
        command.env_clear().current_dir(files.dir());
        command.args(flags.split_whitespace());
        for (flag, path) in [
            ("--tls-cert-file", &certificates.certificate),
            ("--tls-private-key-file", &certificates.key),
            ("--service-account-key-file", &certificates.certificate),
            ("--service-account-signing-key-file", &certificates.key),
        ] {
            command.arg(flag).arg(path);
        }
        let mut server = Self {
            process: command.background(),
            kubeconfig: PathBuf::new(),
            machine: machine.clone(),
            etcd,
            certificates,
            files,
        };
        server.kubeconfig = server.kubeconfig_with(ADMIN_TOKEN);
        eventually_within(4 * WAIT_TIMEOUT, "the API server is ready", || {
            assert_eq!(server.process.exit_status(), None, "it has ended");
            let mut paths = ["/readyz", "/api/v1/namespaces/default"].into_iter();
            paths.all(|path| server.curl(path).finish().succeeded())
        });
        server
    }

    pub fn url(&self) -> String {
        format!("https://{}:{}", self.machine.ipv4, Self::PORT)
    }

    /// Writes a kubeconfig for the holder of a token.
    pub fn kubeconfig_with(&self, token: &str) -> PathBuf {
        let authority = &self.certificates.authority;
        let cluster = json!({"server": self.url(), "certificate-authority": authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
        });
        let name = format!("kubeconfig-{:08x}", rand::random::<u32>());
        self.files.write(&name, config.to_string())
    }

    /// Sends a request as the administrator and asserts success. PATCH is a merge patch.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        let mut curl = self.curl(path);
        curl.args(["--request", method]);
        if !body.is_null() {
            let patch = if method == "PATCH" {
                "merge-patch+"
            } else {
                ""
            };
            curl.args([
                "--header",
                &format!("Content-Type: application/{patch}json"),
            ]);
            curl.args(["--data-raw", &body.to_string()]);
        }
        curl.finish().json()
    }

    /// Whether a client watches the pods of one namespace. The server itself watches them all.
    pub fn has_pod_watches(&self) -> bool {
        let metrics = self.curl("/metrics").finish().success();
        let mut gauges = (metrics.lines()).filter(|l| l.starts_with("apiserver_longrunning_"));
        let labels = r#"resource="pods",scope="namespace""#;
        gauges.any(|line| line.contains(labels) && !line.ends_with(" 0"))
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = self.machine.command("curl");
        curl.env_clear()
            .args(["--disable", "-sS", "--fail-with-body", "--max-time", "20"])
            .args(["--oauth2-bearer", ADMIN_TOKEN, "--cacert"])
            .arg(&self.certificates.authority)
            .arg(self.url() + path);
        curl
    }
}
