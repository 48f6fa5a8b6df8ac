//! The gateway between a bare client and a bare provider, both on loopback.

use std::time::Duration;

use hx_contract::envelope::Usage;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::*;

const ANTHROPIC: &str = concat!(
    "event: message_start\r\ndata: {\"message\":{\"model\":\"m\",\"usage\":{\"input_tokens\":1,\"output_tokens\":1,",
    "\"cache_read_input_tokens\":30,\"cache_creation_input_tokens\":40,\"cache_creation\":{\"ephemeral_1h_input_tokens\":10}}}}\r\n\r\n",
    ": a comment\n\ndata: {\"delta\":{\"text\":\"\\\"usage\\\": é\"}}\n\n",
    "data:{\"usage\":\ndata: {\"output_tokens\":20}}"
);
const RESPONSES: &str = concat!(
    "data: {\"response\":{\"model\":\"m\",\"usage\":null}}\n\n",
    "data: {\"response\":{\"usage\":{\"input_tokens\":71,\"output_tokens\":20,",
    "\"input_tokens_details\":{\"cached_tokens\":30,\"cache_write_tokens\":40}}}}\n\ndata: [DONE]\n\n"
);
const DOCUMENT: &str = r#"{"model":"m","usage":{"input_tokens":1,"output_tokens":20,"cache_read_input_tokens":30,"cache_creation_input_tokens":40}}"#;

#[test]
fn an_answer_is_metered_wherever_it_is_split() {
    for (protocol, answer, long_cache_write_tokens) in [
        (Protocol::AnthropicMessages, ANTHROPIC, 10),
        (Protocol::AnthropicMessages, DOCUMENT, 0),
        (Protocol::OpenAiResponses, RESPONSES, 0),
    ] {
        let expected = Reading { model: Some("m".into()), usage: Usage::new(1, 20, 30, 40), long_cache_write_tokens };
        for size in 1..answer.len() {
            let mut meter = Meter::new(protocol, answer != DOCUMENT);
            answer.as_bytes().chunks(size).for_each(|chunk| meter.feed(chunk));
            assert_eq!(meter.finish(), expected, "{answer} in chunks of {size}");
        }
    }
}

#[test]
fn the_other_protocols_are_metered_too() {
    let completions = r#"{"model":"m","usage":{"prompt_tokens":31,"completion_tokens":20,"prompt_tokens_details":{"cached_tokens":30}}}"#;
    let gemini = r#"{"modelVersion":"m","usageMetadata":{"promptTokenCount":31,"cachedContentTokenCount":30,
        "candidatesTokenCount":5,"thoughtsTokenCount":15}}"#;
    for (protocol, answer) in [(Protocol::OpenAiCompletions, completions), (Protocol::Gemini, gemini)] {
        let mut meter = Meter::new(protocol, false);
        meter.feed(answer.as_bytes());
        assert_eq!(
            meter.finish(),
            Reading { model: Some("m".into()), usage: Usage::new(1, 20, 30, 0), ..Reading::default() }
        );
    }
    let paths =
        ["/models/g-2.5:streamGenerateContent", "/models/../files/a:generateContent", "/models/g:batchGenerateContent"];
    assert_eq!(paths.map(|path| Protocol::Gemini.is_inference(path)), [true, false, false]);
}

#[test]
fn an_endless_event_is_dropped_and_the_next_is_read() {
    let (mut reader, mut seen) = (EventReader::default(), Vec::new());
    let megabyte = vec![b'x'; 1 << 20];
    let chunks = [&b"data: "[..]].into_iter().chain([&megabyte[..]; 33]).chain([&b"\n\ndata: next\n\n"[..]]);
    chunks.for_each(|chunk| reader.feed(chunk, |data| seen.push(data.to_vec())));
    assert_eq!(seen, [b"next"]);
}

#[test]
fn a_long_prompt_and_a_long_cache_cost_more() {
    let listed = r#"{"p/free": {}, "p/m": {"input": 1, "output": 10, "cacheRead": 0.5, "cacheWrite": 1.5,
        "tiers": [{"inputTokensAbove": 4000000, "input": 3}]}}"#;
    let prices: Prices = serde_json::from_str(listed).unwrap();
    let of = |provider, model| prices.of(&Default::default(), provider, model);
    let cost = |usage, long_cache_write_tokens| {
        of("p", "m").unwrap().cost_usd(&Reading { model: None, usage, long_cache_write_tokens })
    };
    assert_eq!(cost(Usage::new(1_000_000, 1_000_000, 1_000_000, 2_000_000), 1_000_000), 15.0);
    assert_eq!(cost(Usage::new(5_000_000, 0, 0, 0), 0), 15.0);
    assert_eq!((of("p", "free"), of("q", "m")), (None, None));
}

struct Bench {
    provider: TcpListener,
    gateway: std::net::SocketAddr,
    readings: mpsc::UnboundedReceiver<Reading>,
}

impl Bench {
    async fn start(limits: Limits) -> Self {
        let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/base/?v=1", provider.local_addr().unwrap());
        let upstream = Upstream::new(Protocol::AnthropicMessages, &url, Some("real"), Duration::from_secs(60)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = listener.local_addr().unwrap();
        let (report, readings) = mpsc::unbounded_channel();
        tokio::spawn(serve(listener, limits, move |request| {
            let (upstream, report) = (upstream.clone(), report.clone());
            async move {
                let (head, body) = request.into_parts();
                let request = match read_body(body, &limits).await {
                    Ok(body) => Request::from_parts(head, body),
                    Err(refused) => return refused,
                };
                upstream.forward(request, move |reading| drop(report.send(reading))).await.unwrap()
            }
        }));
        Self { provider, gateway, readings }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut client = TcpStream::connect(self.gateway).await.unwrap();
        client.write_all(text.as_bytes()).await.unwrap();
        client
    }
}

fn post(path: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer dummy\r\nx-own: kept\r\ncontent-length: 4\r\n\r\nbody"
    )
}

/// Reads until `end` has come or the stream is over.
async fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end)
        && let Ok(byte) = stream.read_u8().await
    {
        text.push(byte.into());
    }
    text
}

#[tokio::test]
async fn the_key_is_swapped_and_a_stream_passes_before_it_ends() {
    let mut bench = Bench::start(Limits::default()).await;
    let mut client = bench.send(&post("/v1/messages?beta=true")).await;
    let (mut provider, _) = bench.provider.accept().await.unwrap();
    let request = read_until(&mut provider, "\r\n\r\nbody").await;
    assert!(request.starts_with("POST /base/v1/messages?v=1&beta=true "), "{request}");
    assert!(request.contains("x-api-key: real") && request.contains("x-own: kept") && !request.contains("dummy"));

    let first = "data: {\"message\":{\"usage\":{\"input_tokens\":7}}}\n\n";
    provider.write_all(format!("HTTP/1.1 200 OK\r\n\r\n{first}").as_bytes()).await.unwrap();
    assert!(read_until(&mut client, first).await.ends_with(first));
    drop(client);
    assert_eq!(bench.readings.recv().await.unwrap().usage.input_tokens, 7);
}

#[tokio::test]
async fn a_redirect_is_handed_back_and_not_followed() {
    let bench = Bench::start(Limits::default()).await;
    let mut client = bench.send(&post("/v1/messages")).await;
    let (mut provider, _) = bench.provider.accept().await.unwrap();
    read_until(&mut provider, "\r\n\r\nbody").await;
    provider.write_all(b"HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    assert!(read_until(&mut client, "\r\n").await.contains(" 307 "));
}

#[tokio::test]
async fn what_is_out_of_bounds_is_refused() {
    let limits = Limits { header_bytes: 8 << 10, body_bytes: 4, connections: 1, idle: Duration::from_millis(200) };
    let bench = Bench::start(limits).await;
    let head = "POST /v1/messages HTTP/1.1\r\nhost: x\r\n";
    for (request, status) in [
        (post("/v1/files"), " 404 "),
        (post("/v1/messages/batches"), " 404 "),
        (post("/v1/messages/../files"), " 404 "),
        (post("/v1/messages").replace("POST", "PUT"), " 404 "),
        (format!("{head}content-length: 5\r\n\r\n"), " 413 "),
        (format!("{head}transfer-encoding: chunked\r\n\r\n5\r\nlarge\r\n"), " 413 "),
        (format!("{head}content-length: 4\r\n\r\nbo"), " 408 "),
        (format!("{head}x: {}", "x".repeat((8 << 10) - head.len() - 3)), " 431 "),
    ] {
        let answer = read_until(&mut bench.send(&request).await, "\r\n").await;
        assert!(answer.contains(status), "{answer} for {request}");
    }

    // The second client gets the one place only because the first is sent away for its silence.
    let mut silent = bench.send("POST /").await;
    assert!(read_until(&mut bench.send(&post("/")).await, "\r\n").await.contains(" 404 "));
    assert!(!read_until(&mut silent, "never").await.contains(" 200 "));
}
