//! A company's proxy: it wants a login, opens every tunnel with its own certificate, and leads them all to one server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// No resolver knows this name, so only the proxy leads there.
pub const HOST: &str = "model.invalid";
pub const PASSWORD: &str = "made-up-proxy-password";

pub struct Proxy {
    pub url: String,
    pub ca_file: PathBuf,
}

impl Proxy {
    /// Keeps its certificates in `dir`. `behind` is a plain server's `host:port`.
    pub fn start(dir: &Path, behind: &str) -> Self {
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{HOST},DNS:other.invalid");
        let script = format!(
            "{new} -subj /CN=company -keyout ca.key -out ca.pem 2>&1
            {new} -subj /CN={HOST} -CA ca.pem -CAkey ca.key {leaf} -keyout leaf.key -out leaf.pem 2>&1"
        );
        super::sh(dir, &script);
        let certificate = CertificateDer::from_pem_file(dir.join("leaf.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(dir.join("leaf.key")).unwrap();
        #[allow(deprecated, reason = "hx is built on ring")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(builder.with_single_cert(vec![certificate], key).unwrap());

        let (listener, behind) = (TcpListener::bind("127.0.0.1:0").unwrap(), behind.to_owned());
        let url = format!("http://me:{PASSWORD}@{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (config, behind) = (config.clone(), behind.clone());
                std::thread::spawn(move || tunnel(client, config, &behind));
            }
        });
        Self { url, ca_file: dir.join("ca.pem") }
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    Ok(head)
}

fn tunnel(mut client: TcpStream, config: Arc<ServerConfig>, behind: &str) -> io::Result<()> {
    let login = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, format!("me:{PASSWORD}"));
    if !read_head(&mut BufReader::new(&client))?.contains(&login) {
        return client.write_all(b"HTTP/1.1 407 Who are you\r\nproxy-authenticate: Basic\r\ncontent-length: 0\r\n\r\n");
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut client = BufReader::new(StreamOwned::new(ServerConnection::new(config).map_err(io::Error::other)?, client));
    let head = read_head(&mut client)?;
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut server = TcpStream::connect(behind)?;
    let kept = head.lines().filter(|line| !line.is_empty() && !line.to_lowercase().starts_with("connection:"));
    write!(server, "{}\r\nconnection: close\r\n\r\n", Vec::from_iter(kept).join("\r\n"))?;
    io::copy(&mut (&mut client).take(length.unwrap_or(0)), &mut server)?;
    io::copy(&mut server, client.get_mut()).map(drop)
}
