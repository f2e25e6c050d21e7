//! Pairing, and who may open the link.

use hcc_tests::{Node, Pair, Process, World, eventually};

use crate::assert_has;

fn rows_received(node: &Node) -> serde_json::Value {
    node.ok("sync wait")["received"].clone()
}

#[test]
fn an_invitation_works_once_and_only_with_its_certificate() {
    let (home, other_home) = (Node::with_clone(), Node::with_clone());
    let (joiner, late) = (World::ready(), World::ready());
    let ((code, address), (_, other_address)) = (home.invite(""), other_home.invite(""));
    assert_has(
        joiner.run(&format!("pair join {}", &code[..code.len() - 3])).error(2, "BAD_ARGS"),
        "whole pairing code",
    );
    assert_has(home.run(&format!("pair join {code}")).error(2, "BAD_ARGS"), "this machine's own code");
    let elsewhere = joiner.run(&format!("pair join {code} --address {other_address}"));
    assert_has(elsewhere.error(1, "PAIRING_REFUSED"), "certificate is not the one");

    let status = joiner.ok(&format!("pair join {code}"));
    assert_eq!([&status["paired"], &status["connected"], &status["home"]], [true, true, false]);
    assert_ne!(status["node"], status["partner"]);
    assert_has(late.run(&format!("pair join {code}")).error(1, "PAIRING_REFUSED"), "was used");
    assert_has(joiner.run(&format!("pair join {code}")).error(1, "BAD_STATE"), "pair remove");
    late.run("sync wait").error(1, "NOT_PAIRED");

    home.ok("pair remove");
    eventually("the port is closed", || std::net::TcpStream::connect(address).is_err());
}

#[test]
fn an_invitation_expires_and_a_copied_folder_is_refused() {
    let (mut home, mut copy) = (Node::with_clone(), Node::with_clone());
    copy.restore(Some(&home.back_up()));
    home.set_clock("+0");
    home.restart();
    let (code, _) = home.invite("");
    assert_has(copy.run(&format!("pair join {code}")).error(1, "PAIRING_REFUSED"), "same id");
    home.set_clock("+16m");
    assert_has(World::ready().run(&format!("pair join {code}")).error(1, "PAIRING_REFUSED"), "expired");
}

#[test]
fn a_wrong_or_missing_token_is_refused_and_the_live_stream_goes_on() {
    let pair = Pair::fresh();
    let (before, address) = (rows_received(&pair.home), pair.home.sync("address"));
    let local_token = std::fs::read_to_string(pair.home.home.token()).unwrap();
    let call = |path: &str, header: &str| {
        let mut curl = pair.home.command("curl");
        curl.args(["-ski", "--http2", "-X", "POST", "-H", "content-type: application/grpc", "-H", header]);
        Process::piped(curl.arg(format!("https://{}/hcc.v1.{path}", address.as_str().unwrap()))).finish().stdout
    };
    for header in ["x-none: none", "authorization: Bearer wrong", &format!("authorization: Bearer {local_token}")] {
        assert_has(call("Link/Open", header), "grpc-status: 16");
    }
    // Nothing but pairing is served there.
    assert_has(call("Daemon/Stop", &format!("authorization: Bearer {local_token}")), "grpc-status: 12");
    assert_eq!(pair.relay.dialled(), 2, "one to join, one for the link");
    assert!(rows_received(&pair.home).as_i64() >= before.as_i64() && pair.home.sync("last_error").is_null());
}

#[test]
fn a_reconnect_displaces_a_half_open_stream() {
    let pair = Pair::fresh();
    pair.relay.leave_half_open();
    pair.joiner.ok("note set x sent-on-the-new-stream");
    // Sooner than the home's pings could end the old one.
    pair.joiner.ok("sync wait --timeout 9s");
    assert_eq!(pair.column("note list", "key"), ["x"]);
}

#[test]
fn pings_find_a_link_that_has_gone_silent() {
    let pair = Pair::fresh();
    pair.relay.fall_silent();
    pair.home.ok("note set x swallowed-once");
    eventually("a new link carries it", || pair.joiner.run("note get x").code == Some(0));
}

#[test]
fn a_schema_mismatch_is_shown_on_both_nodes_and_not_retried_in_a_loop() {
    let mut pair = Pair::fresh();
    pair.joiner.daemon = None;
    pair.joiner.database().execute_batch("ALTER TABLE notes ADD COLUMN colour TEXT").unwrap();
    pair.joiner.restart();
    eventually("both say why", || {
        pair.both().iter().all(|node| node.sync("last_error").to_string().contains("colour"))
    });
    let dialled = pair.relay.dialled();
    // The home's wait is the time in which a loop would show.
    assert_has(pair.home.run("sync wait --timeout 2s").error(1, "PARTNER_UNREACHABLE"), "the table notes");
    assert_eq!(pair.relay.dialled(), dialled);

    pair.home.database().execute_batch("ALTER TABLE notes ADD COLUMN colour TEXT").unwrap();
    pair.mend();
}

#[test]
fn a_pause_on_either_node_lasts_across_a_restart() {
    for pauses_at_home in [true, false] {
        let mut pair = Pair::fresh();
        let node = if pauses_at_home { &mut pair.home } else { &mut pair.joiner };
        assert_eq!(node.ok("sync pause")["connected"], false);
        node.ok("note set x held-back");
        node.restart();
        assert_has(node.run("sync wait --timeout 300ms").error(1, "PARTNER_UNREACHABLE"), "sync resume");
        assert!(node.sync("backlog").as_i64() > Some(0));
        node.ok("sync resume");
        pair.mend();
        assert_eq!(pair.column("note list", "key"), ["x"]);
    }
}

#[test]
fn an_invitation_to_replace_the_partner_can_be_taken_back() {
    let pair = Pair::fresh();
    pair.cut();
    pair.home.invite("--replace");
    assert_eq!(pair.home.ok("pair remove")["paired"], true);
    pair.mend();
}
