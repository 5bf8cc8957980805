//! Fetches SMD's replies.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use dns_names::limits::check_size;
use reqwest::{
    Certificate, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};

use crate::{config::SmdSource, remote};

const API_PATH: &str = "/hsm/v2";
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    /// Reads the token and the CA file, so make one for each poll: tokens are short-lived.
    pub async fn new(settings: &SmdSource) -> Result<Self> {
        let base = Url::parse(&settings.url).context("url is not valid")?;
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(path) = &settings.token_file {
            let token = remote::read_secret("token_file", path).await?;
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .map_err(|_| anyhow!("token_file {} must hold one line", path.display()))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        remote::install_tls_provider();
        let mut builder = reqwest::Client::builder()
            .default_headers(headers)
            .user_agent(concat!("fabricdns/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(SILENCE_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .timeout(REPLY_TIMEOUT);
        if let Some(path) = &settings.ca_file {
            let pem = remote::read_file("ca_file", path).await?;
            let authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(
                !authorities.is_empty(),
                "ca_file {} holds no PEM certificate",
                path.display()
            );
            builder = builder.tls_certs_only(authorities);
        } else if base.scheme() == "http" {
            // Plain HTTP must work on a system without trusted certificates.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(explain)?;
        Ok(Self { http, base })
    }

    pub async fn get(&self, route: &str) -> Result<Vec<u8>> {
        let mut url = self.base.clone();
        let root = self.base.path().trim_end_matches('/');
        let root = root.strip_suffix(API_PATH).unwrap_or(root);
        url.set_path(&format!("{root}{API_PATH}/{route}"));
        let context = format!("GET {}", url.path());
        self.fetch(url).await.context(context)
    }

    async fn fetch(&self, url: Url) -> Result<Vec<u8>> {
        let mut response = self.http.get(url).send().await.map_err(explain)?;
        // An error's body is not quoted, since a gateway may echo the token in it.
        match response.status() {
            StatusCode::OK => {}
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                bail!("the reply is {status}; token_file must hold a valid token")
            }
            status if status.is_redirection() || status == StatusCode::NOT_FOUND => {
                bail!("the reply is {status}; url must be SMD's own address")
            }
            status => bail!("the reply is {status}"),
        }
        check_size("the reply", response.content_length().unwrap_or(0))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            check_size("the reply", (body.len() + chunk.len()) as u64)?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

fn explain(error: reqwest::Error) -> anyhow::Error {
    if error.is_timeout() {
        return anyhow!("timed out ({SILENCE_TIMEOUT:?} of silence, or {REPLY_TIMEOUT:?} in all)");
    }
    let cause = remote::root_cause(&error.without_url()).to_string();
    if cause.contains("UnknownIssuer") {
        return anyhow!("{cause}; ca_file must hold the authority that signed it");
    }
    anyhow!(cause)
}
