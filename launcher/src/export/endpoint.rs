//! One server: its address, its credentials, and what its answer to a request means.

use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jprof_profile::formats::otlp;
use jprof_profile::transform::printable;
use ureq::http::{HeaderMap, HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::payload::Protocol;
use crate::exit::usage;

/// OpenTelemetry's default for an export.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 10;
const MAX_QUOTE_CHARS: usize = 200;
/// The variable by which OpenSSL and Go are told of other certificate authorities.
const CERTIFICATES: &str = "SSL_CERT_FILE";

/// What became of a request.
pub enum Answer {
    Accepted,
    /// It may work later: why not now, and how long the server asked to be left alone.
    Retry(String, Option<Duration>),
    /// It will never work, for this reason.
    Rejected(String),
}

/// A server.
pub struct Endpoint {
    pub protocol: Protocol,
    /// Its scheme, host and port: the part of a URL that holds no secret.
    pub name: String,
    url: String,
    headers: HeaderMap,
    agent: ureq::Agent,
}

impl Endpoint {
    /// Takes the server's base URL, or the whole URL of its API.
    pub fn new(protocol: Protocol, url: &str, mut headers: HeaderMap) -> anyhow::Result<Endpoint> {
        let bad = || {
            usage(format!("the URL of {} is not valid; write it as {}", protocol.flag(), protocol.example()))
        };
        let uri: Uri = url.parse().map_err(|_| bad())?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(bad());
        };
        let (credentials, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        if authority.host().is_empty() || host != authority.host() && authority.port().is_none() {
            return Err(bad());
        }
        if !credentials.is_empty() {
            let credentials: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
            headers.insert("authorization", basic_authorization(&credentials)?);
        }
        let name = format!("{scheme}://{host}");
        let base = uri.path().trim_end_matches('/').trim_end_matches(protocol.path());
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(REQUEST_TIMEOUT))
            .http_status_as_error(false)
            // A redirect would take the credentials to a host that the user did not name.
            .max_redirects(0)
            .user_agent(concat!("jprof/", env!("CARGO_PKG_VERSION")))
            .tls_config(if scheme == "https" { tls()? } else { TlsConfig::default() });
        let url = format!("{name}{base}{}{query}", protocol.path());
        Ok(Endpoint { protocol, name, url, headers, agent: config.build().into() })
    }

    /// Sends one request.
    pub fn post(&self, body: &[u8]) -> Answer {
        let own = self.protocol.headers().iter().filter(|(name, _)| !self.headers.contains_key(*name));
        let request =
            own.fold(self.agent.post(&self.url), |request, &(name, value)| request.header(name, value));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = match request.send(body) {
            Ok(response) => response,
            Err(error) => return Answer::Retry(self.quote(&error.to_string()), None),
        };
        let mut text = Vec::new();
        // The status has decided; the body only adds words to it.
        let _ = response.body_mut().as_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut text);
        let status = response.status();
        let reason = || {
            format!("it answered {status} {}", self.quote(&String::from_utf8_lossy(&text)))
                .trim_end()
                .to_owned()
        };
        match status.as_u16() {
            200..300 => match otlp::rejection(&text).filter(|_| self.protocol == Protocol::Otlp) {
                Some(message) => Answer::Rejected(format!("it rejected profiles: {}", self.quote(&message))),
                None => Answer::Accepted,
            },
            429 | 502 | 503 | 504 => {
                let wait = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
                Answer::Retry(reason(), wait.and_then(|wait| retry_after(wait, SystemTime::now())))
            }
            _ => Answer::Rejected(reason()),
        }
    }

    /// Someone else's words, made short and safe to print. A server may echo the credentials that it refused.
    fn quote(&self, text: &str) -> String {
        let values = self.headers.values().filter_map(|value| value.to_str().ok());
        let mut secrets: Vec<String> =
            values.filter_map(|value| value.rsplit(' ').next()).map(str::to_owned).collect();
        let basic =
            self.headers.get("authorization").and_then(|value| value.as_bytes().strip_prefix(b"Basic "));
        let decoded = basic.and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
        secrets.extend(decoded.and_then(|pair| Some(pair.split_once(':')?.1.to_owned())));
        secrets.extend(self.url.split_once('?').map(|(_, query)| query.to_owned()));
        let secrets = secrets.iter().filter(|secret| secret.len() > 3);
        let text = secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        printable(&text).chars().take(MAX_QUOTE_CHARS).collect()
    }
}

/// The `Authorization` header for `USER:PASSWORD`.
pub fn basic_authorization(credentials: &[u8]) -> anyhow::Result<HeaderValue> {
    Ok(format!("Basic {}", BASE64_STANDARD.encode(credentials)).try_into()?)
}

fn tls() -> anyhow::Result<TlsConfig> {
    let Some(path) = std::env::var_os(CERTIFICATES).filter(|path| !path.is_empty()) else {
        return Ok(TlsConfig::default());
    };
    let pem =
        std::fs::read(&path).with_context(|| format!("cannot read {CERTIFICATES}, {}", path.display()))?;
    // The certificates are ASCII, and the comments between them may be in any encoding.
    let pem = jprof_profile::encoding::decode_lossy(&pem);
    let certificates: Vec<_> = (ureq::tls::parse_pem(pem.as_bytes()).flatten())
        .filter_map(
            |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None },
        )
        .collect();
    if certificates.is_empty() {
        bail!("{CERTIFICATES}, {}, holds no certificate; name a PEM file", path.display());
    }
    Ok(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&certificates)).build())
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        SystemTime::from(date).duration_since(now).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(784_111_770);
        for value in ["7", "Sun, 06 Nov 1994 08:49:37 GMT"] {
            assert_eq!(retry_after(value, now), Some(Duration::from_secs(7)));
        }
        assert_eq!(retry_after("soon", now), None);
    }

    #[test]
    fn a_url_is_a_base_or_the_whole_path() {
        let url =
            |url| Endpoint::new(Protocol::Otlp, url, HeaderMap::new()).map(|endpoint| endpoint.url).ok();
        for given in ["http://u:p@localhost:4318/x/", "http://localhost:4318/x/v1development/profiles"] {
            assert_eq!(url(given).unwrap(), "http://localhost:4318/x/v1development/profiles");
        }
        for given in ["localhost:4318", "ftp://localhost", "http://", "http://localhost:port", ""] {
            assert_eq!(url(given), None, "{given}");
        }
    }
}
