//! At a limit things work; past it the refusal names it.

use hcc_proto::{Code, pb};
use hcc_tests::World;
use hccctl::connection::DEADLINE;

use crate::assert_has;

const MIB: usize = 1 << 20;

#[test]
fn bodies_end_at_one_mib() {
    let world = World::ready();
    for line in [
        "msg send --from a --to a --body -",
        "task create --title t --body -",
        "note set k -",
        "handoff create --changed-files '' --summary -",
    ] {
        world.start(line).feed(&vec![b'x'; MIB]).finish().data();
        assert_has(&world.start(line).feed(&vec![b'x'; MIB + 1]).finish().error(1, "TOO_LARGE")["message"], "1 MiB");
    }
    assert_has(world.shell("yes | hccctl msg send --body - 2>&1 || true").text(), "1 MiB");
    for size in [MIB + 1, 9 * MIB] {
        let send = pb::SendRequest { call: world.caller("a"), body: "x".repeat(size), ..Default::default() };
        assert_eq!(world.call(send).unwrap_err().code, Code::TooLarge);
    }
}

#[test]
fn names_titles_paths_and_resource_lists_have_limits() {
    let world = World::ready();
    let path = |bytes: usize| format!("{}x", "d/".repeat((bytes - 1) / 2));
    let resources = |count: usize| (0..count).map(|number| format!("r{number} ")).collect::<String>();
    for (line, within, past, limit) in [
        ("join --peer", "n".repeat(128), "n".repeat(129), "128 bytes"),
        ("task create --title", "t".repeat(1024), "t".repeat(1025), "1 KiB"),
        ("lock acquire --resource", path(4096), path(4098), "4 KiB"),
        ("lock acquire --resource", resources(1000), resources(1001), "1000"),
    ] {
        world.ok(&format!("{line} {within}"));
        assert_has(&world.run(&format!("{line} {past}")).error(1, "TOO_LARGE")["message"], limit);
    }
    world.run(&format!("lock acquire --peer b --resource {}", path(4096))).error(3, "LOCK_HELD");
    assert_eq!(world.column("lock list", "fence"), (1..=1001).map(|fence| fence.to_string()).collect::<Vec<_>>());
}

#[test]
fn lists_of_large_rows_come_in_pages() {
    let world = World::ready();
    for _ in 0..5 {
        world.start("msg send --from a --to a --body -").feed(&vec![b'x'; MIB]).finish().data();
    }
    let page = world.call(pb::InboxRequest { call: world.caller("a"), ..Default::default() }).unwrap();
    assert!(page.rows.len() == 3 && !page.next.is_empty());
    assert_eq!(world.column("msg inbox --peer a", "id"), ["1", "2", "3", "4", "5"]);
    assert_eq!(world.column("msg inbox --peer a --wait 1 --limit 4", "id"), ["1", "2", "3", "4"]);
}

#[test]
fn at_most_1024_watches_and_waits_are_open() {
    let world = World::ready();
    world.block_on(async {
        let (mut connections, mut watches) = ([(); 16].map(|()| world.connect()), Vec::new());
        for connection in &mut connections {
            for _ in 0..64 {
                watches.push(
                    connection
                        .stream(pb::WatchRequest { call: world.caller("a"), since: None, filter: None })
                        .await
                        .unwrap(),
                );
            }
        }
        for line in ["watch", "msg inbox --wait 1", "lock acquire --resource x --wait 1"] {
            assert_has(&world.run(line).error(1, "BUSY")["message"], "1024");
        }
        world.ok("note set other calls-go-on");

        drop(watches);
        let one_more = pb::WatchRequest { call: world.caller("a"), since: None, filter: None };
        let reopened = async { while connections[0].stream(one_more.clone()).await.is_err() {} };
        tokio::time::timeout(DEADLINE, reopened).await.expect("closed watches give their places back");
    });
}
