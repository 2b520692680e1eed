//! The AS2 destination, with pyas2lib as the receiver.

use message_transform_tests::{Server, Site, free_port};
use serde_json::json;

use super::as2_partner::{AGREEMENT, As2Partner, identity, layers};
use super::binary;
use crate::cli::{column, eventually, words};
use crate::serve::{await_connectors, await_distinct_states, distinct_states};

/// The settings of our listener, and the options that ask for an MDN there.
fn asynchronous() -> (String, String) {
    let port = free_port();
    (
        format!("[serve]\nas2_listen = '127.0.0.1:{port}'\n"),
        format!("mdn = 'async'\nmdn_url = 'http://127.0.0.1:{port}/as2'"),
    )
}

#[test]
#[ignore = "needs pyas2lib"]
fn each_combination_arrives_unchanged_and_its_mdn_is_kept() {
    let site = Site::new(&[]);
    let (partner, (listener, later)) = (As2Partner::start(&site), asynchronous());
    let legacy = "digest = 'sha1'\ncipher = '3des'";
    let cases = layers()
        .flat_map(|layers| ["", &later].map(|more| (layers, more)))
        .chain(["mdn = 'none'", legacy].map(|more| ([true; 3], more)));
    for (id, ([sign, encrypt, compress], more)) in (1..).zip(cases) {
        let options = format!("sign = {sign}\nencrypt = {encrypt}\ncompress = {compress}\n{more}");
        site.write(
            "msgt.toml",
            listener.clone() + &partner.destination(&format!("sign={sign}&encrypt={encrypt}"), &options),
        );
        site.run(&["enqueue", "q", "--file-name", "Größe 1.edi"], binary(id));
        let _server = Server::start(&site);
        await_distinct_states(&site, "q", &["done 1"]);
        let (facts, payload) = As2Partner::received(&site).remove(id - 1);
        assert_eq!(
            (&facts["layers"], &facts["name"], payload),
            (&json!([sign, encrypt, compress]), &json!("Größe 1.edi"), binary(id))
        );
        if sign && encrypt {
            assert_eq!(
                facts["algorithms"],
                if more == legacy { json!(["sha1", "tripledes_3key"]) } else { json!(["sha256", "aes256_cbc"]) }
            );
        }
        let evidence = site.attempt(&words(&format!("messages show {id} --evidence")), "").out;
        assert_eq!(evidence.contains(facts["id"].as_str().unwrap()), more != "mdn = 'none'", "{options}: {evidence}");
    }
}

#[test]
#[ignore = "needs pyas2lib"]
fn a_message_is_not_done_without_a_good_signature_and_the_right_mic() {
    let site = Site::new(&[]);
    let partner = As2Partner::start(&site);
    for (fault, state, reason) in [
        ("fault=wrong_mic", "failed 1", "another MIC"),
        ("fault=duplicate", "failed 1", "no MIC"),
        ("fault=unsigned", "ready 0", "the MDN is not signed"),
        ("fault=other_signer", "ready 0", "not signed with the agreed certificate"),
        ("key=us", "ready 0", "decryption-failed"),
    ] {
        site.write("msgt.toml", format!("db = '{fault}.db'\n{}", partner.destination(fault, "")));
        site.run(&words("enqueue q"), "1");
        let server = Server::start(&site);
        eventually(fault, || server.log().contains(reason) && distinct_states(&site, "q") == [state]);
    }
}

#[test]
#[ignore = "needs pyas2lib"]
fn a_lost_mdn_leads_to_a_resend_under_the_same_id() {
    let (listener, later) = asynchronous();
    for options in ["", &format!("{later}\nmdn_timeout = '2s'")] {
        let site = Site::new(&[]);
        let partner = As2Partner::start(&site);
        site.write("msgt.toml", listener.clone() + &partner.destination("fault=lost_once", options));
        site.run(&words("queues set q --backoff 100ms"), "");
        site.run(&words("enqueue q"), "1");
        let _server = Server::start(&site);
        await_distinct_states(&site, "q", &["done 2"]);
        let received = As2Partner::received(&site);
        assert_eq!((received.len(), &received[0]), (2, &received[1]));
    }
}

#[test]
#[ignore = "needs pyas2lib"]
fn an_mdn_that_comes_after_a_restart_ends_the_message_without_a_resend() {
    let site = Site::new(&[]);
    let (partner, (listener, later)) = (As2Partner::start(&site), asynchronous());
    site.write("msgt.toml", listener + &partner.destination("delay=3", &later));
    site.run(&words("enqueue q"), "1");
    let mut server = Server::start(&site);
    eventually("it is sent", || !As2Partner::received(&site).is_empty());
    crate::serve::terminate(&server);
    server.wait();
    assert_eq!(column(&site, "messages list", "state"), ["ready"]);
    let _server = Server::start(&site);
    eventually("it is done", || column(&site, "messages list", "state") == ["done"]);
    assert_eq!((As2Partner::received(&site).len(), await_connectors(&site, &["up"])), (1, String::new()));
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_refusal_of_our_name_is_an_outage_also_where_the_mdn_was_to_come_later() {
    let [ours, theirs] = [(); 2].map(|()| Site::new(&[]));
    for (site, name) in [&ours, &theirs].into_iter().flat_map(|site| [(site, "us"), (site, "partner")]) {
        identity(site, name, 365);
    }
    theirs.write("msgt.toml", format!("[[sources]]\n{AGREEMENT}\n").repeat(2));
    assert!(super::test_error(&theirs).contains("an earlier source takes the AS2 messages of `Their Shop`"));
    theirs.write("msgt.toml", format!("[[sources]]\n{AGREEMENT}"));
    let (partner, (listener, later)) = (Server::start(&theirs), asynchronous());
    ours.write("msgt.toml", format!("{listener}[[destinations]]\n{AGREEMENT}\nurl = '{}/as2'\n{later}", partner.url));
    ours.run(&words("enqueue q"), "1");
    let _server = Server::start(&ours);
    assert!(await_connectors(&ours, &["down"]).contains("authentication-failed"));
    await_distinct_states(&ours, "q", &["ready 0"]);
}
