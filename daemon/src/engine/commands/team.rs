//! Splits a task into subtasks for a team.

use hcc_proto::{Code, Result, limits, pb, text};

use crate::domain::input;

const DEFAULT_COUNT: u32 = 3;

/// Returns the subtasks that `spec` describes, each with its title, role and assignee. It stores nothing.
pub fn plan(parent: &pb::Task, spec: &pb::TeamSpec) -> Result<Vec<pb::TeamItem>> {
    let count = if spec.items.is_empty() { spec.count.unwrap_or(DEFAULT_COUNT) as usize } else { spec.items.len() };
    limits::check_items("subtasks", count)?;
    if count == 0 {
        return Err(Code::BadArgs.because("a team needs at least one subtask"));
    }
    let workers = workers(parent.id, &spec.workers)?;
    let mut free_workers = workers.iter().cycle();
    (1..=count)
        .map(|place| {
            let part = format!("{} (part {place} of {count})", text::clip(&parent.title, limits::TITLE.bytes - 32));
            let (assignee, role, title) =
                spec.items.get(place - 1).map_or((None, None, part.as_str()), |item| split(item));
            Ok(pb::TeamItem {
                title: input::filled("subtask title", title.trim(), limits::TITLE)?.into(),
                role: input::label("role", role)?.unwrap_or_else(|| format!("worker-{place}")),
                assignee: assignee.or_else(|| free_workers.next().map(String::as_str)).map(String::from),
            })
        })
        .collect()
}

/// Splits `TITLE`, `ROLE:TITLE` or `PEER:ROLE:TITLE` into its parts. A prefix must be one word, so a sentence with a
/// colon stays a title.
fn split(item: &str) -> (Option<&str>, Option<&str>, &str) {
    fn prefix(text: &str) -> Option<(&str, &str)> {
        text.split_once(':').filter(|(word, rest)| {
            !word.is_empty() && !word.contains(char::is_whitespace) && !rest.starts_with([':', '/'])
        })
    }
    match prefix(item.trim()).map(|(first, rest)| (first, rest, prefix(rest))) {
        None => (None, None, item),
        Some((role, title, None)) => (None, Some(role), title),
        Some((peer, _, Some((role, title)))) => (Some(peer), Some(role), title),
    }
}

/// Expands each `PEER` or `KIND:COUNT` into the names of workers.
fn workers(parent: i64, specs: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for spec in specs.iter().map(|spec| spec.trim()) {
        let Some((kind, count)) = spec.split_once(':') else {
            names.push(spec.to_owned());
            continue;
        };
        let count: u32 =
            count.parse().map_err(|_| Code::BadArgs.because(format!("{spec:?} is not PEER or KIND:COUNT")))?;
        limits::check_items("workers", names.len() + count as usize)?;
        names.extend((1..=count).map(|place| format!("{kind}-team-{parent}-{place}")));
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(items: &[&str], workers: &[&str]) -> Vec<String> {
        let strings = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        let spec = pb::TeamSpec { parent_id: 4, items: strings(items), workers: strings(workers), count: Some(2) };
        let parent = pb::Task { id: 4, title: "Port".into(), ..pb::Task::default() };
        let line = |item: pb::TeamItem| format!("{}|{}|{}", item.assignee.unwrap_or_default(), item.role, item.title);
        plan(&parent, &spec).unwrap().into_iter().map(line).collect()
    }

    #[test]
    fn items_keep_commas_and_sentences() {
        assert_eq!(
            planned(&["a, b", "qa:Test it", "bo:docs:Say: why", "Fix this: now", "std::fs calls"], &[]),
            ["|worker-1|a, b", "|qa|Test it", "bo|docs|Say: why", "|worker-4|Fix this: now", "|worker-5|std::fs calls"]
        );
    }

    #[test]
    fn workers_fill_the_unassigned_in_turn() {
        assert_eq!(
            planned(&["a", "bo:x:b", "c", "d"], &["codex:2"]),
            ["codex-team-4-1|worker-1|a", "bo|x|b", "codex-team-4-2|worker-3|c", "codex-team-4-1|worker-4|d"]
        );
        assert_eq!(planned(&[], &["al"]), ["al|worker-1|Port (part 1 of 2)", "al|worker-2|Port (part 2 of 2)"]);
    }
}
