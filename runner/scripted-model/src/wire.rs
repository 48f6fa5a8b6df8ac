//! Sends a reply's events, or breaks off as the reply asks.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use crate::history::Request;
use crate::reply::{Fault, Reply};
use crate::threads::Threads;

pub(crate) fn respond(request: &Request, reply: &Reply, threads: &Threads) -> Response {
    let events = || {
        let events = request.protocol.events(request, reply);
        threads.keep(request, &events);
        events
    };
    let body = match &reply.fault {
        Fault::Status(code, body) => {
            let body = body.clone().unwrap_or_else(|| request.protocol.error(*code, &reply.text));
            return error(*code, &body, reply.retry_after_sec);
        }
        Fault::None if reply.pace.is_zero() => Body::from(events().concat()),
        Fault::None => paced(events(), reply.pace),
        Fault::Torn => {
            let events = events();
            Body::from([events[0].as_bytes(), &events[1].as_bytes()[..events[1].len() / 2]].concat())
        }
        Fault::Cut => broken_off(events(), Duration::from_millis(20)),
        Fault::Hang => broken_off(events(), Duration::from_secs(3600)),
    };
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn error(code: u16, body: &Value, retry_after_sec: Option<u64>) -> Response {
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_REQUEST);
    let mut response = (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response();
    if let Some(seconds) = retry_after_sec {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    response
}

fn paced(events: Vec<String>, pace: Duration) -> Body {
    Body::from_stream(stream::iter(events).then(move |event| async move {
        tokio::time::sleep(pace).await;
        io::Result::Ok(event)
    }))
}

fn broken_off(mut events: Vec<String>, pause: Duration) -> Body {
    events.pop();
    events.truncate(2);
    let ending = stream::once(async move {
        tokio::time::sleep(pause).await;
        Err(io::Error::other("cut"))
    });
    Body::from_stream(stream::iter(events).map(Ok).chain(ending))
}
