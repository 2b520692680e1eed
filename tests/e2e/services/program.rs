//! Services as `msgt.toml` declares them, with what only a process's environment can set: secrets and trust.

use std::io::{Read, Write};
use std::net::TcpListener;

use message_transform_tests::Site;

use super::http::{answer, serve};
use super::tls::{openssl, server_config};

/// Calls `f` of the service with these keys, and gives the exit status and all that was printed.
pub fn call(site: &Site, keys: &str, variable: (&str, &str)) -> (Option<i32>, String) {
    site.write("msgt.toml", format!("[[services]]\nname = 'erp'\ntimeout = '2m'\n{keys}"));
    site.write("script", "f");
    let mut command = site.command(&["-vv", "apply", "test.Calls", "script"]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_dir"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    let output = command.env(variable.0, variable.1).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn a_secret_from_the_environment_reaches_the_server_and_no_log() {
    let site = Site::new(&["conformance-transforms"]);
    let (url, requests) = serve([answer(500, "", "cannot serve /?key=hunter2")]);
    let keys = format!("http = '{url}?key=${{KEY}}'\nheaders.X-Key = '${{KEY}}'\nfunctions.f = 'GET /'");
    let (status, printed) = call(&site, &keys, ("KEY", "hunter2"));
    assert!(status == Some(75) && printed.contains("key=***") && !printed.contains("hunter2"), "{printed}");
    assert_eq!(requests.recv().unwrap().matches("hunter2").count(), 2);
}

#[test]
fn files_are_found_beside_the_settings() {
    let site = Site::new(&["conformance-transforms"]);
    std::fs::create_dir(site.path("etc")).unwrap();
    let (token_url, logins) = serve([answer(200, "", r#"{"access_token": "t0ken"}"#)]);
    let (url, requests) = serve([answer(500, "", "no t0ken for hunter2")]);
    site.write("etc/secret", "hunter2\r\n");
    site.write("script", "f");
    let oauth = format!("token_url = '{token_url}', client_id = 'shop', client_secret = '${{file:secret}}'");
    let keys = "name = 'erp'\ntimeout = '${WAIT}'\nheaders.X-Text = '$${A}'\nfunctions.f = 'GET /'";
    site.write(
        "etc/msgt.toml",
        format!("[[services]]\n{keys}\nhttp = '{url}'\noauth = {{ {oauth}, client_auth = 'body' }}"),
    );
    let mut command = site.command(&["apply", "test.Calls", "script"]);
    let output = command.env("MSGT_SETTINGS", "etc/msgt.toml").env("WAIT", "2m").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(printed.contains("no *** for ***"), "{printed}");
    assert!(logins.recv().unwrap().ends_with("&client_secret=hunter2"));
    let request = requests.recv().unwrap();
    assert!(request.contains("\nx-text: ${A}\n") && request.contains("\nauthorization: Bearer t0ken\n"), "{request}");
}

/// Makes `NAME.pem` and `NAME.key`: a self-signed certificate for one address.
pub fn certify(site: &Site, name: &str, address: &str) {
    let options = format!(
        "req -x509 -newkey ed25519 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} \
         -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE"
    );
    openssl(site, &options);
}

/// Gives one client `reply` over TLS, and returns the address. A PostgreSQL client asks for TLS first.
fn serve_tls(site: &Site, name: &str, is_postgres: bool, reply: Vec<u8>) -> std::net::SocketAddr {
    let (listener, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), server_config(site, name, None));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || -> std::io::Result<_> {
        let mut socket = listener.accept()?.0;
        if is_postgres {
            socket.read_exact(&mut [0; 8]).and_then(|()| socket.write_all(b"S"))?;
        }
        let mut tls = rustls::StreamOwned::new(rustls::ServerConnection::new(config).unwrap(), socket);
        tls.read_exact(&mut [0]).and_then(|()| tls.write_all(&reply))?;
        tls.read_to_end(&mut Vec::new())
    });
    address
}

#[test]
#[ignore = "needs openssl"]
fn tls_needs_a_trusted_certificate_for_the_right_host() {
    let site = Site::new(&["conformance-transforms"]);
    certify(&site, "right", "127.0.0.1");
    certify(&site, "misnamed", "127.0.0.2");
    let fields = b"SFATAL\0C28000\0Mreached over TLS\0\0";
    let refusal = [&b"E"[..], &(fields.len() as u32 + 4).to_be_bytes(), fields].concat();
    for (offered, trusted, wanted) in [
        ("right", "right.pem", "reached over TLS"),
        ("right", "misnamed.pem", "UnknownIssuer"),
        ("misnamed", "misnamed.pem", "not valid for name"),
    ] {
        let https = serve_tls(&site, offered, false, answer(200, "text/plain", "reached over TLS").into());
        let postgres = serve_tls(&site, offered, true, refusal.clone());
        for keys in [
            format!("http = 'https://{https}'\nfunctions.f = 'GET /'"),
            format!("postgres = 'postgres://u@{postgres}/d?sslmode=require'\nfunctions.f = 'SELECT 1'"),
        ] {
            let (_, printed) = call(&site, &keys, ("SSL_CERT_FILE", trusted));
            assert!(printed.contains(wanted), "{keys}: {printed}");
        }
    }
}
