//! Prometheus, with the shipped files.

use std::{fs, process::Stdio};

use hcc_tests::{Process, Served, World, eventually};
use serde_json::Value;

use crate::{assert_has, in_tests};

fn shipped(path: &str) -> String {
    fs::read_to_string(in_tests("../deploy").join(path)).unwrap()
}

fn scrape(served: &Served, token: &str) -> String {
    served.shell(&format!("curl -s -H 'authorization: Bearer {token}' http://{}:9464/metrics", served.ip)).text()
}

#[test]
fn the_metrics_need_a_token_follow_events_and_pass_promtool() {
    let served = Served::start();
    let (token, _live, dying) = (served.token("read"), served.live_peer("a"), served.live_peer("b"));
    assert_has(scrape(&served, "wrong"), "refused the token");
    served.ok("lock acquire --peer a --resource src docs");
    served.ok("lock acquire --peer b --resource other");
    served.started_agent("c").denial("src/a.rs").unwrap();
    served.ok("lock takeover --peer c --resource src --reason r --force");
    drop(dying);
    served.ok("note set k v");
    served.shell(&format!("curl -sk -d '' {}/made/up", served.url())).text();
    let text = scrape(&served, &token);
    for line in [
        "hcc_locks 2",
        "hcc_guard_denials_total 1",
        "hcc_failed_logins_total 2",
        r#"hcc_takeovers_total{evidence="live",subject="lock"} 1"#,
        r#"hcc_takeovers_total{evidence="dead",subject="lock"} 1"#,
        r#"hcc_calls_total{code="Ok",method="Locks/Acquire"} 2"#,
        r#"hcc_calls_total{code="Unauthenticated",method="other"} 1"#,
    ] {
        assert_has(&text, &format!("\n{line}\n"));
    }
    Process::piped(served.command("promtool").args(["check", "metrics"])).feed(text.as_bytes()).finish().text();
    let queries = shipped("prometheus/alerts.yml") + &shipped("grafana/hcc.json");
    for word in queries.split(|c: char| c != '_' && !c.is_ascii_lowercase()).filter(|word| word.starts_with("hcc_")) {
        assert!(text.lines().any(|line| line.split(['{', ' ']).next() == Some(word)), "there is no {word}");
    }
}

#[test]
fn prometheus_scrapes_with_the_shipped_config_and_takes_the_dashboards_queries() {
    let served = Served::start();
    served.ok("lock acquire --peer a --resource src");
    let config = shipped("prometheus/prometheus.yml").replace("127.0.0.1", &served.ip.to_string()).replace("15s", "1s");
    served.write("../prometheus.yml", config);
    served.write("../alerts.yml", shipped("prometheus/alerts.yml"));
    served.write("../hcc.token", served.text("token create --scope read"));
    let mut prometheus = served.command("prometheus");
    prometheus.current_dir(&served.top).args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
    let _running =
        Process::start(prometheus.arg(format!("--web.listen-address={}:9090", served.ip)).stderr(Stdio::null()));
    let ask = |query: &str| {
        let mut curl = served.command("curl");
        curl.args([
            "-s",
            "--data-urlencode",
            &format!("query={query}"),
            &format!("http://{}:9090/api/v1/query", served.ip),
        ]);
        serde_json::from_str::<Value>(&Process::piped(&mut curl).finish().stdout).unwrap_or_default()
    };
    eventually("the lock is scraped", || ask("hcc_locks")["data"]["result"][0]["value"][1] == "1");
    let dashboard: Value = serde_json::from_str(&shipped("grafana/hcc.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        assert_eq!(ask(&target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"))["status"], "success");
    }
}

#[test]
fn the_rule_tests_fire_each_alert() {
    let (world, tests) = (World::fresh(), shipped("prometheus/alerts.test.yml"));
    for name in shipped("prometheus/alerts.yml").lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert_has(&tests, &format!("- alertname: {name}\n        eval_time: 59m\n        exp_alerts:\n"));
    }
    let file = in_tests("../deploy/prometheus/alerts.test.yml");
    assert_has(Process::piped(world.command("promtool").args(["test", "rules"]).arg(file)).finish().text(), "SUCCESS");
}
