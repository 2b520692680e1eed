use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use message_transform_tests::{Server, Site, free_port};
use serde_json::json;

use super::{Lines, Resender, await_error, await_payloads, await_states, enqueue, envelope};
use crate::cli::{add_rule, column, eventually, words};
use crate::serve::conformance::kills;
use crate::serve::{await_connectors, destination, numbers, serving, source, terminate};
use crate::services::tls::{issue, self_signed};

fn listening(options: &str) -> (Site, Server, u16) {
    let port = free_port();
    let (site, server, _) = serving(&[], &source("q", "tcp", &format!("listen = {port}\n{options}")));
    (site, server, port)
}

fn connect(port: u16) -> TcpStream {
    let socket = std::cell::OnceCell::new();
    eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok_and(|it| socket.set(it).is_ok()));
    socket.into_inner().unwrap()
}

/// Sends all, and gives all that is answered.
fn exchange(port: u16, bytes: &[u8]) -> String {
    let (mut socket, mut answer) = (connect(port), String::new());
    _ = socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write));
    _ = socket.read_to_string(&mut answer);
    answer
}

fn hl7(time: &str, control_id: &str, note: &str) -> String {
    format!("MSH|^~\\&|LAB|ACME|ERP|US|{time}||ORM^O01|{control_id}|P|2.5\rNTE|1||{note}\r")
}

fn block(payload: &str) -> String {
    format!("\x0b{payload}\x1c\r")
}

#[test]
fn a_frame_that_is_cut_off_or_too_large_is_not_queued() {
    for (framing, bytes, payloads, mention) in [
        ("lines", &b"a\r\n123456789\nb\ncut"[..], &["a", "b"][..], "no delimiter"),
        ("length", b"\0\0\0\x02a\n\0\0\0\x05cut", &["a\n"], "cut off after 7 bytes"),
        ("length", b"\0\0\0\x09123456789\0\0\0\x01b", &["b"], "over the limit of 8 bytes"),
        ("mllp", b"\x0ba\x1c\r\x0bcut", &["a"], "cut off"),
        ("connection", b"123456789", &[], "over the limit"),
    ] {
        let (site, _server, port) = listening(&format!("framing = '{framing}'\nmax_frame = 8"));
        exchange(port, bytes);
        await_error(&site, mention);
        assert_eq!(await_payloads(&site, payloads.len()), payloads);
    }
}

#[test]
fn connections_are_limited_in_number_and_idle_time() {
    let (site, _server, port) =
        listening("framing = 'connection'\nmax_connections = 1\nidle_timeout = '2s'\nreply = 'OK'");
    let mut idle = connect(port);
    idle.write_all(b"half").unwrap();
    assert_eq!(exchange(port, b"surplus"), "");
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    eventually("there is room", || exchange(port, b"whole") == "OK");
    assert_eq!(await_payloads(&site, 1), ["whole"]);
    let ends = &envelope(&site, 1)["source_metadata"];
    assert_eq!(
        json!([ends["LocalAddress"], ends["LocalPort"], ends["RemoteAddress"]]),
        json!(["127.0.0.1", port.to_string(), "127.0.0.1"])
    );
}

#[test]
fn a_clean_stop_stores_what_was_sent_without_answers() {
    let (site, mut server, port) = listening("");
    let mut socket = connect(port);
    socket.write_all((numbers(500).join("\n") + "\n").as_bytes()).unwrap();
    terminate(&server);
    assert_eq!(server.wait(), Some(0));
    assert_eq!(await_payloads(&site, 500), numbers(500));
}

#[test]
fn an_hl7_message_is_acknowledged_by_its_outcome_and_a_resend_is_queued_once() {
    let (site, _server, port) = listening("framing = 'mllp'");
    let verdict = |message: &str| exchange(port, block(message).as_bytes()).split('\r').nth(1).unwrap().to_owned();
    let answer = exchange(port, block(&hl7("1", "A7", "first")).as_bytes());
    assert!(answer.starts_with("\x0bMSH|^~\\&|ERP|US|LAB|ACME|2") && answer.contains("||ACK^O01|"), "{answer}");
    assert!(answer.ends_with("|P|2.5\rMSA|AA|A7\r\x1c\r"), "{answer}");
    assert_eq!([verdict(&hl7("2", "A7", "first")), verdict(&hl7("2", "A7", "other"))], ["MSA|AA|A7"; 2]);
    assert_eq!(await_payloads(&site, 2), [hl7("1", "A7", "first"), hl7("2", "A7", "other")]);

    add_rule(&site, "std.Jq --on Enqueue", "{program: '.'}");
    assert!(verdict(&hl7("1", "A8", "no JSON")).starts_with("MSA|AE|A8|"));
    assert_eq!([exchange(port, b"\x0b{}\x1c\r"), exchange(port, b"\x0b{\x1c\r")], [block("\x06"), block("\x15")]);
    site.run(&words("rules add later.Deployed --on Enqueue --no-check --precedence 5"), "");
    assert!(verdict(&hl7("1", "A9", "later")).starts_with("MSA|AR|A9|"));
}

#[test]
fn no_kill_loses_or_doubles_an_hl7_message() {
    let (site, mut server, port) = listening("framing = 'mllp'");
    let sender = Resender::start(move |message| {
        let sent = TcpStream::connect(("127.0.0.1", port))
            .and_then(|mut it| it.write_all(block(message).as_bytes()).map(|()| it));
        let answer = sent.ok().and_then(|socket| BufReader::new(socket).split(0x1c).next()?.ok());
        answer.is_some_and(|answer| String::from_utf8_lossy(&answer).contains("MSA|AA"))
    });
    let (messages, mut random): (Vec<_>, _) =
        (numbers(50 * kills()).iter().map(|id| hl7("1", id, "x")).collect(), fastrand::Rng::with_seed(1));
    for round in messages.chunks(50) {
        sender.add(round.to_vec());
        std::thread::sleep(Duration::from_millis(random.u64(20..120)));
        drop(server);
        server = Server::start(&site);
    }
    sender.await_all();
    assert_eq!(await_payloads(&site, messages.len()), messages);
}

#[test]
fn a_late_reply_is_credited_to_no_message() {
    let lines = Lines::start(|line| match line {
        "slow" => {
            std::thread::sleep(Duration::from_millis(1500));
            Some("OK\n")
        }
        "mute" => Some("still here\n"),
        "bad" => Some("still here\nNO such buyer\n"),
        _ => Some("OK 1\n"),
    });
    let options = format!("connect = {}\nreply = 'OK'\nerror_reply = 'NO'\ntimeout = '1s'", lines.port);
    let (site, _server, _) = serving(&[], &destination("q", "tcp", &options));
    site.run(&words("queues set q --backoff 1h"), "");
    enqueue(&site, &[b"slow", b"mute", b"bad", b"two\nlines", b"good\n"]);
    let errors = await_states(&site, "waiting waiting failed failed done");
    assert!(
        errors[1].contains("instead was `still here`")
            && errors[2].contains("NO such buyer")
            && errors[3].contains("byte 3"),
        "{errors:?}"
    );
    assert_eq!(lines.received(), ["slow", "mute", "bad", "good"]);
}

#[test]
fn an_hl7_acknowledgement_counts_only_for_the_message_that_it_names() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("connect = '{}'\nframing = 'mllp'", listener.local_addr().unwrap());
    let (site, _server, _) = serving(&[], &destination("q", "tcp", &options));
    site.run(&words("queues set q --backoff 1h"), "");
    ["1", "2", "3"].iter().for_each(|id| enqueue(&site, &[hl7("1", id, "x").as_bytes()]));
    let socket = listener.accept().unwrap().0;
    for (verdicts, _) in ["AA|1", "AA|1,AE|2", "AA|2,AR|3"].iter().zip(BufReader::new(&socket).split(0x1c)) {
        let answers: String =
            verdicts.split(',').map(|verdict| block(&format!("MSH|^~\\&\rMSA|{verdict}\r"))).collect();
        (&socket).write_all(answers.as_bytes()).unwrap();
    }
    assert!(await_states(&site, "done failed waiting")[1].contains("MSA|AE|2"));
}

#[test]
fn a_greeting_is_no_reply() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options =
        format!("connect = '{}'\ngreeting = true\nreply = 'OK'\nerror_reply = 'NO'", listener.local_addr().unwrap());
    let (site, _server, _) = serving(&[], &destination("q", "tcp", &options));
    enqueue(&site, &[b"bad"]);
    let mut socket = listener.accept().unwrap().0;
    std::thread::sleep(Duration::from_millis(200));
    socket.write_all(b"OK ready\n").unwrap();
    socket.read_exact(&mut [0; 4]).and_then(|()| socket.write_all(b"NO\n")).unwrap();
    await_states(&site, "failed");
}

#[test]
fn a_message_that_is_cut_off_does_not_end_like_a_whole_one() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("connect = '{}'\nframing = 'connection'\ntimeout = '500ms'", listener.local_addr().unwrap());
    let (site, _server, _) = serving(&[], &destination("q", "tcp", &options));
    enqueue(&site, &[&vec![b'x'; 16 << 20]]);
    let mut socket = listener.accept().unwrap().0;
    await_connectors(&site, &["down"]);
    assert_eq!(socket.read_to_end(&mut Vec::new()).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
}

#[test]
fn a_write_to_a_peer_that_has_closed_is_no_delivery() {
    let lines = Lines::start(|_| None);
    let (site, _server, _) = serving(&[], &destination("q", "tcp", &format!("connect = {}", lines.port)));
    enqueue(&site, &[b"1"]);
    await_states(&site, "done");
    assert_eq!(lines.received(), ["1"]);
    lines.close();
    enqueue(&site, &[b"2"]);
    await_connectors(&site, &["down"]);
    lines.listen();
    await_states(&site, "done done");
    assert_eq!(lines.received(), ["1", "2"]);
}

#[test]
#[ignore = "needs openssl"]
fn every_framing_works_over_tls_and_a_stranger_is_refused() {
    let (site, payload) = (Site::new(&[]), "a\u{1}é".repeat(20_000));
    self_signed(&site, "ca", "DNS:ca");
    ["server", "client"].iter().for_each(|name| issue(&site, name, "DNS:localhost", "ca"));
    let identity = "client_certificate = 'client.pem'\nclient_key = 'client.key'";
    let both = |framing: &str, identity: &str| {
        let (port, tls) =
            (free_port(), "tls_certificate = 'server.pem'\ntls_key = 'server.key'\nclient_authority = 'ca.pem'");
        let sending = format!("connect = 'localhost:{port}'\ntls = true\nauthority = 'ca.pem'\n{framing}\n{identity}");
        site.write(
            "msgt.toml",
            source("q", "tcp", &format!("listen = {port}\n{framing}\n{tls}")) + &destination("out", "tcp", &sending),
        );
        site.run(&["enqueue", "out"], &payload);
        Server::start(&site)
    };
    for framing in
        ["'lines'", "'length'", "'length'\nreply = 'OK'", "'mllp'", "'connection'", "'connection'\nreply = 'OK'"]
    {
        let _server = both(&format!("framing = {framing}"), identity);
        assert_eq!(await_payloads(&site, 1), [payload.as_str()], "{framing}");
        site.run(&words("messages wait --queue out"), "");
    }
    let _server = both("", "");
    await_connectors(&site, &["down", "up"]);
    assert_eq!(column(&site, "messages list --state done", "id").len(), 12);
}
