//! A model server that answers from a script, over the OpenAI and Anthropic streaming protocols.
//!
//! Like a real provider it refuses a history whose tool calls and results do not pair up, and it never
//! gives the same call id twice. It listens on loopback only.

mod history;
mod reply;
mod wire;

use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::routing::post;
use tokio::sync::oneshot;

pub use history::{Message, Protocol, Request, Role};
pub use reply::Reply;

struct Shared {
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
}

/// Serves on a thread of its own until it is dropped.
pub struct Server {
    port: u16,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        let shared = Arc::new(Shared { script: Box::new(script), requests: Mutex::default() });
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let app = Router::new().fallback(post(answer)).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
                tokio::select! {
                    served = axum::serve(listener, app) => served,
                    _ = stopped => Ok(()),
                }
            })
        });
        Ok(Self { port, shared, _stop: stop })
    }

    /// The value for `HX_MODEL_BASE_URL`.
    pub fn base_url(&self, protocol: Protocol) -> String {
        let path = if protocol == Protocol::OpenAi { "/v1" } else { "" };
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Removes and returns the requests so far, in the order that they arrived.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.requests.lock().expect("no holder panics"))
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let protocol = if uri.path().ends_with("/messages") { Protocol::Anthropic } else { Protocol::OpenAi };
    let key = ["x-api-key", "authorization"].iter().find_map(|name| headers.get(*name)?.to_str().ok());
    let request = Request::new(protocol, key.map(|key| key.trim_start_matches("Bearer ")), &body);
    let reply = match request.check_pairing() {
        Ok(()) => (shared.script)(&request),
        Err(complaint) => Reply::error(400, &complaint),
    };
    let response = wire::respond(&request, reply);
    shared.requests.lock().expect("no holder panics").push(request);
    response
}
