//! Chooses what a peer should do next, and builds the command for it.

use hcc_proto::{pb, text::shell_word};

use crate::domain::{
    locks::{
        Lock, WHOLE,
        resource::{Resource, ResourceKind},
    },
    tasks::TaskStatus,
};

/// What the peer says that it is about to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Intent {
    #[default]
    Work,
    Read,
    Review,
    Inspect,
    Finish,
    Stop,
}

/// Who holds a resource that the peer wants to change.
pub enum Availability<'a> {
    Mine,
    Free,
    HeldBy(&'a str),
}

/// The facts from which a peer's next action is chosen.
#[derive(Default)]
pub struct Situation<'a> {
    /// The command with which the peer runs hccctl, quoted for a shell.
    pub program: &'a str,
    pub intent: Intent,
    pub task: Option<&'a pb::Task>,
    pub has_open_children: bool,
    /// The resources that the peer wants to change, each as the peer spelled it.
    pub resources: Vec<(&'a str, Availability<'a>)>,
    pub scope: Option<&'a str>,
    pub unread: &'a [pb::Message],
    pub own_locks: Vec<&'a Lock>,
    /// The project's root, so that a lock can be named from any directory.
    pub root: &'a str,
    pub assigned_task: Option<i64>,
    /// A task whose owner is gone, and which the peer could take over.
    pub orphaned_task: Option<i64>,
    pub unassigned_task: Option<i64>,
}

impl Situation<'_> {
    /// Returns the name of the phase that the peer is in, and its next action.
    pub fn next(&self) -> (&'static str, pb::Action) {
        match (self.intent, self.task) {
            (Intent::Finish | Intent::Stop, Some(task)) => ("handoff", self.hand_off(task)),
            (Intent::Finish | Intent::Stop, None) => ("idle", none("you hold no task")),
            (_, Some(task)) if task.status.parse() == Ok(TaskStatus::Review) && self.has_other_work() => {
                self.about_mail().unwrap_or_else(|| self.find_work())
            }
            (_, Some(task)) => {
                self.about_locks(task).or_else(|| self.about_mail()).unwrap_or_else(|| self.work_on(task))
            }
            (_, None) => self.about_mail().unwrap_or_else(|| self.find_work()),
        }
    }

    /// Returns the actions that finish the peer's work: hand off its task, close it, and release its locks.
    pub fn finish_actions(&self) -> Vec<pb::Action> {
        let of_task = self.task.into_iter().flat_map(|task| {
            let done = format!("task done --id {} --summary <summary>", task.id);
            [self.hand_off(task), self.on_task(task.id, "task.done", "close the task", &done)]
        });
        let releases = self.own_locks.iter().map(|lock| {
            let (resource, scope) = (self.spelled_from_anywhere(&lock.resource), Some(lock.terms.scope.as_str()));
            let action =
                self.action("lock.release", "free what you hold", "lock release", &lock_flags(&resource, scope));
            pb::Action { resource: Some(lock.resource.text.clone()), ..action }
        });
        of_task.chain(releases).collect()
    }

    fn spelled_from_anywhere(&self, resource: &Resource) -> String {
        if resource.form == ResourceKind::Name {
            resource.text.clone()
        } else {
            format!("{}/{}", self.root, resource.text)
        }
    }

    fn about_locks(&self, task: &pb::Task) -> Option<(&'static str, pb::Action)> {
        if self.intent != Intent::Work {
            return None;
        }
        let id = task.id;
        let held = self.resources.iter().find_map(|(resource, standing)| match standing {
            Availability::HeldBy(owner) => Some((resource, owner)),
            _ => None,
        });
        let (phase, resource, action) = if let Some((resource, owner)) = held {
            let (reason, command) =
                (format!("{owner} holds {resource}"), format!("msg send --task {id} --body <request>"));
            ("coordinate_lock", resource, self.action("msg.send", &reason, &command, &["--to", owner]))
        } else {
            let (resource, _) = self.resources.iter().find(|(_, standing)| matches!(standing, Availability::Free))?;
            let (command, flags) = (format!("lock acquire --task {id}"), lock_flags(resource, self.scope));
            ("acquire_lock", resource, self.action("lock.acquire", "lock it before you edit it", &command, &flags))
        };
        Some((phase, pb::Action { task_id: Some(id), resource: Some(resource.to_string()), ..action }))
    }

    fn about_mail(&self) -> Option<(&'static str, pb::Action)> {
        let is_notice = |message: &&pb::Message| ["task", "handoff"].contains(&message.kind.as_str());
        let message = self.unread.iter().find(|message| !is_notice(message))?;
        let (id, reason) = (message.id, format!("message #{} from {} is unread", message.id, message.sender));
        let action = if asks_for_reply(&message.kind) {
            self.action("msg.reply", &reason, &format!("msg reply --id {id} --body <reply>"), &[])
        } else {
            self.action("msg.ack", &reason, &format!("msg ack --id {id}"), &[])
        };
        Some(("reply_message", pb::Action { message_id: Some(id), ..action }))
    }

    fn has_other_work(&self) -> bool {
        self.assigned_task.or(self.orphaned_task).or(self.unassigned_task).is_some()
    }

    fn find_work(&self) -> (&'static str, pb::Action) {
        if let Some(id) = self.assigned_task {
            let reason = format!("task #{id} is assigned to you");
            ("claim_task", self.on_task(id, "task.claim", &reason, &format!("task claim --id {id}")))
        } else if let Some(id) = self.orphaned_task {
            let (reason, command) =
                (format!("the owner of task #{id} is gone"), format!("task takeover --id {id} --reason <reason>"));
            ("takeover_task", self.on_task(id, "task.takeover", &reason, &command))
        } else if let Some(id) = self.unassigned_task {
            ("claim_task", self.on_task(id, "task.next", "there are unassigned tasks", "task next"))
        } else if self.unread.iter().any(|message| message.kind == "task") {
            let action = self.action("msg.inbox", "mail about a task is unread", "msg inbox", &[]);
            ("reply_message", pb::Action { mutates: false, ..action })
        } else {
            ("idle", none("no task is ready"))
        }
    }

    fn work_on(&self, task: &pb::Task) -> (&'static str, pb::Action) {
        let id = task.id;
        if task.status.parse() == Ok(TaskStatus::Claimed) {
            let command = format!("task update --id {id} --status running");
            ("work", self.on_task(id, "task.update", "say that you have started", &command))
        } else if task.parent_id.is_none() && !self.has_open_children && looks_divisible(task) {
            let action = self.on_task(
                id,
                "team.plan",
                "the task may be worth splitting",
                &format!("team plan --from-task {id}"),
            );
            ("team_plan", pb::Action { mutates: false, ..action })
        } else {
            (
                if task.status.parse() == Ok(TaskStatus::Review) { "handoff" } else { "work" },
                none("go on with your task"),
            )
        }
    }

    fn hand_off(&self, task: &pb::Task) -> pb::Action {
        let command = format!("handoff create --task {} --summary <summary>", task.id);
        self.on_task(task.id, "handoff.create", "record what you did", &command)
    }

    fn on_task(&self, id: i64, kind: &str, reason: &str, words: &str) -> pb::Action {
        pb::Action { task_id: Some(id), ..self.action(kind, reason, words, &[]) }
    }

    /// Builds an action that runs hccctl. `words` is hcc's own text, which is split at spaces. Each of `values` may
    /// come from a peer, and stays one quoted argument.
    fn action(&self, kind: &str, reason: &str, words: &str, values: &[&str]) -> pb::Action {
        let argv: Vec<String> = words.split(' ').chain(values.iter().copied()).map(String::from).collect();
        let quoted: Vec<_> = argv.iter().map(|word| shell_word(word)).collect();
        let command = format!("{} {}", self.program, quoted.join(" "));
        pb::Action { kind: kind.into(), reason: reason.into(), mutates: true, argv, command, ..pb::Action::default() }
    }
}

/// Whether a task's text reads like several pieces of work.
fn looks_divisible(task: &pb::Task) -> bool {
    let text = format!("{}\n{}", task.title, task.body).to_lowercase();
    let bullets = text.lines().filter(|line| ["- ", "* "].iter().any(|mark| line.trim_start().starts_with(mark)));
    bullets.count() >= 2
        || text.matches([',', ';', '，', '；']).count() >= 3
        || text.split(|c: char| !c.is_alphanumeric()).any(|word| ["team", "parallel", "subtasks"].contains(&word))
}

/// Whether a message of this kind should be answered. Replies and hcc's own notices should not, or two agents would
/// thank each other for ever.
fn asks_for_reply(kind: &str) -> bool {
    kind != "reply" && !["task.", "lock.", "change.", "merge."].iter().any(|own| kind.starts_with(own))
}

fn lock_flags<'a>(resource: &'a str, scope: Option<&'a str>) -> Vec<&'a str> {
    let scope = scope.filter(|scope| *scope != WHOLE).into_iter().flat_map(|scope| ["--scope", scope]);
    ["--resource", resource].into_iter().chain(scope).collect()
}

fn none(reason: &str) -> pb::Action {
    pb::Action { kind: "none".into(), reason: reason.into(), ..pb::Action::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(situation: &Situation) -> String {
        let (phase, action) = situation.next();
        format!("{phase} {}", action.kind)
    }

    fn task(status: TaskStatus) -> pb::Task {
        pb::Task { id: 7, title: "Fix login".into(), status: status.to_string(), ..pb::Task::default() }
    }

    fn mail(kind: &str) -> [pb::Message; 1] {
        [pb::Message { id: 3, kind: kind.into(), ..pb::Message::default() }]
    }

    #[test]
    fn with_a_task_the_first_match_wins() {
        let (claimed, mut running, ask) = (task(TaskStatus::Claimed), task(TaskStatus::Running), mail("ask"));
        let resources = vec![("a", Availability::Mine), ("b", Availability::Free), ("c", Availability::HeldBy("x"))];
        let mut now =
            Situation { intent: Intent::Finish, task: Some(&claimed), resources, unread: &ask, ..Situation::default() };
        assert_eq!(next(&now), "handoff handoff.create");
        now.intent = Intent::Read;
        assert_eq!(next(&now), "reply_message msg.reply");
        now.intent = Intent::Work;
        assert_eq!(next(&now), "coordinate_lock msg.send");
        now.resources.pop();
        assert_eq!(next(&now), "acquire_lock lock.acquire");
        now.resources.pop();
        now.unread = &[];
        assert_eq!(next(&now), "work task.update");

        assert_eq!(next(&Situation { task: Some(&running), ..Situation::default() }), "work none");
        running.body = "- parser\n- tests".into();
        assert_eq!(next(&Situation { task: Some(&running), ..Situation::default() }), "team_plan team.plan");
    }

    #[test]
    fn without_a_task_assigned_goes_before_orphaned_and_unassigned() {
        let notice = mail("task");
        let mut now = Situation {
            unread: &notice,
            assigned_task: Some(1),
            orphaned_task: Some(2),
            unassigned_task: Some(3),
            ..Situation::default()
        };
        assert_eq!(next(&now), "claim_task task.claim");
        now.assigned_task = None;
        assert_eq!(next(&now), "takeover_task task.takeover");
        now.orphaned_task = None;
        assert_eq!(next(&now), "claim_task task.next");
        now.unassigned_task = None;
        assert_eq!(next(&now), "reply_message msg.inbox");
        now.unread = &[];
        assert_eq!(next(&now), "idle none");
    }

    #[test]
    fn a_reply_asks_for_no_reply() {
        assert_eq!(next(&Situation { unread: &mail("reply"), ..Situation::default() }), "reply_message msg.ack");
    }

    #[test]
    fn a_peers_words_are_quoted_in_a_command() {
        let held = task(TaskStatus::Running);
        let resources = vec![("x", Availability::HeldBy("$(boom)"))];
        let now = Situation { program: "hccctl", task: Some(&held), resources, ..Situation::default() };
        assert_eq!(now.next().1.command, "hccctl msg send --task 7 --body '<request>' --to '$(boom)'");
    }
}
