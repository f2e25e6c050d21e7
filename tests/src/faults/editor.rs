//! An agent that writes files between the real hooks during a fault run, so that the record of changes is at work.

use std::{collections::BTreeMap, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use hcc_proto::pb;

use super::agent::Orders;
use crate::World;

/// The contents that the daemon has shown as recorded, by the numbers of their changes.
pub struct Recorded<'a> {
    world: &'a World,
    contents: BTreeMap<i64, Vec<u8>>,
}

fn content(world: &World, id: i64) -> hcc_proto::Result<Vec<u8>> {
    let request = pb::ShowChangeRequest { call: world.caller("checker"), id, side: pb::Side::After.into() };
    Ok(world.call(request)?.content)
}

fn newest_change(world: &World) -> Option<pb::Change> {
    let page = Some(pb::Page { limit: 1, ..Default::default() });
    let changes = world.call(pb::ListChangesRequest { call: world.caller("checker"), page, ..Default::default() });
    changes.ok()?.rows.pop()
}

/// Edits until the run ends. Whatever fails, no hook may break, and nothing may be recorded that was not written.
pub fn edit<'a>(world: &'a World, orders: &Orders) -> Recorded<'a> {
    let (mut agent, mut contents) = (world.agent("editor"), BTreeMap::new());
    agent.variables.push(("HCC_NO_AUTOSTART", "1".into()));
    let text = |serial: usize| format!("edit {serial}\n").repeat(50);
    let file = |serial: usize| format!("edited/f{}.txt", serial % 4);
    for serial in (0..).take_while(|_| !orders.ends.load(SeqCst)) {
        agent.write(&file(serial), &text(serial));
        if let Some(pb::Change { id, path, certainty, .. }) = newest_change(world)
            && let Ok(content) = content(world, id)
        {
            // A look at the tree may come while a file is empty, in the middle of its write.
            let is_half_written = content.is_empty() && certainty != "named";
            let is_written =
                (0..=serial).rev().any(|earlier| path == file(earlier) && content == text(earlier).as_bytes());
            assert!(is_written || is_half_written, "change {id} of {path} has {content:?}");
            assert_eq!(*contents.entry(id).or_insert_with(|| content.clone()), content, "change {id} is another now");
        }
        // This is the agent's pace, and not a wait for anything.
        thread::sleep(Duration::from_millis(200));
    }
    Recorded { world, contents }
}

impl Recorded<'_> {
    /// Asserts that each content is still there, and that the record takes new ones. All faults must be mended.
    pub fn check(&self) {
        println!("{} recorded changes", self.contents.len());
        assert!(!self.contents.is_empty(), "nothing was recorded");
        for (id, shown) in &self.contents {
            assert_eq!(content(self.world, *id).as_ref(), Ok(shown), "change {id}");
        }
        self.world.working_agent("last", ".").write("last.txt", "the end\n");
        assert_eq!(content(self.world, newest_change(self.world).unwrap().id).unwrap(), b"the end\n");
    }
}
