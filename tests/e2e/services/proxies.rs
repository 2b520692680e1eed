//! The proxy variables, against proxies that answer in the server's place. No name is ever looked up.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::JoinHandle;

use message_transform_tests::Site;

use super::http::{answer, read_request, serve};
use super::program::call;
use super::tls::{self_signed, server_config};

fn get(site: &Site, url: &str, variable: (&str, &str)) -> String {
    call(site, &format!("http = '{url}'\nfunctions.f = 'GET /a'"), variable).1
}

fn one_connection<T: Send + 'static>(talk: impl FnOnce(TcpStream) -> T + Send + 'static) -> (String, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().to_string(), std::thread::spawn(move || talk(listener.accept().unwrap().0)))
}

#[test]
fn plain_http_is_forwarded_with_the_proxys_login() {
    let site = Site::new(&["conformance-transforms"]);
    let (proxy, requests) = serve([answer(200, "", "forwarded"), answer(407, "", "")]);
    let variable = ("HTTP_PROXY", &*proxy.replace("//", "//u:p%40ss@"));
    let printed = get(&site, "http://shop.test:81", variable);
    assert!(printed.contains("forwarded"), "{printed}");
    let request = requests.recv().unwrap();
    assert!(request.starts_with("GET http://shop.test:81/a HTTP/1.1\n"), "{request}");
    assert!(request.contains("\nproxy-authorization: Basic dTpwQHNz\n"), "{request}");
    assert!(get(&site, "http://shop.test", variable).contains("the proxy answered HTTP 407"));

    let (url, _) = serve([answer(200, "", "direct")]);
    assert!(get(&site, &url, variable).contains("direct"));
}

#[test]
#[ignore = "needs openssl"]
fn https_goes_through_a_tunnel() {
    let site = Site::new(&["conformance-transforms"]);
    self_signed(&site, "shop", "DNS:shop.test");
    let config = server_config(&site, "shop", None);
    let (proxy, heard) = one_connection(|mut socket| {
        let connect = read_request(&mut socket);
        socket.write_all(b"HTTP/1.1 200 X\r\n\r\n").unwrap();
        let mut tls = rustls::StreamOwned::new(rustls::ServerConnection::new(config).unwrap(), socket);
        let request = read_request(&mut tls);
        tls.write_all(answer(200, "", "tunnelled").as_bytes()).unwrap();
        (connect, request)
    });
    let keys = "http = 'https://shop.test'\nauthority = 'shop.pem'\nfunctions.f = 'GET /a'";
    let (_, printed) = call(&site, keys, ("https_proxy", &format!("u:p%40ss@{proxy}")));
    assert!(printed.contains("tunnelled"), "{printed}");
    let (connect, request) = heard.join().unwrap();
    assert!(connect.starts_with("CONNECT shop.test:443 ") && connect.contains("Basic dTpwQHNz"), "{connect}");
    assert!(request.starts_with("GET /a ") && !request.contains("dTpwQHNz"), "{request}");
}

#[test]
fn a_socks_proxy_is_used() {
    let (proxy, heard) = one_connection(|mut socket| {
        let (mut greeting, mut target) = ([0; 2], [0; 16]);
        socket.read_exact(&mut greeting).unwrap();
        socket.read_exact(&mut vec![0; greeting[1].into()]).and_then(|()| socket.write_all(&[5, 0])).unwrap();
        socket.read_exact(&mut target).and_then(|()| socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])).unwrap();
        read_request(&mut socket);
        socket.write_all(answer(200, "", "by SOCKS").as_bytes()).unwrap();
        target
    });
    let site = Site::new(&["conformance-transforms"]);
    let printed = get(&site, "http://shop.test", ("ALL_PROXY", &format!("socks5h://{proxy}")));
    assert!(printed.contains("by SOCKS"), "{printed}");
    assert_eq!(&heard.join().unwrap(), b"\x05\x01\0\x03\x09shop.test\0\x50");
}
