//! Leads from a port on the container's loopback to the gateway's socket, since tools speak TCP.
//!
//! `127.0.0.1` can mean an allowed server on the user's machine, so tools are told to send even that through the
//! proxy. If the agent has a server of its own on that port, the relay leads there instead.

use std::io;
use std::time::Duration;

use hx_contract::address;
use hx_contract::restricted::Greeting;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::link::greet;

const MAX_HEAD_BYTES: u64 = 64 << 10;

pub fn spawn(listener: std::net::TcpListener, greeting: Greeting) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(lead(client, greeting.clone()))),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
    Ok(())
}

async fn lead(client: TcpStream, greeting: Greeting) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (mut client, mut head) = (BufReader::new(client), Vec::new());
    let mut limited = (&mut client).take(MAX_HEAD_BYTES);
    while !head.ends_with(b"\r\n\r\n") && limited.read_until(b'\n', &mut head).await? > 0 {}

    if let Some(local) = Local::asked_for_in(&String::from_utf8_lossy(&head))
        && let Ok(mut server) = TcpStream::connect(&local.place).await
    {
        match local.head {
            Some(head) => server.write_all(head.as_bytes()).await?,
            None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        }
        return copy_bidirectional(&mut client, &mut server).await.map(drop);
    }
    let mut gateway = greet(&greeting).await?;
    gateway.write_all(&head).await?;
    copy_bidirectional(&mut client, &mut gateway).await.map(drop)
}

/// A proxy's request for the loopback.
#[derive(Debug, PartialEq)]
struct Local {
    place: String,
    /// As the server expects it. `None` for a tunnel.
    head: Option<String>,
}

impl Local {
    fn asked_for_in(head: &str) -> Option<Self> {
        let (first_line, headers) = head.split_once("\r\n")?;
        let [method, url, version] = first_line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let (host, port) = address::host_and_port(url).filter(|(host, _)| address::is_loopback(&url[host.clone()]))?;
        let path = url[host.end..].find('/').map_or("/", |start| &url[host.end + start..]);
        // The client's next request on this connection could be for another host.
        let close = if headers.to_ascii_lowercase().contains("upgrade:") { "" } else { "Connection: close\r\n" };
        let head = (method != "CONNECT").then(|| format!("{method} {path} {version}\r\n{close}{headers}"));
        Some(Self { place: format!("{}:{port}", &url[host]), head })
    }
}
