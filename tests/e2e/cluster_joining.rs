//! Joining a cluster, sharing projects with it, and leaving it.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_tests::{
    Node, Pair, Process, Size,
    cluster::{Cluster, Host},
    eventually,
    postgres::{PASSWORD, Postgres},
};

use crate::{NOTHING, assert_has};

#[test]
fn a_pair_moves_over_with_its_tasks_mail_and_held_locks() {
    let pair = Pair::fresh();
    let _holders = [pair.home.live_peer("h"), pair.joiner.live_peer("j")];
    pair.home.ok("task create first --peer h");
    pair.joiner.ok("task create second --after 1 --peer j");
    pair.joiner.ok("task claim 1 --peer j");
    let fences =
        [pair.home.ok("lock acquire src --peer h"), pair.joiner.ok("lock acquire docs released --peer j")[0].take()];
    pair.joiner.ok("note set k v");
    pair.settle();
    pair.home.ok("msg send --from h --to j unread");
    pair.joiner.ok("msg send --from j --to h read");
    pair.settle();
    pair.home.ok(&format!("msg ack {} --peer h", pair.home.column("msg inbox --peer h", "id")[0]));
    pair.settle();
    let lists = [("task list", "id"), ("task list", "owner"), ("note list", "key"), ("task list", "title")];
    let before = lists.map(|(line, field)| pair.column(line, field));

    let messages = pair.home.count("messages");
    let (postgres, Pair { home, joiner, .. }) = (Postgres::start(), pair);
    assert_has(&home.run(&format!("cluster join {}", postgres.url())).error(1, "BAD_STATE")["message"], "pair remove");
    [&home, &joiner].iter().for_each(|node| drop(node.ok("pair remove")));
    joiner.ok("lock release released --peer j");
    let (home, third) = (Host::join(home, &postgres), Host::join(Node::with_clone(), &postgres));
    [&home, &third].iter().for_each(|host| drop(host.ok("cluster wait")));
    // The former partner has not joined yet, and its locks still count.
    third.run("lock acquire docs --peer t").error(3, "LOCK_HELD");
    let cluster = Cluster { hosts: [home, Host::join(joiner, &postgres), third], postgres };
    cluster.agree();

    assert_eq!(lists.map(|(line, field)| cluster.column(line, field)), before);
    let mut fences = fences.map(|lock| lock["fence"].to_string());
    fences.sort();
    assert_eq!(cluster.column("lock list", "fence"), fences);
    assert_eq!(cluster.column("lock list", "provisional"), ["false"; 2]);
    assert_eq!(cluster.column("lock list", "evidence_state"), ["live"; 2]);
    let [home, joiner, third] = &cluster.hosts;
    assert_eq!(third.count("messages"), messages);
    assert_eq!(joiner.column("msg inbox --peer j", "body"), ["unread"]);
    assert_eq!(home.column("msg inbox --peer h", "body"), NOTHING);
    joiner.ok("task done 1 --peer j");
    assert_eq!(third.ok("task next --peer t")["title"], "second");
    home.run("pair invite --listen 127.0.0.1:0").error(1, "BAD_STATE");
}

#[test]
fn a_clones_own_rows_are_merged_in_once() {
    let [first, second] = [(); 2].map(|()| Node::with_clone());
    for (node, name) in [(&first, "first"), (&second, "second")] {
        node.ok(&format!("task create {name}"));
        node.ok(&format!("note set plan {name}"));
        node.ok(&format!("lock acquire both only-{name} --peer {name}"));
    }
    let mut cluster = Cluster::of([first, second], Postgres::start());
    cluster.hosts[1].node.restart();
    cluster.agree();
    assert_eq!([cluster.column("task list", "title"), cluster.column("note list", "value")], [["first", "second"]; 2]);
    assert_eq!(cluster.column("task list", "id"), ["2", "3"]);
    assert_eq!(cluster.column("lock list", "owner"), ["first", "first", "second"]);
    assert_eq!(cluster.column("lock list", "provisional"), ["false"; 3]);
    assert_eq!(cluster.hosts[1].column("msg inbox --peer second", "kind"), ["lock.lost"]);

    // Another project is merged into the shared one in the same way.
    let a = &cluster.hosts[0];
    let other = a.repository("other");
    (0..2).for_each(|_| drop(a.run_in(&other, "task create third").data()));
    a.run_in(&other, "lock acquire only-second --peer third").data();
    a.run("project merge repo other --yes").error(1, "BAD_STATE");
    a.ok("project merge other repo --yes");
    cluster.agree();
    let mut numbers = cluster.column("task list", "id");
    numbers.dedup();
    assert_eq!((numbers.len(), cluster.column("lock list", "owner").len()), (4, 3));
}

#[test]
fn a_new_hosts_note_outlasts_an_earlier_delete_and_a_new_clone_joins_during_an_outage() {
    let cluster = Cluster::<1>::fresh();
    let a = &cluster.hosts[0];
    ["set plan a", "rm plan"].iter().for_each(|line| drop(a.ok(&format!("note {line}"))));
    let second = a.repository("second");
    a.git(&second, "remote add origin https://example.com/team/second.git");
    ["init", "project share", "cluster wait"].iter().for_each(|line| drop(a.run_in(&second, line).data()));
    let newcomer = Node::with_clone();
    newcomer.ok("note set plan b");
    let mut b = Host::join(newcomer, &cluster.postgres);
    [&b, a].iter().for_each(|host| drop(host.ok("cluster wait")));
    assert_eq!(a.column("note list", "value"), ["b"]);
    assert_eq!(a.ok("search plan")[0]["author_node"], b.name);

    b.cut();
    b.node.restart();
    let clone = b.repository("second");
    b.git(&clone, "remote add origin https://example.com/team/second.git");
    b.run_in(&clone, "lock acquire x").error(1, "CLUSTER_UNREACHABLE");
}

#[test]
fn a_large_project_stays_invisible_until_its_upload_is_complete_and_is_copied_in_pages() {
    let (mut first, postgres) = (Node::with_clone(), Postgres::start());
    first.daemon = None;
    first.fill_history(&Size { messages: 3000, tasks: 300, locks: 0, peers: 3 });
    first.restart();
    let [first, second] = [first, Node::with_clone()].map(|node| Host::join(node, &postgres));
    first.relay.delay_by(100);
    first.ok("project share");
    let sql = "SELECT count(*) FROM pg_locks WHERE relation = 'hcc.rows'::regclass AND mode = 'RowExclusiveLock'";
    eventually("the upload has begun", || postgres.sql(sql) == "1");
    first.cut();
    assert_eq!(
        (postgres.sql("SELECT count(*) FROM hcc.rows"), second.ok("cluster wait")["projects"].to_string()),
        ("0".into(), "[]".into())
    );

    first.relay.delay_by(0);
    first.relay.mend();
    let cluster = Cluster { hosts: [first, second], postgres };
    cluster.agree();
    assert_eq!([cluster.hosts[1].count("messages"), cluster.hosts[1].count("task_board")], [3000, 300]);
    assert_eq!(cluster.hosts[1].ok("task create next")["id"], 301);
}

#[test]
fn an_unshared_project_never_reaches_the_database() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    let private = a.repository("confidential");
    let id = a.run_in(&private, "init").data()["id"].as_str().unwrap().to_owned();
    for line in [
        "task create confidential",
        "lock acquire confidential",
        "msg send all confidential",
        "note set confidential v",
    ] {
        a.run_in(&private, &format!("{line} --peer confidential")).data();
    }
    a.ok("note set public v");
    cluster.settle();
    let dump = cluster.postgres.dump();
    assert!(dump.contains("public") && !dump.contains("confidential") && !dump.contains(&id));

    // Once it is shared, a folder without an origin can be linked to it.
    a.run_in(&private, "project share").data();
    cluster.settle();
    assert_eq!(b.column("project list", "name"), ["repo"]);
    assert_eq!(b.cluster("offered")[0]["name"], "confidential");
    let clone = b.repository("clone");
    b.run_in(&clone, "project link confidential").data();
    assert_eq!(b.run_in(&clone, "task next --peer b").data()["title"], "confidential");
}

#[test]
fn a_host_that_leaves_keeps_a_full_copy_and_can_come_back() {
    let cluster = Cluster::<2>::fresh();
    let [a, b] = &cluster.hosts;
    let _holders = [a.live_peer("a"), b.live_peer("b")];
    a.ok("lock acquire of-a --peer a");
    b.ok("lock acquire of-b --peer b");
    a.ok("task create shared");
    ["mine", "theirs", "deleted", "both"].iter().for_each(|key| drop(b.ok(&format!("note set {key} old"))));
    assert_eq!(b.ok("cluster leave")["joined"], false);
    assert!(!b.home.cluster_url().exists());
    assert_eq!([b.column("task list", "title"), b.column("lock list", "resource")], [["shared"], ["of-b"]]);
    assert_eq!(a.ok("cluster wait")["hosts"][0]["state"], "left");
    assert_eq!(a.column("lock list", "resource"), ["of-a"]);

    for (host, line) in
        [(b, "set mine b"), (a, "set theirs a"), (a, "rm deleted"), (a, "set both a"), (b, "set both b")]
    {
        host.ok(&format!("note {line}"));
    }
    let rejoin = || b.ok(&format!("cluster join {}", Postgres::url_at(b.relay.address)));
    rejoin();
    cluster.agree();
    assert_eq!([cluster.column("task list", "title"), cluster.column("lock list", "resource")], [["shared"], ["of-a"]]);
    assert_eq!(b.column("msg inbox --peer b", "kind"), ["lock.lost"]);
    assert_eq!(a.events("lock.expired").len(), 1);
    assert_eq!(a.column("note list", "value"), ["a", "b", "b", "a"]);

    // A second conflict on one key replaces nothing of the first.
    b.ok("cluster leave");
    [(a, "a2"), (b, "b2")].iter().for_each(|(host, value)| drop(host.ok(&format!("note set both {value}"))));
    rejoin();
    cluster.agree();
    assert_eq!(cluster.column("note list", "value"), ["a", "a2", "b", "b", "b2"]);

    b.cut();
    let private = b.repository("private");
    b.run_in(&private, "init").data();
    b.run_in(&private, "project share").error(1, "CLUSTER_UNREACHABLE");
    b.run("project merge private repo --yes").error(1, "CLUSTER_UNREACHABLE");
    assert_has(&b.run("cluster leave").error(1, "CLUSTER_UNREACHABLE")["message"], "--force");
    assert_has(&b.ok("cluster leave --force")["last_error"], "were not told");
    assert_eq!(b.ok("lock acquire of-a --peer b")["provisional"], false);
}

/// Asserts that joining fails, names `cause`, and shows no password anywhere.
#[track_caller]
fn assert_refused(node: &Node, url: &str, cause: &str) {
    let outcome =
        Process::piped(&mut node.hccctl("--json cluster join -")).feed(format!("{url}\r\n").as_bytes()).finish();
    assert!(!(outcome.stderr.clone() + &node.read("../stderr")).contains("s3cret"), "{outcome:?}");
    assert_has(&outcome.error(1, "CLUSTER_REFUSED")["message"], cause);
    assert_eq!(node.ok("cluster status")["joined"], false);
    assert!(!node.home.cluster_url().exists());
}

#[test]
fn a_wrong_password_and_a_missing_privilege_are_named_and_no_secret_is_shown() {
    let (node, postgres) = (Node::with_clone(), Postgres::start());
    assert_refused(&node, &postgres.url().replace(PASSWORD, "s3cret-typo"), "password authentication failed");
    assert_refused(&node, &postgres.url().replace("/team", "/nowhere"), "database \\\"nowhere\\\" does not exist");
    for mistyped in ["cluster", "cluster join -", "cluster status"] {
        let outcome = Process::piped(&mut node.hccctl(&format!("{mistyped} {}", postgres.url()))).finish();
        assert!(outcome.code == Some(2) && !outcome.stderr.contains("s3cret"), "{outcome:?}");
    }
    postgres.sql("DROP SCHEMA hcc");
    assert_refused(&node, &postgres.url(), "permission denied for database team; the role must own the schema hcc");
    postgres.sql("CREATE SCHEMA hcc");
    assert_refused(&node, &postgres.url(), "permission denied for schema hcc");

    postgres.sql("ALTER SCHEMA hcc OWNER TO hcc");
    node.ok(&format!("cluster join {}", postgres.url()));
    node.ok("project share");
    node.ok("note set k v");
    assert_eq!(fs::metadata(node.home.cluster_url()).unwrap().permissions().mode() & 0o777, 0o600);

    // Both can also go wrong later.
    postgres.sql("REVOKE INSERT ON hcc.rows FROM hcc");
    assert_has(&node.run("note set k w").error(1, "CLUSTER_REFUSED")["message"], "permission denied for table rows");
    postgres.sql("GRANT INSERT ON hcc.rows TO hcc; ALTER ROLE hcc PASSWORD 's3cret-new'");
    postgres.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'hcc'");
    assert_has(&node.run("cluster wait").error(1, "CLUSTER_REFUSED")["message"], "password authentication failed");
    let shown = [node.text("cluster status"), node.run("doctor").stdout, node.read("../stderr")].concat();
    assert!(shown.contains("password authentication failed") && !shown.contains("s3cret"), "{shown}");
    node.ok(&format!("cluster join {}", postgres.url().replace(PASSWORD, "s3cret-new")));
    node.ok("note set k w");
    assert!(!String::from_utf8_lossy(&fs::read(node.back_up()).unwrap()).contains("s3cret"));
}

#[test]
fn an_untrusted_certificate_is_refused_and_a_trusted_one_is_used() {
    let (node, mut postgres) = (Node::with_clone(), Postgres::start());
    let verified = format!("{}?sslmode=verify-full", postgres.url());
    assert_refused(&node, &verified, "does not support TLS");

    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    let script = format!(
        "{new} -subj /CN=root -keyout root.key -out root.pem &&
         {new} -subj /CN=other -keyout other.key -out other.pem &&
         {new} -subj /CN=db -addext subjectAltName=IP:{} -addext basicConstraints=CA:FALSE \
         -CA root.pem -CAkey root.key -keyout data/server.key -out data/server.crt",
        postgres.address.ip()
    );
    Process::piped(postgres.command("sh").args(["-c", &script])).finish().text();
    postgres.append("postgresql.conf", "ssl = on");
    postgres.crash();
    postgres.restart();
    let trusting = |name: &str| format!("{verified}&sslrootcert={}/{name}.pem", postgres.folder().display());
    assert_refused(&node, &verified, "invalid peer certificate");
    assert_refused(&node, &trusting("other"), "invalid peer certificate");
    assert_refused(&node, &trusting("missing"), "missing.pem");

    assert_eq!(node.ok(&format!("cluster join {}", trusting("root")))["connected"], true);
    assert_eq!(
        postgres.sql("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'hcc'"),
        "t"
    );
}
