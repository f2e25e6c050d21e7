//! What each token may do, and for how long.

use std::fs;

use hcc_proto::{Code, pb};
use hcc_tests::{Process, Served, eventually};
use hccctl::connection::{Connection, DEADLINE};

use crate::assert_has;

/// All others need admin.
const READ: &str = "Info ListProjects Identify ListPeers ListLocks CheckFiles GetTask ListTasks PlanTeam Inbox \
    GetMessage ListMessages ListHandoffs GetStatus Advise GetNote ListNotes Search ListEvents Watch GetSyncStatus \
    WaitForSync ListConflicts ListDeadLetters Export ListChanges ListMergeConflicts ListNeeds WatchOverview \
    GetClusterStatus GetPeer GetPlan";
const AGENT: &str = "RegisterProject Join Heartbeat Acquire Wait Renew Release TakeOverLock CreateTask DispatchTask \
    EditTask ClaimTasks NextTasks TakeOverTask UpdateTask ReopenTask StartTeam Send Ack WaitForMail CreateHandoff \
    KeepAlive ReportExit \
    SetNote RemoveNote Report Confirm AwaitWake ReportWake ReleaseAll LoadTasks WaitForTask ApproveTask RejectTask \
    WaitForReply WaitForCluster";
const PERMISSION_DENIED: &str = "7";
const UNAUTHENTICATED: &str = "16";

#[test]
fn every_method_refuses_a_missing_wrong_expired_revoked_or_too_small_token() {
    let served = Served::start();
    let [read, agent, expired, revoked] =
        ["read", "agent", "admin --expires 1s", "admin --name old"].map(|it| served.token(it));
    served.ok("token revoke old");
    eventually("it expires", || {
        served.block_on(served.connect_remotely(&expired).call(pb::InfoRequest {}, DEADLINE)).is_err()
    });
    // With no message, a call that is let in does nothing.
    let status = |path: &str, token: Option<&str>, is_remote: bool| {
        let mut curl = served.command("curl");
        curl.args([
            "-sd",
            "",
            "--http2-prior-knowledge",
            "-H",
            "content-type: application/grpc",
            "-w",
            "%header{grpc-status}",
        ]);
        curl.args(token.iter().flat_map(|token| ["-H".into(), format!("authorization: Bearer {token}")]));
        if is_remote {
            curl.arg("--cacert").arg(served.certificate()).arg(format!("{}{path}", served.url()));
        } else {
            curl.arg("--unix-socket").arg(served.home.socket()).arg(format!("http://hccd{path}"));
        }
        Process::piped(&mut curl).finish().stdout
    };
    assert!(hcc_proto::METHODS.len() > 70);
    for path in hcc_proto::METHODS {
        for token in [None, Some("wrong"), Some(&expired), Some(&revoked)] {
            assert_eq!(status(path, token, false), UNAUTHENTICATED, "{path} with {token:?}");
        }
        assert_eq!(status(path, None, true), UNAUTHENTICATED, "{path}");
        let is_in = |names: &str| names.split(' ').any(|name| path.ends_with(&format!("/{name}")));
        for (token, is_enough) in [(&read, is_in(READ)), (&agent, is_in(READ) || is_in(AGENT))] {
            let status = status(path, Some(token), false);
            assert!(status != UNAUTHENTICATED && (status != PERMISSION_DENIED) == is_enough, "{path}: {status}");
        }
    }
}

#[test]
fn force_needs_admin() {
    let served = Served::start();
    let (agent, admin, _owner) = (served.token("agent"), served.token("admin"), served.live_peer("a"));
    for line in ["lock acquire --peer a --resource src", "task create --peer a --title t", "task claim --peer a --id 1"]
    {
        served.ok(line);
    }
    let run = |token, line| Process::piped(&mut served.called_from(&served, token, line)).finish();
    let takeover = "lock takeover --peer b --resource src --reason r --force";
    for line in [
        takeover,
        "lock release --peer b --resource src --force",
        "task claim --peer b --id 1 --force",
        "task takeover --peer b --id 1 --reason r --force",
        "task takeover --peer b --id 1 --reason r --policy any",
        "task dispatch --peer b --id 1 --to c --force",
        "run --peer a --force -- true",
    ] {
        assert_eq!(run(&agent, line).error(1, "FORBIDDEN")["scope"], "admin");
    }
    run(&admin, takeover).data();
    assert_eq!(served.column("lock list", "owner"), ["b"]);
}

#[test]
fn a_read_token_changes_nothing() {
    let served = Served::start();
    let token = served.token("read");
    let before = served.text("export");
    for line in ["msg inbox --peer new", "state --peer new", "status"] {
        Process::piped(&mut served.called_from(&served, &token, line)).finish().data();
    }
    let rows = |export: &str| export.lines().skip(1).map(String::from).collect::<Vec<_>>();
    assert_eq!(rows(&served.text("export")), rows(&before));
}

#[test]
fn revocation_and_expiry_end_open_streams() {
    let served = Served::start();
    let watch = async |connection: &mut Connection| {
        let mut events =
            connection.stream(pb::WatchRequest { call: served.caller("w"), since: None, filter: None }).await.unwrap();
        events.message().await.unwrap().unwrap();
        events
    };
    served.block_on(async {
        let mut revoked = watch(&mut served.connect_remotely(&served.token("read --name w"))).await;
        let mut expiring = watch(&mut served.connect_remotely(&served.token("read --expires 5s"))).await;
        served.ok("token revoke w");
        for stream in [&mut revoked, &mut expiring] {
            assert_eq!(hcc_proto::Failure::from(stream.message().await.unwrap_err()).code, Code::Unauthenticated);
        }
    });
}

#[test]
fn a_restore_brings_no_revoked_token_back() {
    let mut served = Served::start();
    let (kept, revoked) = (served.token("read"), served.token("read --name old"));
    served.ok("backup ../copy.db");
    served.ok("token revoke old");
    served.shell("hccctl down; hccd restore ../copy.db").text();
    served.node.restart();
    let is_good = |token| served.block_on(served.connect_remotely(token).call(pb::InfoRequest {}, DEADLINE)).is_ok();
    assert_eq!((is_good(&kept), is_good(&revoked)), (true, false));
}

#[test]
fn no_token_is_stored_and_no_token_or_body_is_logged() {
    let served = Served::start();
    served.configure("[log]\nlevel = 'debug'");
    served.ok("down");
    let token = served.token("agent");
    for bearer in [token.as_str(), "hcc_mistyped"] {
        Process::piped(&mut served.called_from(&served, bearer, "msg send --from a --to a --body confidential"))
            .finish();
    }
    assert!(!served.text("token list").contains(&token));
    served.ok("down");
    let log = fs::read_to_string(served.home.log()).unwrap();
    assert_has(&log, "Mail/Send");
    for secret in [&token, "hcc_mistyped", "confidential", fs::read_to_string(served.home.token()).unwrap().trim()] {
        assert!(!log.contains(secret), "{log}");
    }
    assert_eq!(served.shell(&format!("grep -rlF {token} $HCC_HOME || true")).text(), "");
}
