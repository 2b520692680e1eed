//! Authority files and client certificates of the HTTP client, with certificates that OpenSSL makes.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use message_transform::http::{ErrorKind, Request};
use message_transform_tests::Site;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};

use super::http::{answer, read_request};
use super::http_client::{client, post};

pub fn openssl(site: &Site, arguments: &str) {
    let output = Command::new("openssl").args(arguments.split_whitespace()).current_dir(site.path("")).output();
    let output = output.expect("openssl runs");
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Makes `NAME.pem` and `NAME.key` in the usual way, which marks the certificate as an authority.
pub fn self_signed(site: &Site, name: &str, host: &str) {
    openssl(site, &format!("req -x509 {} -addext subjectAltName={host}", new_key(name)));
}

/// Makes `NAME.pem` and `NAME.key`, signed by the self-signed `issuer`.
pub fn issue(site: &Site, name: &str, host: &str, issuer: &str) {
    let extensions = format!("-addext subjectAltName={host} -addext basicConstraints=CA:FALSE");
    openssl(site, &format!("req -x509 {} {extensions} -CA {issuer}.pem -CAkey {issuer}.key", new_key(name)));
}

fn new_key(name: &str) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}")
}

/// A server that shows `NAME.pem`, and demands a certificate from `client_issuer` if there is one.
pub fn server_config(site: &Site, name: &str, client_issuer: Option<&str>) -> Arc<ServerConfig> {
    let certificate = |name: &str| CertificateDer::from_pem_file(site.path(&format!("{name}.pem"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(site.path(&format!("{name}.key"))).unwrap();
    #[allow(deprecated, reason = "it is the provider that the engine builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let clients = client_issuer.map_or_else(WebPkiClientVerifier::no_client_auth, |issuer| {
        let mut roots = RootCertStore::empty();
        roots.add(certificate(issuer)).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    Arc::new(builder.with_client_cert_verifier(clients).with_single_cert(vec![certificate(name)], key).unwrap())
}

/// Checks that connecting, a small request and a large one agree, and gives the error if they fail.
fn refusal(site: &Site, server: Arc<ServerConfig>, options: Value) -> Option<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().take(3) {
            let connection = rustls::ServerConnection::new(server.clone()).unwrap();
            let mut tls = rustls::StreamOwned::new(connection, socket.unwrap());
            if !read_request(&mut tls).is_empty() {
                tls.write_all(answer(204, "", "").as_bytes()).unwrap();
            }
        }
    });
    let client = client(options, &site.path("")).unwrap();
    let error = client.send(&post(&url)).err();
    let large = client.send(&Request { body: Some(&vec![b'x'; 8 << 20]), ..post(&url) }).err();
    let probe = client.connect(&url.parse().unwrap(), Duration::from_secs(60)).err();
    for other in [&error, &large, &probe] {
        assert_eq!(other.as_ref().map(|error| error.kind), error.as_ref().map(|_| ErrorKind::NotSent), "{other:?}");
    }
    error.map(|error| error.reason)
}

#[test]
#[ignore = "needs openssl"]
fn an_authority_file_holds_the_issuer_or_the_servers_own_certificate() {
    let site = Site::new(&[]);
    self_signed(&site, "own", "IP:127.0.0.1");
    self_signed(&site, "misnamed", "IP:127.0.0.2");
    issue(&site, "issued", "IP:127.0.0.1", "misnamed");
    openssl(&site, "x509 -in own.pem -key own.key -days -1 -out expired.pem");
    std::fs::copy(site.path("own.key"), site.path("expired.key")).unwrap();
    let refusal = |shown, trusted: Option<&str>| {
        refusal(&site, server_config(&site, shown, None), json!({"authority": trusted})).unwrap_or_default()
    };
    assert_eq!([refusal("own", Some("own.pem")), refusal("issued", Some("misnamed.pem"))], ["", ""]);
    for (shown, trusted, why) in [
        ("issued", None, "UnknownIssuer"),
        ("own", Some("misnamed.pem"), "UnknownIssuer"),
        ("misnamed", Some("misnamed.pem"), "not valid for name"),
        ("expired", Some("expired.pem"), "xpired"),
    ] {
        let refusal = refusal(shown, trusted);
        assert!(refusal.contains(why), "{shown}: {refusal}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_client_certificate_is_shown_and_a_refused_one_sends_nothing() {
    let site = Site::new(&[]);
    self_signed(&site, "server", "IP:127.0.0.1");
    self_signed(&site, "stranger", "DNS:stranger.test");
    issue(&site, "shop", "DNS:shop.test", "server");
    let text = |name| std::fs::read_to_string(site.path(name)).unwrap().replace('\n', "\r\n");
    site.write("both.pem", format!("\u{feff}{}\u{feff}{}", text("shop.key"), text("shop.pem")));
    let options = |certificate: Option<&str>, key: Option<&str>| json!({"authority": "server.pem", "client_certificate": certificate, "client_key": key});
    let refusal = |options| refusal(&site, server_config(&site, "server", Some("server")), options);
    assert_eq!(refusal(options(Some("shop.pem"), Some("shop.key"))), None);
    assert_eq!(refusal(options(Some("both.pem"), None)), None);
    assert!(refusal(options(None, None)).unwrap().contains("CertificateRequired"));
    assert!(refusal(options(Some("stranger.pem"), Some("stranger.key"))).unwrap().contains("refused the TLS"));

    for (certificate, key, why) in [
        (Some("shop.pem"), Some("stranger.key"), "does not belong to"),
        (Some("shop.pem"), None, "shop.pem has no private key"),
        (Some("shop.key"), None, "shop.key has no certificate"),
        (Some("lost.pem"), None, "client_certificate: cannot read"),
        (None, Some("shop.key"), "needs `client_certificate`"),
    ] {
        assert!(client(options(certificate, key), &site.path("")).err().unwrap().contains(why), "{why}");
    }
}
