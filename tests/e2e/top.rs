//! `top`, driven in a tmux pane of 80 columns.

use hcc_tests::{Node, World, eventually};

use crate::assert_has;

struct Top<'a>(&'a World);

impl<'a> Top<'a> {
    fn start(world: &'a World) -> Self {
        world.tmux("user.sock", "new-session -d -x 80 -y 24 'hccctl top; echo exit code $?; read -r _'");
        Self(world)
    }

    fn screen(&self) -> String {
        self.0.tmux("user.sock", "capture-pane -p")
    }

    /// Waits until the screen has `text`, and returns it.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let mut screen = String::new();
        eventually(text, || {
            screen = self.screen();
            assert!(screen.contains(text) || !screen.contains("exit code"), "top has ended:\n{screen}");
            screen.contains(text)
        });
        screen
    }

    fn press(&self, keys: &str) {
        self.0.tmux("user.sock", &format!("send-keys {keys}"));
    }
}

#[test]
fn it_shows_the_needs_first_and_its_keys_answer_them() {
    let world = World::ready();
    let (a, b) = (world.working_agent("claude-3f9a1c2e", "."), world.working_agent("codex-77aa01bc", "."));
    world.ok("task create Port the lexer to the new token type");
    world.ok("task create Write the docs");
    a.ok("task next");
    a.ok("lock acquire src docs");
    a.edit("src/a.rs", "original", "ported \u{1b}[2J").ran();
    b.ok(&format!("ask human 'Which port should the server use? \u{1b}[31m {} THE END'", "word ".repeat(250)));
    b.ok("task review 2 --summary written");
    let top = Top::start(&world);
    let screen = top.shows("Needs you: 2");
    println!("{screen}");
    let row = |start: &str| {
        Vec::from_iter(
            screen
                .lines()
                .rfind(|line| line.starts_with(start))
                .unwrap()
                .split("  ")
                .map(str::trim)
                .filter(|cell| !cell.is_empty()),
        )
    };
    assert_eq!(row("> ")[1..3], ["codex-77aa01bc", "question"]);
    assert_eq!(row("  claude-3f9a1c2e")[..2], ["claude-3f9a1c2e", "working"]);
    assert_eq!(row("  claude-3f9a1c2e")[3..5], ["main", "2"]);
    assert!(row("  claude-3f9a1c2e")[2].starts_with("#1 Port the") && row("  claude-3f9a1c2e")[5].ends_with(" a.rs"));

    assert_has(&screen, "… v shows the rest");
    top.press("v");
    top.shows("THE END");
    top.press("q r 'port 8080q' BSpace Enter");
    top.shows("Needs you: 1");
    assert_eq!(world.column("msg inbox --peer codex-77aa01bc", "body"), ["port 8080"]);
    top.press("Down x 'too short' Enter");
    top.shows("Needs you: 0");
    assert_eq!(world.ok("task show 2")["summary"], "Rejected: too short\nThe result was: written");
    b.ok("task review 2");
    top.shows("Needs you: 1");
    top.press("Down Home a");
    top.shows("task #2 (done");

    a.ask_permission("cargo publish");
    assert_has(top.shows("Bash: cargo publish"), "claude-3f9a1c2e  permission");
    top.press("Down Home d");
    assert_has(top.shows("Uncommitted work of claude-3f9a1c2e"), "-original\n+ported");
    top.press("q o");
    top.shows("hcc knows no terminal of claude-3f9a1c2e");
    top.press("q");
    assert!(!top.shows("exit code 0").contains("Needs you"));
}

#[test]
fn it_opens_an_agents_terminal_and_comes_back() {
    let world = World::ready();
    world.ok("peer start worker -- sh -c 'echo INSIDE; exec cat'");
    let top = Top::start(&world);
    top.shows("> worker");
    top.press("o");
    top.shows("INSIDE");
    top.press("q Enter");
    eventually("the keys reach the agent", || world.text("peer tail worker").contains("q\nq"));
    world.tmux("hcc/tmux.sock", "detach-client");
    top.shows("> worker");
    top.press("C-c");
    top.shows("exit code 0");
}

#[test]
fn it_does_not_run_while_nothing_happens_and_outlasts_a_crash_of_the_daemon() {
    let mut node = Node::with_clone();
    Top::start(&node).shows("Needs you: 0");
    let shell = node.tmux("user.sock", "display -p '#{pane_pid}'");
    let pid = node.shell(&format!("pgrep -P {shell}")).text();
    let switches = || node.shell(&format!("cat /proc/{}/task/*/status | grep ctxt_switches", pid.trim())).text();
    let mut before = String::new();
    eventually("it has gone to sleep", || std::mem::replace(&mut before, switches()) == before);
    // This is the time in which nothing may happen, and not a wait for anything.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(switches(), before);

    node.daemon = None;
    node.ok("ask human Back? --from a");
    Top(&node).shows("Back?");
    node.run("top").error(2, "BAD_ARGS");
}

#[test]
fn a_conflict_between_worktrees_comes_and_goes() {
    let world = World::ready();
    world.git(&world.repo, "worktree add -q ../topic");
    let (a, b) = (world.working_agent("a", "."), world.working_agent("b", "../topic"));
    let top = Top::start(&world);
    top.shows("topic");
    a.edit("src/a.rs", "original", "A").ran();
    b.edit("src/a.rs", "original", "B").ran();
    println!("{}", top.shows("line 1"));
    b.edit("src/a.rs", "B", "original").ran();
    eventually("it goes", || !top.screen().contains("line 1"));
}
