//! The AS2 source, with pyas2lib and OpenSSL as senders.

use std::collections::BTreeSet;
use std::time::Duration;

use message_transform_tests::{PostgresDatabase, Server, Site, free_port};

use super::as2_partner::{AGREEMENT, As2Partner, identity, layers};
use super::{binary, payload};
use crate::cli::{add_rule, column, eventually, words};
use crate::serve::client::Client;
use crate::serve::{await_connectors, numbers, read};
use crate::services::tls::openssl;

fn started() -> (Site, As2Partner) {
    let site = Site::new(&[]);
    let partner = As2Partner::start(&site);
    (site, partner)
}

#[test]
#[ignore = "needs pyas2lib"]
fn each_combination_arrives_unchanged_with_its_name() {
    let (site, partner) = started();
    let _server = partner.serve(&site, &partner.source("sign = false\nencrypt = false"));
    let mut id = 0;
    for ([sign, encrypt, compress], mdn) in
        layers().flat_map(|layers| ["sync", "async", "none"].map(|mdn| (layers, mdn)))
    {
        id += 1;
        let query = format!("sign={sign}&encrypt={encrypt}&compress={compress}&mdn={mdn}&name=po%20{id}.edi");
        let (status, disposition, text) = partner.send(&query, &binary(id));
        assert_eq!(
            (status, disposition == "processed", text.contains("Received-Content-MIC")),
            (200, mdn != "none", mdn != "none"),
            "{query}: {disposition}"
        );
        assert_eq!(payload(&site, &id.to_string()), binary(id), "{query}");
    }
    assert_eq!(
        column(&site, "messages list", "file_name"),
        (1..=id).map(|id| format!("po {id}.edi")).collect::<Vec<_>>()
    );
    assert!(column(&site, "messages list", "sender").iter().all(|sender| sender == "Their Shop"));
}

#[test]
#[ignore = "needs pyas2lib"]
fn what_is_not_as_agreed_queues_nothing_and_gets_its_error() {
    let (site, partner) = started();
    identity(&site, "stranger", 365);
    let server = partner.serve(&site, &partner.source(""));
    add_rule(&site, "std.Jq --on Enqueue", "{program: '.'}");
    for (query, payload, status, error) in [
        ("sign=false", "1", 200, "insufficient-message-security"),
        ("encrypt=false", "1", 200, "insufficient-message-security"),
        ("digest=sha1", "1", 200, "insufficient-message-security"),
        ("cipher=tripledes_192_cbc", "1", 200, "insufficient-message-security"),
        ("key=stranger", "1", 200, "authentication-failed"),
        ("key=stranger&mdn=async", "1", 200, "authentication-failed"),
        ("from=Other&unsigned_mdn", "1", 200, "authentication-failed"),
        ("certificate=stranger.pem&unsigned_mdn", "1", 200, "decryption-failed"),
        ("encrypt=false", "\"tampered\"", 200, "integrity-check-failed"),
        (&format!("mdn=async&mdn_url={}", partner.url("/other")), "1", 403, "authentication-failed"),
        ("", "no JSON", 200, "unexpected-processing-error"),
    ] {
        let (got, disposition, _) = partner.send(query, payload.as_bytes());
        assert_eq!((got, disposition), (status, format!("processed/error {error}")), "{query}");
    }
    assert_eq!(partner.send("key=stranger&mdn=none", b"1").0, 403);
    eventually("the operator is told", || {
        await_connectors(&site, &["up"]).contains("not signed with the agreed certificate")
    });
    assert_eq!(
        (column(&site, "messages list", "id").len(), column(&site, "submissions list --outcome failed", "id").len()),
        (0, 1)
    );
    drop(server);
    let _server = partner.serve(&site, &partner.source("digest = 'sha1'\ncipher = '3des'"));
    for query in ["digest=sha1&cipher=tripledes_192_cbc", "digest=sha512&cipher=aes_128_cbc"] {
        assert_eq!(partner.send(query, b"1").1, "processed");
    }
}

#[test]
#[ignore = "needs pyas2lib"]
fn a_resend_gets_its_mdn_again_and_no_mdn_comes_before_the_commit() {
    let (site, partner) = started();
    let _server = partner.serve(&site, &partner.source("name = 'it'"));
    site.run(&words("rules add later.Deployed --on Enqueue --no-check"), "");
    assert_eq!(partner.send("id=a", b"1").0, 503);
    site.run(&words("rules remove 1"), "");
    site.run(&words("connectors pause it"), "");
    await_connectors(&site, &["paused"]);
    // A pause acts within a second, and the listener may still be open when the state shows.
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(partner.send("id=a", b"1").0, 503);
    site.run(&words("connectors resume it"), "");
    assert_eq!([(); 2].map(|()| partner.send("id=a&persist=30", b"1").1), ["processed"; 2]);
    assert_eq!(partner.send("id=a", b"2").1, "processed/error unexpected-processing-error");
    assert_eq!(column(&site, "dequeue q --all", "payload"), ["1"]);
}

#[test]
#[ignore = "needs pyas2lib"]
fn an_asynchronous_mdn_outlasts_a_refusal_and_a_kill() {
    let (site, partner) = started();
    let server = partner.serve(&site, &partner.source(""));
    site.write("refuse-mdns", "");
    std::thread::scope(|scope| {
        let sent = scope.spawn(|| partner.send("mdn=async", b"1").1);
        eventually("it says so", || await_connectors(&site, &["up"]).contains("HTTP 503"));
        drop(server);
        std::fs::remove_file(site.path("refuse-mdns")).unwrap();
        let _server = Server::start(&site);
        assert_eq!(sent.join().unwrap(), "processed");
    });
}

fn two_nodes_queue_each_message_once_whatever_is_killed(database: &str) {
    let (site, partner) = started();
    let mut older = partner.serve(&site, &format!("db = '{database}'\n{}", partner.source("")));
    let (mut random, sent) = (fastrand::Rng::with_seed(1), numbers(30));
    std::thread::scope(|scope| {
        // Both send every message, as a partner does who has given up waiting.
        let send_all =
            || sent.iter().all(|it| partner.send(&format!("id={it}&persist=60"), it.as_bytes()).1 == "processed");
        let senders = [scope.spawn(send_all), scope.spawn(send_all)];
        while !senders.iter().all(|sender| sender.is_finished()) {
            let newer = Server::start(&site);
            As2Partner::send_to(&site, &[&older, &newer]);
            std::thread::sleep(Duration::from_millis(random.u64(100..700)));
            older = newer;
        }
        assert!(senders.into_iter().all(|sender| sender.join().unwrap()));
    });
    let queued = column(&site, "dequeue q --all", "payload");
    assert_eq!((queued.len(), BTreeSet::from_iter(queued)), (sent.len(), BTreeSet::from_iter(sent)));
}

#[test]
#[ignore = "needs pyas2lib"]
fn no_kill_loses_or_doubles_a_message() {
    two_nodes_queue_each_message_once_whatever_is_killed("msgt.db");
}

#[test]
#[ignore = "needs pyas2lib and PostgreSQL"]
fn no_kill_loses_or_doubles_a_message_on_postgresql() {
    two_nodes_queue_each_message_once_whatever_is_killed(PostgresDatabase::create().url());
}

#[test]
#[ignore = "needs pyas2lib"]
fn both_certificates_of_a_rollover_work_and_doctor_warns_of_the_old() {
    let (site, partner) = started();
    ["us-old", "partner-old"].into_iter().for_each(|name| identity(&site, name, 29));
    openssl(&site, "x509 -in partner-old.pem -outform DER -out partner-old.cer");
    openssl(&site, "pkcs8 -topk8 -in us-old.key -v2 des3 -passout pass:open -out us-locked.key");
    let mut settings = partner.source("passphrase = 'open'");
    for (new, old) in [("'us.pem'", "us-old.pem"), ("'us.key'", "us-locked.key"), ("'partner.pem'", "partner-old.cer")]
    {
        settings = settings.replace(new, &format!("[{new}, '{old}']"));
    }
    let other = partner.source("").replace("Their Shop", "Other").replace("'q'", "'other'");
    let _server = partner.serve(&site, &(settings + &other));
    for query in ["", "key=partner-old", "certificate=us-old.pem&unsigned_mdn", "from=Other"] {
        assert_eq!(partner.send(query, b"1").1, "processed", "{query}");
    }
    assert_eq!(column(&site, "messages list", "queue"), ["q", "q", "q", "other"]);
    let doctor = site.attempt(&["doctor"], "");
    assert!(doctor.status == 1 && doctor.out.matches(" expires on ").count() == 2, "{}", doctor.out);
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_streamed_message_with_newer_paddings_is_taken_at_the_partners_own_listener() {
    let (site, port) = (Site::new(&[]), free_port());
    ["us", "partner"].into_iter().for_each(|name| identity(&site, name, 365));
    site.write("msgt.toml", format!("[serve]\nas2_listen = '127.0.0.1:{port}'\n[[sources]]\n{AGREEMENT}"));
    let mut server = Server::start(&site);
    site.write("entity", [&b"Content-Type: application/edi-x12\r\n\r\n"[..], &binary(9000)].concat());
    openssl(
        &site,
        "cms -sign -binary -in entity -signer partner.pem -inkey partner.key -md sha384 -keyopt rsa_padding_mode:pss -out signed",
    );
    openssl(
        &site,
        "cms -encrypt -binary -stream -keyid -in signed -recip us.pem -aes192 -keyopt rsa_padding_mode:oaep -outform DER -out body",
    );
    let body = std::fs::read(site.path("body")).unwrap();
    Client::of(&server).send("POST /as2", &body).refused(404, "no such path");
    server.url = format!("http://127.0.0.1:{port}");
    let headers = [
        ("as2-from", "\"Their Shop\""),
        ("as2-to", "US"),
        ("message-id", "<1@shop>"),
        ("content-type", "application/x-pkcs7-mime"),
        ("disposition-notification-to", "x"),
        (
            "disposition-notification-options",
            "signed-receipt-protocol=required, pkcs7-signature; signed-receipt-micalg=optional, SHA384",
        ),
    ];
    let client = headers.iter().fold(Client::of(&server), |client, (name, value)| client.with(name, value));
    assert_eq!(client.unchecked("GET", "/v1/queues", b"").status, 404);
    assert!(client.unchecked("POST", "/as2", &body[..5000]).text.contains("processed/error"));
    let mdn = client.unchecked("POST", "/as2", &body);
    site.write("mdn", format!("Content-Type: {}\r\n\r\n{}", mdn.header("content-type"), mdn.text));
    openssl(&site, "cms -verify -in mdn -CAfile us.pem -out report");
    openssl(&site, "dgst -sha384 -binary -out digest entity");
    openssl(&site, "base64 -in digest -out mic");
    assert!(read(&site, "report").contains(&format!("MIC: {}, SHA384", read(&site, "mic").trim())), "{}", mdn.text);
    assert_eq!(payload(&site, "1"), binary(9000));
}
