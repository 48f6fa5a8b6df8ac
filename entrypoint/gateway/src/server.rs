//! An HTTP/1 server whose clients cannot make it grow or wait without bound.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

/// After a failed `accept`, which usually means that no file descriptor is free.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// At least 8 KiB.
    pub header_bytes: usize,
    pub body_bytes: usize,
    /// Further clients wait until one leaves.
    pub connections: usize,
    /// How long a client may send nothing, between requests or inside one.
    pub idle: Duration,
}

impl Default for Limits {
    /// Providers take 32 to 50 MB in a request.
    fn default() -> Self {
        Self { header_bytes: 64 << 10, body_bytes: 64 << 20, connections: 512, idle: Duration::from_secs(120) }
    }
}

/// Serves until it is dropped. A handler is dropped when its client leaves.
pub async fn serve<Handler, Answer>(listener: TcpListener, limits: Limits, handler: Handler)
where
    Handler: Fn(Request<Incoming>) -> Answer + Clone + Send + 'static,
    Answer: Future<Output = Response<Body>> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(limits.connections));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let connection = serve_connection(stream, limits, handler.clone());
        tokio::spawn(async move {
            connection.await;
            drop(place);
        });
    }
}

pub(crate) async fn serve_connection<Answer>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    limits: Limits,
    handler: impl Fn(Request<Incoming>) -> Answer + Send + 'static,
) where
    Answer: Future<Output = Response<Body>> + Send + 'static,
{
    let service = service_fn(move |request| {
        let answer = handler(request);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(limits.idle).max_buf_size(limits.header_bytes);
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

/// The whole body, or the answer that refuses it.
pub async fn read_body(mut body: Incoming, limits: &Limits) -> Result<Bytes, Response<Body>> {
    let too_large = || {
        let complaint = format!("a request may hold {} KiB", limits.body_bytes >> 10);
        refusal(StatusCode::PAYLOAD_TOO_LARGE, &complaint)
    };
    if body.size_hint().lower() > limits.body_bytes as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    loop {
        let frame = match timeout(limits.idle, body.frame()).await {
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(error))) => return Err(refusal(StatusCode::BAD_REQUEST, &error.to_string())),
            Err(_) => return Err(refusal(StatusCode::REQUEST_TIMEOUT, "the request stopped arriving")),
        };
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        if bytes.len() > limits.body_bytes {
            return Err(too_large());
        }
    }
}

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// An error in a shape that the clients of every protocol show.
pub fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    let error = json!({"type": "error", "error": {"type": "gateway_error", "message": format!("hx gateway: {why}")}});
    let mut response = Response::new(full(error.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
