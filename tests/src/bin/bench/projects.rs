//! Makes projects of any size that differ only in how much else they hold, for timing the same calls in each.

use std::{fs, path::Path};

use hcc_proto::pb;
use hcc_tests::{Served, Size};

/// Words that one old message has. The first is made of runs of letters that are common in the others.
pub const RARE_WORDS: [&str; 4] = ["restation", "9f2c41e", "переезд", "登录"];

/// Returns the lines of the manual, and for every tenth of them one in Chinese or Russian letters.
fn sentences() -> Vec<String> {
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path()).filter(|page| page.extension().is_some_and(|it| it == "md"));
    let text = String::from_iter(pages.map(|page| fs::read_to_string(page).unwrap()));
    let is_usable = |line: &&str| line.len() > 40 && !RARE_WORDS.iter().any(|word| line.contains(word));
    let mut lines = Vec::from_iter(text.lines().filter(is_usable).map(String::from));
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..lines.len() / 10 {
        let letters = if number % 2 == 0 { '彀'..'瞀' } else { 'а'..'я' };
        lines.push((0..40).map(|place| if place % 8 == 7 { ' ' } else { random.char(letters.clone()) }).collect());
    }
    lines
}

/// Gives the messages varied text, each with a commit's id.
fn vary_messages(node: &Served) {
    let (db, sentences) = (node.database(), sentences());
    db.execute_batch("CREATE TEMP TABLE sentences (id INTEGER PRIMARY KEY, text)").unwrap();
    db.execute("INSERT INTO sentences SELECT key, value FROM json_each(?)", [serde_json::json!(sentences).to_string()])
        .unwrap();
    let varied =
        "UPDATE messages SET body = printf('%s %07x', (SELECT text FROM sentences WHERE id = number * 7919 % ?),
                                                    number * 2654435761 % 0x9000000)";
    db.execute(varied, [sentences.len() as i64]).unwrap();
    db.execute("UPDATE messages SET body = ? WHERE number = 1", [RARE_WORDS.join(" ")]).unwrap();
}

/// Adds a handoff, a note and a committed change for each task. The record must have one change, which they copy.
fn fill_other_lists(node: &Served, Size { tasks, peers, .. }: &Size) {
    let sql = format!(
        "INSERT INTO handoffs SELECT uuid, project, number, uuid, 'p0', id, NULL, NULL, created_ms, 'Ported', '[]', '[]', '[]'
         FROM tasks, node;
         UPDATE counters SET handoff = {tasks};
         INSERT INTO notes SELECT project, 'status-' || number, 'p0', id, created_ms, 'Ported' FROM tasks, node;
         ATTACH '{}' AS record;
         INSERT INTO changes (tree, path, after, after_mode, certainty, author, candidates, task, added, removed,
                              is_uncommitted, stored_bytes, created_ms)
         SELECT tree, CAST('crates/m' || (number % 1000) || '.rs' AS BLOB), after, after_mode, certainty,
                'p' || (number % {peers}), candidates, uuid, added, removed, FALSE, stored_bytes, first.created_ms
         FROM tasks, (SELECT * FROM changes WHERE id = 1) first;",
        node.home.changes().join("changes.db").display()
    );
    node.database().execute_batch(&sql).unwrap();
}

/// Returns a project with the rows of `size`. The peer `rare` then adds a task with mail and a handoff.
pub fn project(size: &Size) -> Served {
    let mut served = Served::start();
    served.working_agent("early", ".").write("src/early.rs", "early\n").ran();
    served.node.daemon = None;
    served.fill_history(size);
    fill_other_lists(&served, size);
    vary_messages(&served);
    served.node.restart();
    served.fill_locks(size);
    for line in [
        "task create --title Rare --peer rare --to rare",
        &format!("msg send --from rare --to rare --task {} --body rare", size.tasks + 1),
        &format!("handoff create --peer rare --task {} --summary rare", size.tasks + 1),
        "note set plan rare --peer rare",
        "msg send --from p0 --to p0 --body unread",
    ] {
        served.ok(line);
    }
    // Each peer works on a task, and the same few things need a person in every project.
    for peer in 0..size.peers as i64 {
        let (call, ids) = (served.caller(&format!("p{peer}")), vec![size.tasks - 10 * peer]);
        served.call(pb::ClaimTasksRequest { call, ids, force: false }).unwrap();
    }
    served.ok("task review 20 --peer p0");
    served.ok("ask human Why? --from p0");
    served.working_agent("asking", ".").ask_permission("make");
    served.working_agent("writer", ".").write("src/b.rs", "written\n").ran();
    served
}
