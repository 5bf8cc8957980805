//! A connection to one member: TLS, the password, and what its errors mean.

use std::{error::Error, time::Duration};

use anyhow::{Context, Result, anyhow};
use dns_names::limits;
use futures_util::{StreamExt, stream};
use hyper::http::uri::PathAndQuery;
use prost::Message;
use tonic::{
    Code, Request, Status, Streaming,
    client::Grpc,
    metadata::AsciiMetadataValue,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_prost::ProstCodec;

use super::messages::{
    self, AuthenticateRequest, AuthenticateResponse, WatchRequest, WatchResponse,
};
use crate::{config::Etcd, remote};

/// etcd hangs up on clients that ping more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(6);
const PING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Connection {
    grpc: Grpc<Channel>,
    token: Option<AsciiMetadataValue>,
}

pub enum Fault {
    /// Another member, a new token or a moment's wait may help.
    Passing(anyhow::Error),
    Lasting(anyhow::Error),
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let message = status.message().trim_start_matches("etcdserver: ");
        let error = match (message, status.source()) {
            (_, Some(cause)) => anyhow!("{}", remote::root_cause(cause)),
            ("no leader", _) => anyhow!("no leader, so no quorum"),
            ("user name is empty", _) => anyhow!("it wants a user; set username and password_file"),
            ("permission denied", _) => anyhow!("permission denied; grant the user the prefix"),
            _ => anyhow!("{message}"),
        };
        match status.code() {
            // Tokens are void once users or roles have changed.
            Code::InvalidArgument if message.contains("auth store is old") => Self::Passing(error),
            Code::InvalidArgument | Code::PermissionDenied | Code::OutOfRange => {
                Self::Lasting(error)
            }
            Code::ResourceExhausted if message.contains("space exceeded") => {
                Self::Lasting(anyhow!("{message}; compact etcd and disarm its alarm"))
            }
            _ => Self::Passing(error),
        }
    }
}

impl Connection {
    /// Reads the certificates and the password anew, so that they can be replaced while we run.
    pub async fn open(url: &str, settings: &Etcd) -> Result<Self, Fault> {
        let endpoint = endpoint(url, settings).await.map_err(Fault::Lasting)?;
        let channel = (endpoint.connect().await)
            .map_err(|error| Fault::Passing(anyhow!("{}", remote::root_cause(&error))))?;
        let mut connection = Self {
            grpc: Grpc::new(channel).max_decoding_message_size(limits::SOURCE_BYTES as usize),
            token: None,
        };
        if let (Some(name), Some(file)) = (&settings.username, &settings.password_file) {
            let password = remote::read_secret("password_file", file).await;
            let request = AuthenticateRequest {
                name: name.clone(),
                password: password.map_err(Fault::Lasting)?,
            };
            connection.token = connection.authenticate(request).await?;
        }
        Ok(connection)
    }

    async fn authenticate(
        &self,
        request: AuthenticateRequest,
    ) -> Result<Option<AsciiMetadataValue>, Fault> {
        match self.unary(messages::AUTHENTICATE, request).await {
            Ok(AuthenticateResponse { token }) => {
                let malformed = |_| Fault::Lasting(anyhow!("it gave a malformed token"));
                let mut token: AsciiMetadataValue = token.parse().map_err(malformed)?;
                token.set_sensitive(true);
                Ok(Some(token))
            }
            Err(status) if status.message().ends_with("authentication is not enabled") => Ok(None),
            Err(status) => Err(status.into()),
        }
    }

    pub async fn unary<Q, R>(&self, method: &'static str, message: Q) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let (request, method) = (self.request(message), PathAndQuery::from_static(method));
        let mut grpc = self.ready().await?;
        let response = grpc.unary(request, method, ProstCodec::default()).await?;
        Ok(response.into_inner())
    }

    pub async fn watch(&self, message: WatchRequest) -> Result<Streaming<WatchResponse>, Status> {
        // Our half of the stream stays open for as long as the watch lasts.
        let request = self.request(stream::iter([message]).chain(stream::pending()));
        let method = PathAndQuery::from_static(messages::WATCH);
        let mut grpc = self.ready().await?;
        let response = grpc.streaming(request, method, ProstCodec::default());
        Ok(response.await?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.grpc.clone();
        let ready = grpc.ready().await;
        ready.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let metadata = request.metadata_mut();
        // Without this, a member that is cut off from the others keeps a silent watch open.
        metadata.insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.token {
            metadata.insert("token", token.clone());
        }
        request
    }
}

async fn endpoint(url: &str, settings: &Etcd) -> Result<Endpoint> {
    // etcd's own tools take HOST:PORT as well.
    let scheme = match settings.ca_file.as_ref().or(settings.cert_file.as_ref()) {
        _ if url.contains("://") => "",
        Some(_) => "https://",
        None => "http://",
    };
    let endpoint = Endpoint::from_shared(format!("{scheme}{url}"))
        .context("not a URL such as https://10.1.0.1:2379")?
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    if endpoint.uri().scheme_str() != Some("https") {
        return Ok(endpoint);
    }
    let ca_file = settings.ca_file.as_ref().context("https needs a ca_file")?;
    let authority = Certificate::from_pem(remote::read_file("ca_file", ca_file).await?);
    let host = endpoint.uri().host().unwrap_or_default();
    let mut tls = ClientTlsConfig::new()
        .domain_name(host.trim_matches(['[', ']']))
        .ca_certificate(authority);
    if let (Some(certificate), Some(key)) = (&settings.cert_file, &settings.key_file) {
        tls = tls.identity(Identity::from_pem(
            remote::read_file("cert_file", certificate).await?,
            remote::read_file("key_file", key).await?,
        ));
    }
    // The cause is left out, since it may quote a line of the key.
    let unusable =
        |_| anyhow!("ca_file, cert_file or key_file is not PEM, or the key does not fit");
    endpoint.tls_config(tls).map_err(unusable)
}
