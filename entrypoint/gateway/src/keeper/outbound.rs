//! Connections to allowed hosts: judged by name, then by address, and made directly or through the machine's proxy.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use hx_contract::restricted::AllowList;
use hx_contract::vars::Vars;
use hx_contract::{BadInput, address};
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;

use super::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A forge can think for minutes before it sends a large pack.
const SILENCE: Duration = Duration::from_secs(600);

pub struct Outbound {
    allowed: AllowList,
    proxies: Matcher,
    /// Stands for the loopback, where the gateway's is not the user's.
    host_name: Option<String>,
}

pub enum Denial {
    Refused(String),
    Unreachable(io::Error),
}

pub struct Connection {
    pub stream: Pin<Box<TimeoutStream<TcpStream>>>,
    /// Set if the stream leads to the machine's proxy, and not to the host.
    pub proxy: Option<Proxy>,
}

pub struct Proxy {
    pub login: Option<HeaderValue>,
}

impl Outbound {
    pub fn new(allowed: AllowList, vars: &Vars) -> Result<Self, BadInput> {
        let either = |names: [&str; 2]| names.into_iter().rev().find_map(|name| vars.string(name)).unwrap_or_default();
        let [https, http, all] = address::PROXIES.map(either);
        let is_plain = |url: &str| url.split_once("://").is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("http"));
        let used = [&https, &http].map(|own| if own.is_empty() { &all } else { own });
        if !allowed.0.is_empty() && !used.into_iter().all(|url| is_plain(url)) {
            return Err(BadInput(
                "the gateway reaches allowed hosts only through an http:// proxy; change HTTPS_PROXY".into(),
            ));
        }
        let proxies = Matcher::builder().https(https).http(http).all(all).no(either(address::NO_PROXY)).build_lossy();
        Ok(Self { allowed, proxies, host_name: vars.string(address::HOST_NAME) })
    }

    pub async fn connect(&self, target: &Target, scheme: &str) -> Result<Connection, Denial> {
        let Target { host, port } = target;
        if !self.allowed.has_host(host, *port) {
            return Err(Denial::Refused(format!("{} is not an allowed host", target.label())));
        }
        let uri = format!("{scheme}://{target}").parse::<Uri>().ok().filter(|_| !address::is_loopback(host));
        let proxy = uri.and_then(|uri| self.proxies.intercept(&uri));
        let addresses = match resolve(&target.to_string()).await {
            // Behind a proxy, outside names are often known to the proxy alone.
            Err(_) if proxy.is_some() => Vec::new(),
            resolved => resolved.map_err(Denial::Unreachable)?,
        };
        let (allowed, inner): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|it| self.allowed.has_address(host, it.ip(), *port));
        // A proxy chooses among the addresses by itself.
        if let Some(address) = inner.first().filter(|_| allowed.is_empty() || proxy.is_some()) {
            let why =
                format!("{host} leads to the private address {}, which is not an allowed host itself", address.ip());
            return Err(Denial::Refused(why));
        }

        // The addresses that were judged are the ones that are used, whatever the name leads to by then.
        let instead = match &proxy {
            Some(proxy) => Target::of_url(&proxy.uri().to_string()).map(|proxy| proxy.to_string()),
            None => self.host_name.as_ref().filter(|_| address::is_loopback(host)).map(|name| format!("{name}:{port}")),
        };
        let addresses = match instead {
            Some(place) => resolve(&place).await.map_err(Denial::Unreachable)?,
            None => allowed,
        };
        let mut stream = TimeoutStream::new(connect_to_any(&addresses).await.map_err(Denial::Unreachable)?);
        stream.set_read_timeout(Some(SILENCE));
        stream.set_write_timeout(Some(SILENCE));
        Ok(Connection { stream: Box::pin(stream), proxy: proxy.map(|it| Proxy { login: it.basic_auth().cloned() }) })
    }
}

async fn resolve(place: &str) -> io::Result<Vec<SocketAddr>> {
    Ok(timeout(CONNECT_TIMEOUT, lookup_host(place)).await??.collect())
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("it has no address");
    for address in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
