//! Compares a task with what a caller saw of it.

use hcc_proto::{Code, Result, pb};

/// Fails if the task differs from `seen` in a field that `seen` has.
pub fn check(task: &pb::Task, seen: &pb::SeenTask) -> Result<()> {
    let differs = |seen: &Option<String>, now: &str| seen.as_ref().is_some_and(|seen| seen != now);
    let fields = [
        ("status", differs(&seen.status, &task.status)),
        ("owner", differs(&seen.owner, task.owner())),
        ("assignee", differs(&seen.assignee, task.assignee())),
        ("title", differs(&seen.title, &task.title)),
        ("body", differs(&seen.body, &task.body)),
        ("priority", seen.priority.is_some_and(|seen| seen != task.priority)),
        ("summary", differs(&seen.summary, task.summary())),
    ];
    let changed = Vec::from_iter(fields.iter().filter(|(_, has_changed)| *has_changed).map(|(name, _)| *name));
    if changed.is_empty() {
        return Ok(());
    }
    let why = format!("nothing was done: task #{} has another {} by now", task.id, changed.join(" and "));
    Err(Code::Changed.because(why).with("task_id", task.id).with("fields", changed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_were_seen_count() {
        let task = pb::Task { id: 3, status: "running".into(), owner: Some("ada".into()), ..Default::default() };
        let seen = |status: &str, owner: Option<&str>| pb::SeenTask {
            status: Some(status.into()),
            owner: owner.map(String::from),
            assignee: Some(String::new()),
            ..Default::default()
        };
        assert_eq!(check(&task, &seen("running", None)), Ok(()));
        assert_eq!(check(&task, &seen("running", Some("ada"))), Ok(()));
        let failure = check(&task, &seen("pending", Some(""))).unwrap_err();
        assert_eq!(failure.message, "nothing was done: task #3 has another status and owner by now");
    }
}
