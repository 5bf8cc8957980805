//! Primaries, replicas and signed requests.

use std::time::SystemTime;

use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{Name, RData, Record, RecordType, TSigner, rdata::tsig::TsigAlgorithm},
};

use crate::{Client, DaemonBuilder, Reply, eventually, question};

/// A TSIG key for hmac-sha256.
#[derive(Clone, Copy)]
pub struct TestKey {
    pub name: &'static str,
    secret: &'static str,
    pub base64: &'static str,
}

impl TestKey {
    pub const SITE: Self = Self {
        name: "site",
        secret: "the secret of the site",
        base64: "dGhlIHNlY3JldCBvZiB0aGUgc2l0ZQ==",
    };
    pub const OTHER: Self = Self {
        name: "other",
        secret: "another secret",
        base64: "YW5vdGhlciBzZWNyZXQ=",
    };
    /// The name of [`Self::SITE`] with another secret.
    pub const MISMATCHED: Self = Self {
        name: Self::SITE.name,
        ..Self::OTHER
    };

    pub fn signer(self) -> TSigner {
        let name = Name::from_ascii(self.name).expect("the name is valid");
        let signer = TSigner::new(self.secret.into(), TsigAlgorithm::HmacSha256, name, 300);
        signer.expect("the algorithm is supported")
    }

    /// Signs with a clock that is `age` seconds slow.
    pub fn sign(self, mut message: Message, age: u64) -> Message {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970");
        let signed = message.finalize(&self.signer(), now.as_secs() - age);
        signed.expect("the message can be signed");
        message
    }
}

impl DaemonBuilder {
    /// Like [`config`](Self::config), and defines these keys after the text.
    pub fn config_with_keys(mut self, toml: &str, keys: &[TestKey]) -> Self {
        let mut toml = toml.to_owned();
        for TestKey { name, base64, .. } in keys {
            self = self.file(&format!("{name}.key"), base64);
            toml += &format!(
                "\n[[key]]\nname = '{name}'\nalgorithm = 'hmac-sha256'\n\
                 secret_file = '{{dir}}/{name}.key'\n"
            );
        }
        self.config(&toml)
    }
}

impl Client {
    /// Waits until a name has exactly these IPv4 addresses, or with none until it is NXDOMAIN.
    #[track_caller]
    pub fn await_addresses(&self, name: &str, addresses: &[&str]) {
        eventually(&format!("{name} is {addresses:?}"), || {
            let reply = self.udp(&crate::question(name, RecordType::A));
            reply.is_ok_and(|reply| match addresses {
                [] => reply.code() == ResponseCode::NXDomain,
                _ => reply.data() == addresses,
            })
        });
    }
}

/// An RFC 2136 update that adds an IPv4 address to a name directly below its zone.
pub fn addition(name: &str, address: &str) -> Message {
    let name = Name::from_ascii(format!("{name}.")).expect("the name is valid");
    let mut update = question(&name.base_name().to_ascii(), RecordType::SOA);
    update.metadata.op_code = OpCode::Update;
    let data = RData::A(address.parse().expect("the address is valid"));
    update.add_authority(Record::from_rdata(name, 60, data));
    update
}
