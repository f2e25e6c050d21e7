//! A seeded run in which five agents and a person change the same few files at once, through every kind of tool, while
//! the daemon is killed and its watcher overflows. The seed picks the actions, but not their timing.

use std::{
    fs,
    sync::{
        Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use hcc_checker::changes::{Content, NamingCall, Recorded, Truth, Write};
use hcc_proto::pb;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Agent, Process, World};

pub const FILES: [&str; 4] = ["one.txt", "two.txt", "src/three.txt", "src/four.txt"];
const AGENTS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// A hook that took longer may have stopped waiting for the record.
const ANSWERED_IN_TIME: Duration = Duration::from_millis(390);
const CALLS_BETWEEN_FAULTS: usize = 60;

/// One run, with its repository and its daemon.
pub struct Run {
    daemon: Mutex<Option<Process>>,
    pub world: World,
    clock: AtomicU64,
    /// These keep two writes of one file from overlapping, so that each one's result is known.
    writing: [Mutex<()>; 4],
    truth: Mutex<Truth>,
    calls: AtomicUsize,
}

impl Default for Run {
    fn default() -> Self {
        let world = World::fresh();
        let run = Self {
            daemon: Some(world.daemon(&[])).into(),
            world,
            clock: AtomicU64::new(1),
            writing: Default::default(),
            truth: Mutex::default(),
            calls: AtomicUsize::new(0),
        };
        (0..FILES.len()).for_each(|file| run.write(file, None, || run.world.write(FILES[file], "committed\nend\n")));
        run.world.commit_files(&[(".gitignore", "*.tmp\n")]);
        run.world.ok("init");
        run
    }
}

impl Run {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst)
    }

    fn write(&self, file: usize, writer: Option<&str>, work: impl FnOnce()) {
        let (_alone, start) = (self.writing[file].lock().unwrap(), self.tick());
        work();
        let content = fs::read(self.world.repo.join(FILES[file])).ok();
        let write =
            Write { file: FILES[file].into(), writer: writer.map(String::from), during: start..self.tick(), content };
        self.truth.lock().unwrap().writes.push(write);
    }

    /// Runs a hook, and notes it if the daemon answered in time.
    fn hook(&self, agent: &Agent, event: &str, fields: &Value) -> Value {
        let (start, started) = (self.tick(), Instant::now());
        let answer = agent.hook(event, fields.clone());
        if answer["systemMessage"].is_null() && started.elapsed() < ANSWERED_IN_TIME {
            self.truth.lock().unwrap().hooks.push(start..self.tick());
        }
        answer
    }

    /// Puts a marked line in a file, and keeps the file short.
    fn insert(&self, file: usize, mark: &str) {
        let path = self.world.repo.join(FILES[file]);
        let old = fs::read_to_string(&path).unwrap_or_default();
        fs::write(path, old.split_inclusive('\n').take(8).fold(format!("{mark}\n"), |new, line| new + line)).unwrap();
    }

    fn call(&self, agent: &Agent, name: &str, random: &mut Rng) {
        let (file, mark) = (random.usize(..FILES.len()), format!("by {name} number {}z", self.tick()));
        let (path, kind) = (FILES[file], random.u32(..10));
        let bash = |line: String| ("Bash", json!({"command": line}));
        let (tool, input) = match kind {
            0 | 1 => ("Edit", json!({"file_path": self.world.repo.join(path), "old_string": "", "new_string": mark})),
            2 => ("Write", json!({"file_path": self.world.repo.join(path), "content": mark})),
            3 => bash(format!("echo {mark} >> {path}")),
            4 => bash(format!("sed -i '1i {mark}' {path}")),
            5 => bash(format!("echo {mark} > {name}.tmp && mv {name}.tmp {path}")),
            6 => bash(format!("{} {path}", ["rm -f", "git checkout HEAD --"][random.usize(..2)])),
            7 | 8 => bash(format!("perl -e 'open F, \">{path}\"; print F \"{mark}\\n\"; exit {}'", kind - 7)),
            _ => ("mcp__other__generate", json!({})),
        };
        let fields = json!({"tool_name": tool, "tool_input": input, "tool_use_id": mark});
        let start = self.tick();
        let is_denied =
            || self.hook(agent, "PreToolUse", &fields)["hookSpecificOutput"]["permissionDecision"] == "deny";
        if is_denied() && is_denied() {
            return;
        }
        // Now and then the user refuses a call, or interrupts it, so that no hook follows.
        let fate = random.u32(..20);
        if fate != 0 {
            self.write(file, Some(name), || match input["command"].as_str() {
                Some(line) => drop(agent.shell(line)),
                None if tool == "Write" => self.world.write(path, &mark),
                None => self.insert(file, &mark),
            });
        }
        let next = if fate < 2 {
            "UserPromptSubmit"
        } else if kind == 8 {
            "PostToolUseFailure"
        } else {
            "PostToolUse"
        };
        self.hook(agent, next, &fields);
        if (3..=6).contains(&kind) {
            let call = NamingCall { agent: name.into(), file: path.into(), during: start..self.tick() };
            self.truth.lock().unwrap().shell_calls.push(call);
        }
    }

    /// Saves a file as an editor does: in place, or by a rename.
    fn save(&self, random: &mut Rng) {
        let (file, mark, repo) = (random.usize(..FILES.len()), format!("typed {}z", self.tick()), &self.world.repo);
        self.write(file, None, || {
            if random.bool() {
                return self.insert(file, &mark);
            }
            fs::write(repo.join("editor.tmp"), &mark).unwrap();
            fs::rename(repo.join("editor.tmp"), repo.join(FILES[file])).unwrap();
        });
    }

    fn kill_daemon(&self) {
        let mut daemon = self.daemon.lock().unwrap();
        *daemon = None;
        // A hook may be quicker to start the next one, and this one then exits.
        crate::eventually("this run's daemon is the one that serves", || {
            if daemon.as_mut().is_none_or(Process::has_exited) {
                let _ = self.world.hccctl("down").output();
                *daemon =
                    Some(Process::start(self.world.command(crate::binary("hccd")).stderr(std::process::Stdio::null())));
            }
            self.world.call(pb::InfoRequest {}).is_ok_and(|info| Some(info.pid) == daemon.as_ref().map(Process::pid))
        });
    }

    /// Causes more events than the kernel queues, while the daemon cannot read them.
    fn overflow_watcher(&self) {
        let limit =
            fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse::<usize>().unwrap();
        let files = ["x.tmp", "y.tmp"].map(|name| fs::File::create(self.world.repo.join(name)).unwrap());
        let daemon = self.daemon.lock().unwrap();
        daemon.iter().for_each(|daemon| daemon.signal(Signal::STOP));
        files.iter().cycle().take(limit + 1).for_each(|file| file.set_len(0).unwrap());
        daemon.iter().for_each(|daemon| daemon.signal(Signal::CONT));
    }

    /// Makes `calls` tool calls in all. Returns the number of faults that it caused.
    pub fn run(&self, seed: u64, calls: usize) -> usize {
        let (end, mut random) = (self.calls.load(SeqCst) + calls, Rng::with_seed(seed));
        let agents = AGENTS.map(|name| (self.world.working_agent(name, "."), name, random.fork()));
        let is_running = || self.calls.load(SeqCst) < end;
        thread::scope(|scope| {
            for (agent, name, mut random) in agents {
                scope.spawn(move || {
                    while self.calls.fetch_add(1, SeqCst) < end {
                        self.call(&agent, name, &mut random);
                        if random.u32(..3) > 0 {
                            self.hook(&agent, "Stop", &Value::Null);
                        }
                    }
                });
            }
            let mut of_person = random.fork();
            scope.spawn(move || {
                while is_running() {
                    self.save(&mut of_person);
                    // This is the person's pace, and not a wait for anything.
                    thread::sleep(Duration::from_millis(of_person.u64(20..200)));
                }
            });
            let mut faults = 0;
            for due in (end - calls..end).step_by(CALLS_BETWEEN_FAULTS).skip(1) {
                crate::eventually("the next fault is due", || self.calls.load(SeqCst) >= due);
                if faults % 2 == 0 {
                    self.kill_daemon()
                } else {
                    self.overflow_watcher()
                }
                faults += 1;
            }
            faults
        })
    }

    /// Deletes the files, so that their last contents have to come from the record too. Returns what happened, and what
    /// the daemon gives back.
    pub fn finish(&self) -> (Truth, Vec<Recorded>) {
        self.world.ok("change list");
        for (file, path) in FILES.iter().enumerate() {
            self.write(file, None, || drop(fs::remove_file(self.world.repo.join(path))));
        }
        let rows = self.world.ok("change list --limit 10000000");
        let mut connection = self.world.connect();
        let record = self.world.block_on(async {
            let mut record = Vec::new();
            for row in rows.as_array().unwrap() {
                let (id, text) = (row["id"].as_i64().unwrap(), |field: &str| row[field].as_str().map(String::from));
                let mut contents: [Content; 2] = [None, None];
                for (content, side) in contents.iter_mut().zip([pb::Side::Before, pb::Side::After]) {
                    let request = pb::ShowChangeRequest { call: self.world.caller("checker"), id, side: side.into() };
                    *content =
                        connection.call(request, hccctl::connection::DEADLINE).await.ok().map(|shown| shown.content);
                }
                let ([before, after], named_author) =
                    (contents, text("author").filter(|_| row["certainty"] == "named"));
                record.push(Recorded {
                    id,
                    file: text("path").unwrap(),
                    named_author,
                    is_by_shell: row["tool"] == "Bash",
                    before,
                    after,
                });
            }
            record
        });
        (std::mem::take(&mut self.truth.lock().unwrap()), record)
    }
}
