//! Which hosts the agent may reach. These are pure rules: nothing here resolves a name or connects.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

/// `HOST[:PORT]`, where the host is a name, `*.name` or an address.
#[derive(Debug, Clone, PartialEq)]
pub struct AllowedHost {
    host: Host,
    /// `None` is any.
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq)]
enum Host {
    Name(String),
    /// Any name below this one, which starts with its dot.
    Below(String),
    Address(IpAddr),
}

impl FromStr for AllowedHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = |why: &str| format!("{text:?} {why}; write HOST, HOST:PORT or *.DOMAIN");
        let entry = text.trim();
        if entry.contains(['/', '@']) {
            return Err(bad("has a scheme, a path, a login or a range"));
        }
        let (host, port) = match entry.rsplit_once(':').filter(|_| address_in(entry).is_none()) {
            Some((host, port)) => {
                (host, Some(port.parse().ok().filter(|port| *port != 0).ok_or_else(|| bad("has no valid port"))?))
            }
            None => (entry, None),
        };
        if let Some(address) = address_in(host) {
            return Ok(Self { host: Host::Address(address), port });
        }
        let host = normal(host);
        let name = host.strip_prefix("*.").unwrap_or(&host);
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        // Resolvers read a name that ends in a number, such as 2130706433, as an address.
        let is_a_number =
            name.rsplit('.').next().is_some_and(|last| last.starts_with("0x") || last.parse::<u64>().is_ok());
        if is_a_number || !name.split('.').all(is_label) {
            return Err(bad("is no host name in ASCII, and no address"));
        }
        Ok(Self { host: host.strip_prefix('*').map_or(Host::Name(host.clone()), |it| Host::Below(it.into())), port })
    }
}

fn normal(host: &str) -> String {
    host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase()
}

fn address_in(host: &str) -> Option<IpAddr> {
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    bare.parse::<IpAddr>().ok().map(|address| address.to_canonical())
}

#[derive(Debug, Clone, Default)]
pub struct AllowList(pub Vec<AllowedHost>);

impl AllowList {
    /// The first test, before any look-up: a name that is looked up has left the machine already.
    pub fn has_host(&self, host: &str, port: u16) -> bool {
        let (name, address) = (normal(host), address_in(host));
        self.at(port).any(|allowed| match allowed {
            Host::Name(allowed) => name == *allowed,
            Host::Below(domain) => address.is_none() && name.ends_with(domain),
            Host::Address(allowed) => address == Some(*allowed),
        })
    }

    /// The second test, for each address that an allowed host leads to. Whoever owns a name can point it anywhere.
    pub fn has_address(&self, host: &str, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        let is_localhost = address.is_loopback() && normal(host) == "localhost";
        is_public(address) || is_localhost || self.at(port).any(|allowed| *allowed == Host::Address(address))
    }

    fn at(&self, port: u16) -> impl Iterator<Item = &Host> {
        self.0.iter().filter(move |entry| entry.port.is_none_or(|own| own == port)).map(|entry| &entry.host)
    }
}

/// False for this machine, private networks, link-local addresses (the clouds' metadata among them) and the reserved rest.
pub fn is_public(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| IpAddr::V4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [168, 63, 129, 16]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
        ),
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        IpAddr::V6(address) => match address.segments() {
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public(embedded(high, low)),
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &str) -> AllowList {
        AllowList(entries.split(',').map(|entry| entry.parse().unwrap()).collect())
    }

    #[test]
    fn a_host_is_allowed_by_its_whole_name_and_its_port() {
        let list = list(" Example.COM. ,*.example.org:443,10.0.0.1:22,::1,[fd00::1]:80");
        for (host, port, expected) in [
            ("EXAMPLE.com.", 8080, true),
            ("www.example.com", 443, false),
            ("example.com.evil.test", 443, false),
            ("a.b.example.org", 443, true),
            ("a.example.org", 80, false),
            ("example.org", 443, false),
            ("evilexample.org", 443, false),
            ("[::ffff:10.0.0.1]", 22, true),
            ("10.0.0.1", 23, false),
            ("167772161", 22, false),
            ("[::1]", 1, true),
            ("[fd00::1]", 80, true),
        ] {
            assert_eq!(list.has_host(host, port), expected, "{host}:{port}");
        }
    }

    #[test]
    fn an_inner_address_needs_an_entry_of_its_own() {
        let list = list("example.com,localhost,10.0.0.1:443");
        let inner = "127.0.0.1 0.0.0.0 10.0.0.2 172.31.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 \
            255.255.255.255 ::1 :: fe80::1 fd00:ec2::254 ::ffff:169.254.169.254 ::7f00:1 64:ff9b::a9fe:a9fe 2002:7f00:1:: ff02::1";
        for address in inner.split(' ') {
            assert!(!list.has_address("example.com", address.parse().unwrap(), 443), "{address}");
        }
        for address in ["203.0.113.1", "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7101", "10.0.0.1"] {
            assert!(list.has_address("example.com", address.parse().unwrap(), 443), "{address}");
        }
        assert!(!list.has_address("example.com", "10.0.0.1".parse().unwrap(), 80));
        assert!(list.has_address("localhost", "127.0.0.1".parse().unwrap(), 80));
    }

    #[test]
    fn anything_else_is_no_entry() {
        for entry in [
            "",
            "*",
            "a.*.com",
            "https://a.com",
            "a.com/x",
            "a.com:0",
            "a.com:x",
            "10.0.0.0/8",
            "127.1",
            "bü.de",
            "a..b",
        ] {
            assert!(entry.parse::<AllowedHost>().is_err(), "{entry}");
        }
    }
}
