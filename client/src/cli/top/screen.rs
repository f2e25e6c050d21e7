//! The state of `top`, and what each key does to it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use hcc_proto::{pb, text::printable};

/// How many lines a page key moves.
const PAGE: isize = 15;

/// A selected need or agent. An action keeps the one that its first key was pressed on, however the lists move.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub project_id: String,
    pub peer: Option<String>,
    /// It is empty for an agent.
    pub reason: String,
    pub task_id: Option<i64>,
    pub message_id: Option<i64>,
}

/// What a key asks of the daemon or of the terminal.
#[derive(Debug, PartialEq)]
pub enum Action {
    Quit,
    Open(Subject),
    Diff(Subject),
    /// Show a need's message, task or detail whole.
    View(Subject),
    Send(Subject, Request),
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Reply(String),
    Reject(String),
    Approve,
    Dismiss,
}

#[derive(Default)]
pub enum Mode {
    #[default]
    Lists,
    Typing {
        subject: Subject,
        rejects: bool,
        text: String,
    },
    /// A diff or another long text.
    Pager {
        title: String,
        is_diff: bool,
        lines: Vec<String>,
        first_line: usize,
    },
}

#[derive(Default)]
pub struct Screen {
    pub overview: pb::Overview,
    /// A place among the needs and then the agents. It is `None` after the selected one has gone, so that a key which
    /// was meant for it cannot act on another.
    pub selected: Option<usize>,
    pub mode: Mode,
    /// The outcome of the last action.
    pub notice: Option<String>,
    /// The place from which the selection moves on while there is none.
    last_place: usize,
}

impl Screen {
    fn subjects(&self) -> Vec<Subject> {
        let needs = self.overview.needs.iter().cloned().map(|need| {
            let pb::Need { project_id, peer, reason, task_id, message_id, .. } = need;
            Subject { project_id, peer, reason, task_id, message_id }
        });
        let agents = self.overview.agents.iter().map(|agent| Subject {
            project_id: agent.project_id.clone(),
            peer: Some(agent.peer.clone()),
            ..Subject::default()
        });
        needs.chain(agents).collect()
    }

    pub fn subject(&self) -> Option<Subject> {
        self.subjects().into_iter().nth(self.selected?)
    }

    pub fn need(&self) -> Option<&pb::Need> {
        self.overview.needs.get(self.selected?)
    }

    /// Shows a new overview. The selection stays on the same need or agent.
    pub fn update(&mut self, overview: pb::Overview) {
        let (earlier, was_empty) = (self.subject(), self.subjects().is_empty());
        self.overview = overview;
        self.last_place = self.selected.unwrap_or(self.last_place);
        self.selected = self.subjects().iter().position(|subject| was_empty || Some(subject) == earlier.as_ref());
    }

    pub fn page(&mut self, title: String, is_diff: bool, lines: Result<Vec<String>, String>) {
        match lines {
            Ok(lines) => self.mode = Mode::Pager { title, is_diff, lines, first_line: 0 },
            Err(failure) => self.notice = Some(failure),
        }
    }

    /// Shows the outcome of a request. After a failure, what was typed stays.
    pub fn sent(&mut self, outcome: Result<String, String>) {
        if outcome.is_ok() {
            self.mode = Mode::Lists;
        }
        self.notice = Some(outcome.unwrap_or_else(|failure| failure));
    }

    pub fn paste(&mut self, pasted: &str) {
        if let Mode::Typing { text, .. } = &mut self.mode {
            text.push_str(&printable(pasted));
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.notice = None;
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (&mut self.mode, key.code) {
            (Mode::Lists, KeyCode::Char('c')) if has_control => return Some(Action::Quit),
            (_, KeyCode::Char('c')) if has_control => self.mode = Mode::Lists,
            (Mode::Typing { text, .. }, KeyCode::Char('u')) if has_control => text.clear(),
            (Mode::Typing { text, .. }, KeyCode::Char('w')) if has_control => {
                text.truncate(text.trim_end().rfind(' ').map_or(0, |space| space + 1))
            }
            _ if has_control => {}
            (Mode::Lists, code) => return self.press_in_lists(code),
            (Mode::Typing { .. }, KeyCode::Esc) => self.mode = Mode::Lists,
            (Mode::Typing { text, .. }, KeyCode::Char(letter)) => text.push(letter),
            (Mode::Typing { text, .. }, KeyCode::Backspace) => drop(text.pop()),
            (Mode::Typing { subject, rejects, text }, KeyCode::Enter) if !text.trim().is_empty() => {
                let request = if *rejects { Request::Reject } else { Request::Reply };
                return Some(Action::Send(subject.clone(), request(text.clone())));
            }
            (Mode::Typing { .. }, _) => {}
            (Mode::Pager { .. }, KeyCode::Esc | KeyCode::Char('q' | 'd' | 'v')) => self.mode = Mode::Lists,
            (Mode::Pager { lines, first_line, .. }, code) => {
                *first_line = moved(*first_line, step(code).unwrap_or(0), lines.len())
            }
        }
        None
    }

    fn press_in_lists(&mut self, code: KeyCode) -> Option<Action> {
        let count = self.subjects().len();
        if let Some(step) = step(code).filter(|_| count > 0) {
            self.selected =
                Some(self.selected.map_or(moved(self.last_place, 0, count), |place| moved(place, step, count)));
            return None;
        }
        if code == KeyCode::Char('q') {
            return Some(Action::Quit);
        }
        let subject = self.subject()?;
        let (has_peer, is_review) = (subject.peer.is_some(), subject.reason == "review");
        match code {
            KeyCode::Char('r') if has_peer => self.mode = Mode::Typing { subject, rejects: false, text: String::new() },
            KeyCode::Char('x') if is_review => self.mode = Mode::Typing { subject, rejects: true, text: String::new() },
            KeyCode::Char('x') if subject.message_id.is_some() => return Some(Action::Send(subject, Request::Dismiss)),
            KeyCode::Char('a') if is_review => return Some(Action::Send(subject, Request::Approve)),
            KeyCode::Char('o') | KeyCode::Enter if has_peer => return Some(Action::Open(subject)),
            KeyCode::Char('v') if !subject.reason.is_empty() => return Some(Action::View(subject)),
            KeyCode::Char('d') if has_peer => return Some(Action::Diff(subject)),
            _ => {}
        }
        None
    }

    /// Returns the working tree of the last change by a subject's peer.
    pub fn tree_of(&self, subject: &Subject) -> Option<String> {
        let is_it = |agent: &&pb::AgentSummary| {
            agent.project_id == subject.project_id && Some(&agent.peer) == subject.peer.as_ref()
        };
        Some(self.overview.agents.iter().find(is_it)?.last_change.as_ref()?.tree.clone())
    }
}

/// Returns how many lines a key moves by.
fn step(code: KeyCode) -> Option<isize> {
    Some(match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -PAGE,
        KeyCode::PageDown | KeyCode::Char(' ') => PAGE,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

fn moved(place: usize, step: isize, count: usize) -> usize {
    place.saturating_add_signed(step).min(count.saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reviews(tasks: &[i64]) -> pb::Overview {
        let review = |task: &i64| pb::Need { reason: "review".into(), task_id: Some(*task), ..Default::default() };
        pb::Overview { needs: tasks.iter().map(review).collect(), ..Default::default() }
    }

    fn task_of(screen: &mut Screen, keys: &[KeyCode]) -> Option<i64> {
        match keys.iter().filter_map(|key| screen.press((*key).into())).last()? {
            Action::Send(subject, _) => subject.task_id,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_key_never_acts_on_a_row_that_has_slid_under_the_selection() {
        let (mut screen, approve) = (Screen::default(), KeyCode::Char('a'));
        screen.update(reviews(&[2, 3]));
        screen.update(reviews(&[1, 2, 3]));
        assert_eq!(task_of(&mut screen, &[approve]), Some(2));
        screen.update(reviews(&[1, 3]));
        assert_eq!(task_of(&mut screen, &[approve]), None);
        assert_eq!(task_of(&mut screen, &[KeyCode::Down, approve]), Some(3));

        screen.press(KeyCode::Char('x').into());
        screen.update(reviews(&[1]));
        assert_eq!(task_of(&mut screen, &[approve, KeyCode::Enter]), Some(3));
    }
}
