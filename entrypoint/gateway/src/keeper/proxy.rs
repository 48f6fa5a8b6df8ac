//! The HTTP proxy for allowed hosts: tunnels for `CONNECT`, and plain requests. It follows no redirect, so the
//! client asks again and is judged again.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hx_contract::address;
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http1;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, upgrade};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};

use super::outbound::{Connection, Denial, Outbound};
use super::{Client, Target};
use crate::upstream::without_hop_headers;
use crate::{Body, full};

const ADVICE: &str = "This run's network is restricted. Only whoever started it can allow a host, with --allow-host.";
const FLUSH_PAUSE: Duration = Duration::from_millis(20);

pub async fn forward(
    outbound: &Outbound,
    client: Arc<Client>,
    target: Target,
    request: Request<Incoming>,
) -> Response<Body> {
    let is_tunnel = request.method() == Method::CONNECT;
    if !is_tunnel && request.uri().scheme_str() != Some("http") {
        return refuse(&client, &target, "only http:// is forwarded as it is; use CONNECT for anything else");
    }
    let connection = match outbound.connect(&target, if is_tunnel { "https" } else { "http" }).await {
        Ok(connection) => Ok(connection),
        Err(Denial::Unreachable(error)) => Err(error),
        Err(Denial::Refused(why)) => return refuse(&client, &target, &why),
    };
    client.account.note_allowed(&target.label());
    let answer = match connection {
        Ok(connection) if is_tunnel => open_tunnel(connection, client, &target, request).await,
        Ok(connection) => pass_on(connection, &target, request).await,
        Err(error) => Err(error),
    };
    answer.unwrap_or_else(|error| plain(StatusCode::BAD_GATEWAY, &format!("{target} cannot be reached: {error}"), ""))
}

pub fn refuse(client: &Client, target: &Target, why: &str) -> Response<Body> {
    client.account.note_refused(&target.label());
    let answer = plain(StatusCode::FORBIDDEN, why, ADVICE);
    if !address::is_loopback(&target.host) {
        return answer;
    }
    // A script that waits for its own server to come up must see a failure, and curl exits 0 on a whole 403.
    answer.map(|body| {
        let break_off = stream::once(async {
            tokio::time::sleep(FLUSH_PAUSE).await;
            Err(io::Error::other("broken off on purpose"))
        });
        let frames = body.into_data_stream().map(|chunk| chunk.map(Frame::data));
        BodyExt::boxed_unsync(StreamBody::new(frames.chain(break_off)))
    })
}

/// Of a refused tunnel, clients show the status line at most.
fn plain(status: StatusCode, why: &str, advice: &str) -> Response<Body> {
    let why = format!("hx gateway: {why}");
    let mut answer = Response::new(full(format!("{why}. {advice}\n")));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    if let Ok(reason) = ReasonPhrase::try_from(why) {
        answer.extensions_mut().insert(reason);
    }
    answer
}

async fn open_tunnel(
    connection: Connection,
    client: Arc<Client>,
    target: &Target,
    request: Request<Incoming>,
) -> io::Result<Response<Body>> {
    if connection.proxy.is_none() {
        tokio::spawn(splice(request, connection.stream, client));
        return Ok(Response::new(full("")));
    }
    let onward = Request::connect(target.to_string()).header(HOST, target.to_string()).body(full(""));
    let answer = send(connection, onward.map_err(io::Error::other)?).await?;
    if !answer.status().is_success() {
        return Err(io::Error::other(format!("this machine's proxy answered {}", answer.status())));
    }
    tokio::spawn(splice(request, TokioIo::new(upgrade::on(answer).await.map_err(io::Error::other)?), client));
    Ok(Response::new(full("")))
}

async fn splice(request: Request<Incoming>, mut host: impl AsyncRead + AsyncWrite + Unpin, client: Arc<Client>) {
    let Ok(agent) = upgrade::on(request).await else { return };
    let mut agent = TokioIo::new(agent);
    tokio::select! { _ = copy_bidirectional(&mut agent, &mut host) => {}, () = client.account.closed() => {} }
}

async fn pass_on(connection: Connection, target: &Target, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let place = if target.port == 80 { target.host.clone() } else { target.to_string() };
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let uri = if connection.proxy.is_some() { format!("http://{place}{path}") } else { path.to_owned() };
    let onward = Request::builder().method(head.method).uri(uri).body(body.map_err(io::Error::other).boxed_unsync());
    let mut onward = onward.map_err(io::Error::other)?;
    *onward.headers_mut() = without_hop_headers(head.headers);
    // The client's own `Host` could name another site at the same address.
    onward.headers_mut().insert(HOST, HeaderValue::from_str(&place).map_err(io::Error::other)?);

    let (mut head, body) = send(connection, onward).await?.into_parts();
    let length = head.headers.remove(CONTENT_LENGTH);
    head.headers = without_hop_headers(head.headers);
    head.headers.extend(length.map(|length| (CONTENT_LENGTH, length)));
    // The entrypoint's relay looks only at a connection's first request.
    head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
    Ok(Response::from_parts(head, body.map_err(io::Error::other).boxed_unsync()))
}

async fn send(Connection { stream, proxy }: Connection, mut request: Request<Body>) -> io::Result<Response<Incoming>> {
    request.headers_mut().extend(proxy.and_then(|proxy| proxy.login).map(|login| (PROXY_AUTHORIZATION, login)));
    let (mut sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}
