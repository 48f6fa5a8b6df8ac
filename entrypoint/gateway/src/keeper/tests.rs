//! The keeper between bare clients on its socket and bare servers on loopback.

use hx_contract::restricted::Tally;
use hx_contract::vars;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::*;

const KEY: &str = "made-up-model-key";
const USAGE: &str =
    "200 OK\r\n\r\ndata: {\"model\":\"m-2026\",\"usage\":{\"prompt_tokens\":70,\"completion_tokens\":30}}\n\n";

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n")
        && let Ok(byte) = stream.read_u8().await
    {
        head.push(byte.into());
    }
    head
}

/// Gives every request the same answer, and returns its `host:port` and the heads that it gets.
async fn server(answer: String) -> (String, mpsc::UnboundedReceiver<String>) {
    let (listener, (report, heads)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let place = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            report.send(read_head(&mut stream).await).unwrap();
            stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    });
    (place, heads)
}

struct Bench(tempfile::TempDir);

impl Bench {
    fn start(model: &str, more: &[(&str, &str)]) -> Self {
        let (dir, url) = (tempfile::tempdir().unwrap(), format!("http://{model}/real"));
        let own = [("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &url), (restricted::TOKEN, "a,b")];
        let prices = serde_json::from_str(r#"{"openai/m": {"input": 1e6, "output": 2e6}}"#).unwrap();
        let keeper = Keeper::new(&own.iter().chain(more).copied().collect(), prices, None).unwrap();
        tokio::spawn(keeper.serve(UnixListener::bind(dir.path().join("s")).unwrap()));
        Self(dir)
    }

    async fn greet(&self, token: &str, terms: Option<Terms>, then: &str) -> BufReader<UnixStream> {
        let mut stream = UnixStream::connect(self.0.path().join("s")).await.unwrap();
        let greeting = serde_json::to_string(&Greeting { token: token.into(), terms }).unwrap();
        stream.write_all(format!("{greeting}\n{then}").as_bytes()).await.unwrap();
        BufReader::new(stream)
    }

    /// `None` if the token is not accepted.
    async fn open(&self, token: &str, terms: Terms) -> Option<BufReader<UnixStream>> {
        let mut link = self.greet(token, Some(terms), "").await;
        (link.read_line(&mut String::new()).await.unwrap() > 0).then_some(link)
    }

    async fn ask(&self, token: &str, line: &str, body: &str) -> String {
        let head =
            format!("{line} HTTP/1.1\r\nhost: lie\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        let mut answer = Vec::new();
        let _ = self.greet(token, None, &(head + body)).await.read_to_end(&mut answer).await;
        String::from_utf8(answer).unwrap()
    }
}

async fn close(mut link: BufReader<UnixStream>) -> Tally {
    let mut reports = String::new();
    link.shutdown().await.unwrap();
    link.read_to_string(&mut reports).await.unwrap();
    serde_json::from_str(reports.trim_end().lines().last().unwrap()).unwrap()
}

#[tokio::test]
async fn a_token_is_good_for_one_run_and_its_budget() {
    let (model, mut heads) = server(USAGE.into()).await;
    let (bench, infer) = (Bench::start(&model, &[]), "POST /v1/chat/completions");
    assert!(bench.open("stranger", Terms::default()).await.is_none());
    assert_eq!(bench.ask("a", infer, "").await, "");
    let link = bench.open("a", Terms { max_cost_usd: Some(200.0), ..Terms::default() }).await.unwrap();
    let other = bench.open("b", Terms::default()).await.unwrap();
    assert!(bench.open("a", Terms::default()).await.is_none(), "the agent cannot set new terms");

    for (line, status) in
        [(infer, " 200 "), ("GET /v1/models", " 403 "), ("POST /v1/files", " 403 "), (infer, " 200 "), (infer, " 402 ")]
    {
        assert!(bench.ask("a", line, "").await.contains(status), "{line}");
    }
    let head = heads.recv().await.unwrap();
    assert!(head.starts_with("POST /real/chat/completions ") && head.contains(&format!("Bearer {KEY}")), "{head}");
    let tally = close(link).await;
    assert_eq!((tally.usage.total_tokens, tally.cost_usd, tally.over_budget.is_some()), (200, Some(260.0), true));
    assert_eq!((bench.ask("a", infer, "").await.as_str(), heads.len()), ("", 1));
    assert!(bench.open("a", Terms::default()).await.is_none());
    assert_eq!(close(other).await, Tally::default());
}

#[tokio::test]
async fn an_answer_without_usage_is_estimated_and_an_error_never_quotes_the_key() {
    for (answer, tokens) in
        [("200 OK\r\n\r\ndata: a\n\ndata: b\n\n".to_owned(), 102), (format!("401 No\r\nx: {KEY}\r\n\r\nbad {KEY}"), 0)]
    {
        let (model, _heads) = server(answer).await;
        let bench = Bench::start(&model, &[]);
        let link = bench.open("a", Terms::default()).await.unwrap();
        assert!(!bench.ask("a", "POST /v1/responses", &"x".repeat(400)).await.contains(KEY));
        let tally = close(link).await;
        assert_eq!((tally.usage.total_tokens, tally.is_estimated), (tokens, tokens > 0));
    }
}

#[tokio::test]
async fn only_allowed_hosts_are_reached_and_never_with_the_key() {
    let (model, models) = server(USAGE.into()).await;
    let ((allowed, mut heads), (other, others)) =
        (server("200 OK\r\n\r\nhello".into()).await, server(String::new()).await);
    let bench = Bench::start(&model, &[(restricted::ALLOW_HOSTS, &format!("{allowed},{model}"))]);
    let link = bench.open("a", Terms::default()).await.unwrap();

    assert!(bench.ask("a", &format!("GET http://{allowed}/a?b"), "").await.contains("hello"));
    let head = heads.recv().await.unwrap();
    assert!(
        head.starts_with("GET /a?b ") && head.contains(&format!("host: {allowed}")) && !head.contains(KEY),
        "{head}"
    );
    let mut tunnel = bench.greet("a", None, &format!("CONNECT {allowed} HTTP/1.1\r\n\r\n")).await;
    assert!(read_head(&mut tunnel).await.contains(" 200 "));
    tunnel.write_all(b"anything\r\n\r\n").await.unwrap();
    assert_eq!(heads.recv().await.unwrap(), "anything\r\n\r\n");

    let by_name = allowed.replace("127.0.0.1", "localhost");
    for line in [
        format!("GET http://{other}/"),
        format!("CONNECT {other}"),
        format!("CONNECT {by_name}"),
        format!("CONNECT {model}"),
    ] {
        assert!(bench.ask("a", &line, "").await.starts_with("HTTP/1.1 403 hx gateway: "), "{line}");
    }
    let network = close(link).await.network;
    let counts =
        |list: &[hx_contract::envelope::HostCount]| Vec::from_iter(list.iter().map(|it| (it.host.clone(), it.count)));
    assert_eq!(
        (counts(&network.allowed), counts(&network.refused)),
        (vec![(allowed, 2)], vec![(other, 2), (by_name, 1), (model, 1)])
    );
    assert!(models.is_empty() && others.is_empty());
}

#[tokio::test]
async fn allowed_hosts_go_through_the_machines_proxy_with_its_login() {
    let (proxy, mut heads) = server("200 OK\r\n\r\n".into()).await;
    // The address is reserved for documentation, and only the proxy is ever connected to.
    let url = format!("http://me:pw@{proxy}");
    let vars = [
        (restricted::ALLOW_HOSTS, "203.0.113.1"),
        ("HTTPS_PROXY", &*url),
        ("http_proxy", &url),
        (vars::MODEL, "openai"),
    ];
    let bench = Bench::start("127.0.0.1:1", &vars);
    let _link = bench.open("a", Terms::default()).await.unwrap();
    for line in ["GET http://203.0.113.1/a", "CONNECT 203.0.113.1:443"] {
        assert!(bench.ask("a", line, "").await.contains(" 200 "));
        let head = heads.recv().await.unwrap();
        assert!(head.starts_with(line) && head.contains("proxy-authorization: Basic bWU6cHc="), "{head}");
    }
}
