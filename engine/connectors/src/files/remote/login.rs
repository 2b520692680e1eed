//! The server and the user of an `sftp://` or `ftp://` URL.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use message_transform::http::Uri;
use message_transform::variables::Secrets;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub struct Login {
    scheme: &'static str,
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// `password` is that of the settings, which wins over one in the URL. Errors do not quote the URL.
    pub fn parse(
        url: &str,
        scheme: &'static str,
        port: u16,
        password: Option<String>,
        secrets: &mut Secrets,
    ) -> Result<Self> {
        let usage = || format!("the URL is not like {scheme}://user@host:{port}");
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some(scheme)).with_context(usage)?;
        let authority = uri.authority().with_context(usage)?;
        ensure!(
            uri.path_and_query().is_none_or(|path| path == "/"),
            "the URL has a path; the folder goes in `input` or `path`"
        );
        let (login, address) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        ensure!(!authority.host().is_empty() && (authority.port().is_some() || address == authority.host()), usage());
        let decode =
            |text| Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|text| !text.is_empty());
        let (user, in_url) = login.split_once(':').unwrap_or((login, ""));
        let password = password.or(decode(in_url));
        password.iter().for_each(|password| secrets.add(password));
        let host = authority.host().trim_matches(['[', ']']).to_lowercase();
        Ok(Self { scheme, host, port: authority.port_u16().unwrap_or(port), user: decode(user), password })
    }

    pub fn url(&self) -> String {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        format!("{}://{user}{}:{}", self.scheme, self.host, self.port)
    }

    pub fn connect(&self, timeout: Duration) -> io::Result<TcpStream> {
        let mut result = Err(ErrorKind::NotFound.into());
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        result.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_parts_and_hides_its_password() {
        let mut secrets = Secrets::default();
        let mut parse = |url| Login::parse(url, "sftp", 22, None, &mut secrets).map_err(|error| error.to_string());
        let login = parse("sftp://ann%40shop:p%40ss@[::1]:2222/").unwrap();
        assert_eq!((login.url().as_str(), login.password.as_deref()), ("sftp://ann@shop@::1:2222", Some("p@ss")));
        assert_eq!(parse("sftp://Host").unwrap().url(), "sftp://host:22");
        assert!(parse("sftp://host/in").err().unwrap().contains("has a path"));
        assert!(["host", "ftp://host", "sftp://host:x"].into_iter().all(|url| parse(url).is_err()));
        assert_eq!(secrets.hide("p@ss"), "***");
    }
}
