//! Judges the record of changes against what really happened to the files. It shares no code with the daemon.
//!
//! Times are ticks of one counter that every thread of the run shares.

use std::{collections::HashSet, ops::Range};

/// A file's content, or `None` if the file does not exist.
pub type Content = Option<Vec<u8>>;

/// One write of a file. Writes of one file never overlap.
pub struct Write {
    pub file: String,
    /// The agent that wrote, or `None` for the person.
    pub writer: Option<String>,
    pub during: Range<u64>,
    pub content: Content,
}

/// A tool call that named a file, from before its first hook until after its second.
pub struct NamingCall {
    pub agent: String,
    pub file: String,
    pub during: Range<u64>,
}

/// What really happened.
#[derive(Default)]
pub struct Truth {
    /// The writes in order. Each file's first is its committed content.
    pub writes: Vec<Write>,
    /// The hooks that the daemon answered in time.
    pub hooks: Vec<Range<u64>>,
    /// The shell lines that named a file. They do not say what they will write.
    pub shell_calls: Vec<NamingCall>,
}

/// A change as the daemon gives it back.
pub struct Recorded {
    pub id: i64,
    pub file: String,
    pub named_author: Option<String>,
    pub is_by_shell: bool,
    pub before: Content,
    pub after: Content,
}

/// What the checker found.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many contents stood through a hook, and how many changes have a named author.
    pub stood: usize,
    pub named: usize,
    /// How many changes were named for a shell line although another wrote the file while that line was open.
    pub collisions: usize,
    pub faults: Vec<String>,
}

/// Checks that every content that stood through a hook can be restored, and that no named author is wrong.
pub fn check(truth: &Truth, record: &[Recorded]) -> Findings {
    let mut findings = Findings::default();
    for file in truth.writes.iter().map(|write| &write.file).collect::<HashSet<_>>() {
        let writes: Vec<_> = truth.writes.iter().filter(|write| write.file == *file).collect();
        let changes: Vec<_> = record.iter().filter(|change| change.file == *file).collect();
        let kept: HashSet<_> = changes.iter().flat_map(|change| [&change.before, &change.after]).collect();
        let stood_until = |index: usize| writes.get(index + 1).map_or(u64::MAX, |next| next.during.start);
        for (index, write) in writes.iter().enumerate().filter(|(_, write)| write.content.is_some()) {
            if truth.hooks.iter().any(|hook| write.during.end < hook.start && hook.end < stood_until(index)) {
                findings.stood += 1;
                if !kept.contains(&write.content) && write.content != writes[0].content {
                    findings.faults.push(format!("write {index} of {file}, by {:?}, cannot be restored", write.writer));
                }
            }
        }
        for (change, author) in changes.iter().filter_map(|change| Some((change, change.named_author.as_ref()?))) {
            findings.named += 1;
            let spans = spans(&writes, change);
            if spans.iter().any(|span| writes[span.clone()].iter().any(|write| write.writer.as_ref() == Some(author))) {
                continue;
            }
            let was_open = |call: &NamingCall| {
                let overlaps = |span: &Range<usize>| {
                    call.during.start < stood_until(span.end - 1) && writes[span.start].during.start < call.during.end
                };
                call.agent == *author && call.file == *file && spans.iter().any(overlaps)
            };
            if change.is_by_shell && truth.shell_calls.iter().any(was_open) {
                findings.collisions += 1;
            } else {
                let [before, after] =
                    [&change.before, &change.after].map(|it| it.as_deref().map(String::from_utf8_lossy));
                let what = format!("change {} of {file}, from {before:?} to {after:?},", change.id);
                findings.faults.push(format!("{what} names {author}, who did not make it"));
            }
        }
    }
    findings
}

/// Returns the runs of writes that a change can stand for: from after one that gave its `before`, to one that gave its
/// `after`. A content that no write left, as in the middle of a write, matches any.
fn spans(writes: &[&Write], change: &Recorded) -> Vec<Range<usize>> {
    let places = |content: &Content| Vec::from_iter((0..writes.len()).filter(|at| writes[*at].content == *content));
    let is_passing = |content: &Content| content.as_ref().is_none_or(Vec::is_empty) || places(content).is_empty();
    let (befores, afters) = (places(&change.before), places(&change.after));
    // A look can miss several writes, so an end that is not known may be some way off.
    let near = 8;
    match (is_passing(&change.before), is_passing(&change.after)) {
        (true, true) => (1..writes.len()).map(|at| at..at + 1).collect(),
        (true, false) => afters.iter().map(|after| after.saturating_sub(near)..after + 1).collect(),
        (false, true) => befores
            .iter()
            .map(|before| before + 1..writes.len().min(before + 1 + near))
            .filter(|it| !it.is_empty())
            .collect(),
        (false, false) => {
            let span = |after: &usize| Some(befores.iter().rfind(|before| *before < after)? + 1..after + 1);
            afters.iter().filter_map(span).collect()
        }
    }
}
