//! A throwaway certificate authority.

use std::path::PathBuf;

use crate::{Machine, Run, Scratch};

/// An authority, and a certificate of it that serves and identifies a machine's addresses.
pub struct Certificates {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    _files: Scratch,
}

impl Certificates {
    pub fn new(machine: &Machine) -> Self {
        let files = Scratch::default();
        let issue = |name: &str, more: &str| {
            let line = format!(
                "req -x509 -config /dev/null -days 2 -nodes -subj /CN={name} -out {name}.pem \
                 -keyout {name}.key -newkey ec -pkeyopt ec_paramgen_curve:P-256 {more}"
            );
            let mut openssl = machine.command("openssl");
            let openssl = openssl.args(line.split_whitespace());
            openssl.current_dir(files.dir()).finish().success();
        };
        issue("authority", "-addext basicConstraints=critical,CA:TRUE");
        let addresses = format!("IP:127.0.0.1,IP:{},IP:{}", machine.ipv4, machine.ipv6);
        issue(
            "machine",
            &format!("-CA authority.pem -CAkey authority.key -addext subjectAltName={addresses}"),
        );
        Self {
            authority: files.path("authority.pem"),
            certificate: files.path("machine.pem"),
            key: files.path("machine.key"),
            _files: files,
        }
    }
}
