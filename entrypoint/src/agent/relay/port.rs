//! The gateway on the container's loopback. It hands each request to the relay, and the agent waits for the answer.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use hx_gateway::{Body, Bytes, Incoming, Limits, Protocol, Request, Response, StatusCode, read_body, refusal, serve};
use tokio::sync::{mpsc, oneshot};

pub struct Port {
    pub url: String,
    /// The agent's dummy key. On the host's network, others can reach the port too.
    pub token: String,
    requests: mpsc::UnboundedReceiver<(Request<Bytes>, Reply)>,
}

pub struct Reply(oneshot::Sender<Response<Body>>);

impl Reply {
    /// False if the agent has hung up.
    pub fn send(self, mut response: Response<Body>) -> bool {
        // The relay has made all the attempts that the run allows.
        response.headers_mut().insert("x-should-retry", hx_gateway::header::HeaderValue::from_static("false"));
        self.0.send(response).is_ok()
    }

    pub async fn hung_up(&mut self) {
        self.0.closed().await;
    }

    pub fn refuse(self, why: &str) {
        self.send(refusal(StatusCode::BAD_REQUEST, why));
    }
}

impl Port {
    pub fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let token = format!("hx-dummy-{}", uuid::Uuid::new_v4().simple());
        let (sender, requests) = mpsc::unbounded_channel();
        let expected = token.clone();
        let handler = move |request| hand_over(request, expected.clone(), sender.clone());
        tokio::spawn(serve(tokio::net::TcpListener::from_std(listener)?, Limits::default(), handler));
        Ok(Self { url, token, requests })
    }

    pub async fn next(&mut self) -> Option<(Request<Bytes>, Reply)> {
        self.requests.recv().await
    }
}

async fn hand_over(
    request: Request<Incoming>,
    token: String,
    relay: mpsc::UnboundedSender<(Request<Bytes>, Reply)>,
) -> Response<Body> {
    if Protocol::key_in(request.headers()) != Some(&token) {
        return refusal(StatusCode::UNAUTHORIZED, "this port serves one run's agent");
    }
    let (head, body) = request.into_parts();
    let body = match read_body(body, &Limits::default()).await {
        Ok(body) => body,
        Err(refused) => return refused,
    };
    let (reply, answer) = oneshot::channel();
    let _ = relay.send((Request::from_parts(head, body), Reply(reply)));
    match answer.await {
        Ok(response) => response,
        // The run is over. An error would only have the agent write it into its session.
        Err(_) => std::future::pending().await,
    }
}
