//! Decides where the console may listen, and which Host and Origin headers it accepts.

use std::net::{IpAddr, SocketAddr};

use hcc_proto::{Code, Result, pb};
use url::{Host, Url};

/// The console's address, and how browsers reach it.
#[derive(Debug)]
pub struct Site {
    pub address: SocketAddr,
    pub tls: bool,
    proxy: Option<Url>,
}

impl Site {
    /// Checks the requested address. One that is not loopback needs TLS or an HTTPS proxy.
    pub fn of(request: &pb::OpenConsoleRequest) -> Result<Self> {
        let bad = |why: String| Code::BadArgs.because(why);
        let host = if request.host == "localhost" { "127.0.0.1" } else { &request.host };
        let ip: IpAddr = host.parse().map_err(|_| bad(format!("{host:?} is not an IP address")))?;
        let port = request.port.try_into().map_err(|_| bad(format!("{} is not a port", request.port)))?;
        let proxy = request.proxy_origin.as_deref().map(|origin| {
            let url = Url::parse(origin).ok().filter(|url| url.scheme() == "https" && url.path() == "/");
            url.ok_or_else(|| bad(format!("{origin:?} is not an origin such as https://hcc.example.com")))
        });
        let site = Self { address: (ip, port).into(), tls: request.tls, proxy: proxy.transpose()? };
        if !ip.is_loopback() && !site.is_secure() {
            return Err(bad(format!(
                "the console's terminals are shells, and on {ip} its token would cross the network in the clear; add \
                 --tls, or --trust-proxy with --proxy-origin"
            )));
        }
        Ok(site)
    }

    /// Whether the browser uses HTTPS, either directly or through a proxy.
    pub fn is_secure(&self) -> bool {
        self.tls || self.proxy.is_some()
    }

    fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// Returns the URL that signs a browser in with `token`.
    pub fn link(&self, host_name: &str, token: &str) -> String {
        let origin = match &self.proxy {
            Some(proxy) => proxy.origin().ascii_serialization(),
            None if self.address.ip().is_unspecified() => format!("https://{host_name}:{}", self.address.port()),
            None => format!("{}://{}", self.scheme(), self.address),
        };
        format!(
            "{origin}/#{}",
            url::form_urlencoded::Serializer::new(String::new()).append_pair("token", token).finish()
        )
    }

    /// Returns the only origin that a request with this Host header may have, or `None` if the header is refused. A
    /// name that an attacker could point at this machine is refused. Any port is accepted, since a tunnel may change
    /// it.
    pub fn origin_for(&self, host: &str, is_own_name: impl Fn(&str) -> bool) -> Option<String> {
        let asked = Url::parse(&format!("{}://{host}", self.scheme())).ok()?;
        let is_own = |ip: IpAddr| ip.is_loopback() || ip == self.address.ip() || self.address.ip().is_unspecified();
        let is_known = match asked.host()? {
            Host::Ipv4(ip) => is_own(ip.into()),
            Host::Ipv6(ip) => is_own(ip.into()),
            Host::Domain(name) => {
                name == "localhost"
                    || self.proxy.as_ref().and_then(Url::domain) == Some(name)
                    || (self.tls && is_own_name(name))
            }
        };
        is_known.then(|| self.proxy.as_ref().unwrap_or(&asked).origin().ascii_serialization())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(host: &str, tls: bool, proxy: Option<&str>) -> Result<Site> {
        let proxy_origin = proxy.map(String::from);
        Site::of(&pb::OpenConsoleRequest { host: host.into(), port: 80, tls, proxy_origin, ..Default::default() })
    }

    #[test]
    fn only_names_that_no_stranger_controls_are_served() {
        let origin = |site: &Site, host| site.origin_for(host, |name| name == "box");
        let plain = site("127.0.0.1", false, None).unwrap();
        assert_eq!(origin(&plain, "LOCALHOST:9").as_deref(), Some("http://localhost:9"));
        assert_eq!(origin(&plain, "[::1]").as_deref(), Some("http://[::1]"));
        for host in ["box", "localhost.example.com", "127.0.0.1.example.com", "localhost@example.com", "10.0.0.1", ""] {
            assert_eq!(origin(&plain, host), None, "{host}");
        }
        assert_eq!(origin(&site("::", true, None).unwrap(), "box:1").as_deref(), Some("https://box:1"));
        let proxied = site("0.0.0.0", false, Some("https://hcc.example.com")).unwrap();
        for host in ["hcc.example.com", "10.0.0.1:80"] {
            assert_eq!(origin(&proxied, host).as_deref(), Some("https://hcc.example.com"));
        }
        assert_eq!(origin(&proxied, "other.example.com"), None);
    }

    #[test]
    fn a_token_never_crosses_a_network_in_the_clear() {
        for (host, proxy) in [("0.0.0.0", None), ("::", None), ("10.0.0.1", Some("http://hcc.example.com"))] {
            assert_eq!(site(host, false, proxy).unwrap_err().code, Code::BadArgs);
        }
    }
}
