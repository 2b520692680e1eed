use std::time::Duration;

use message_transform_tests::{Server, Site};
use serde_json::json;

use super::{Terminal, await_error, await_payloads, await_states, enqueue, envelope};
use crate::cli::{column, words};
use crate::serve::{await_connectors, destination, source};

#[test]
fn it_comes_back_with_the_device_and_queues_no_half_of_a_line() {
    let site = Site::new(&[]);
    site.write("msgt.toml", source("q", "serial", "port = 'tty'\nbaud_rate = 19200\nstop_bits = 2"));
    let _server = Server::start(&site);
    for _ in 0..2 {
        await_connectors(&site, &["down"]);
        let _terminal = Terminal::plug_in_sending(&site, b".50\n12.50\n12");
        assert_eq!(await_payloads(&site, 1), ["12.50"]);
        await_error(&site, "its first frame is not queued");
    }
    await_connectors(&site, &["down"]);
    assert_eq!(column(&site, "messages list", "id").len(), 2);
    let expected = json!({"Port": "tty", "BaudRate": "19200", "DataBits": "8", "StopBits": "2", "Parity": "none", "FlowControl": "none"});
    assert_eq!(envelope(&site, 1)["source_metadata"], expected);
}

#[test]
fn every_byte_passes_in_both_directions_and_silence_ends_a_frame() {
    let site = Site::new(&[]);
    let (terminal, options) = (Terminal::plug_in(&site), "port = 'tty'\nframing = ");
    let tables = source("q", "serial", &format!("{options}'connection'\ngap = '100ms'"))
        + &destination("q", "serial", &format!("{options}'length'"));
    site.write("msgt.toml", tables);
    // Bytes that are there already count as the end of a frame.
    terminal.write(b"noise");
    let _server = Server::start(&site);
    await_error(&site, "first frame");
    std::thread::sleep(Duration::from_millis(500));
    let bytes: Vec<u8> = (0..=255).collect();
    terminal.write(&bytes);
    assert_eq!(terminal.read_until(255, Duration::from_secs(60)).unwrap(), [&[0, 0, 1, 0], &bytes[..255]].concat());
}

#[test]
fn a_late_reply_is_credited_to_no_message() {
    let site = Site::new(&[]);
    let terminal = Terminal::plug_in(&site);
    site.write(
        "msgt.toml",
        destination("q", "serial", "port = 'tty'\nreply = 'OK'\ntimeout = '1s'\nflow_control = 'software'"),
    );
    site.run(&words("queues set q --backoff 1h"), "");
    enqueue(&site, &[b"slow", b"mute", b"a\x13", b"good"]);
    let _server = Server::start(&site);
    let next = || terminal.read_until(b'\n', Duration::from_secs(60)).unwrap();
    assert_eq!(next(), b"slow");
    std::thread::sleep(Duration::from_millis(1500));
    terminal.write(b"OK\n");
    assert_eq!([next(), next()], [b"mute", b"good"]);
    terminal.write(b"OK\r\n");
    assert!(await_states(&site, "waiting waiting failed done")[2].contains("flow control"));
}

#[test]
fn a_frame_whose_write_timed_out_is_finished_before_the_next() {
    let site = Site::new(&[]);
    let (terminal, payload) = (Terminal::plug_in(&site), [b'x'; 100_000]);
    site.write("msgt.toml", destination("q", "serial", "port = 'tty'\ntimeout = '500ms'"));
    enqueue(&site, &[&payload]);
    let _server = Server::start(&site);
    await_connectors(&site, &["down"]);
    (0..2).for_each(|_| assert_eq!(terminal.read_until(b'\n', Duration::from_secs(60)).unwrap().len(), payload.len()));
}

#[test]
fn the_rest_of_a_frame_that_a_silence_has_cut_off_is_no_frame() {
    let site = Site::new(&[]);
    let terminal = Terminal::plug_in(&site);
    site.write("msgt.toml", source("q", "serial", "port = 'tty'\nframing = 'length'\nlength_bytes = 1\ngap = '100ms'"));
    let _server = Server::start(&site);
    terminal.await_source();
    terminal.write(b"\x08ab");
    await_error(&site, "cut off");
    terminal.write(b"\x02cdefg");
    std::thread::sleep(Duration::from_secs(1));
    terminal.write(b"\x05whole");
    assert_eq!(await_payloads(&site, 1), ["whole"]);
}
