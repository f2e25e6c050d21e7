//! Merge conflicts between worktrees, found while they are being written.

use std::{collections::BTreeSet, fs, path::Path};

use hcc_tests::{Agent, Node, Served, World, eventually};
use serde_json::{Value, json};

use crate::{NOTHING, assert_has};

const TEXT: &str = "one\n2\n3\n4\nfive\n6\n7\n8\nnine\n";

/// Commits `f`, and makes a worktree beside the repository for each name, on a branch of that name.
fn add_trees(world: &World, names: &[&str]) {
    world.commit_files(&[("f", TEXT)]);
    names.iter().for_each(|name| world.git(&world.repo, &format!("worktree add -q ../{name}")));
}

/// `a` and `b` each work in a worktree of their own.
fn two_agents(world: &World) -> [Agent<'_>; 2] {
    add_trees(world, &["a", "b"]);
    ["a", "b"].map(|name| world.working_agent(name, format!("../{name}")))
}

/// Returns each conflict as its path, its kind and its two branches.
fn listed(world: &World) -> Vec<String> {
    let words = |it: &Value| [&it["path"], &it["kind"], &it["branches"][0], &it["branches"][1]].map(Value::to_string);
    world.ok("conflicts").as_array().unwrap().iter().map(|it| words(it).join(" ").replace('"', "")).collect()
}

/// Returns all notices of conflicts that a peer has been sent, after a whole check.
fn notices(world: &World, peer: &str) -> Vec<String> {
    world.ok("conflicts");
    let bodies = world.column(&format!("msg inbox --all --peer {peer}"), "body");
    bodies.into_iter().filter(|body| body.contains("merge cleanly")).collect()
}

#[test]
fn both_agents_hear_of_a_clash_once_and_of_a_clean_overlap_never() {
    let mut node = Node::with_clone();
    {
        let [a, b] = two_agents(&node);
        a.edit("f", "one", "added\nby a").ran();
        b.edit("f", "nine", "by b").ran();
        assert_eq!([listed(&node), notices(&node, "a"), notices(&node, "b")].concat(), NOTHING);

        a.edit("f", "five", "A").ran();
        let mut told = b.edit("f", "five", "B").ran();
        // Nobody has asked for the list, so the hooks have started this check.
        eventually("b is told", || {
            told += &b.read("src/a.rs");
            told.contains("merge cleanly")
        });
        assert_has(&told, "that of a, in another worktree on the branch \"a\": \"f\" (line 5)");
        assert_has(a.read("src/a.rs"), "that of b, in another worktree on the branch \"b\": \"f\" (line 6)");
        let [in_a, in_b] = [&a.dir, &b.dir];
        let lines = json!([{"tree": in_a, "first": 6, "last": 6}, {"tree": in_b, "first": 5, "last": 5}]);
        let found = node.ok("conflicts")[0].take();
        assert_eq!(
            ["path", "trees", "peers", "lines", "diff"].map(|field| found[field].clone()),
            [json!("f"), json!([in_a, in_b]), json!(["a", "b"]), lines, Value::Null]
        );
        assert_has(node.text("conflicts --diff"), "<<<<<<< a\nA\n=======\nB\n>>>>>>> b");

        a.edit("f", "A\n", "A\nmore\n").ran();
        b.run("git commit -qam mine").text();
    }
    node.restart();
    assert_eq!(listed(&node), ["f both_changed a b"]);
    assert_eq!(["a", "b"].map(|peer| notices(&node, peer).len()), [1, 1], "not after edits, a commit or a restart");
}

#[test]
fn a_conflict_goes_when_it_is_mended_or_merged_and_is_no_news_if_it_returns_at_once() {
    let world = World::ready();
    let [a, b] = two_agents(&world);
    a.edit("f", "five", "A").ran();
    for (old, new, count) in [("five", "B", 1), ("B", "A", 0), ("A", "B", 1)] {
        b.edit("f", old, new).ran();
        assert_eq!(listed(&world).len(), count);
    }
    assert_eq!(notices(&world, "a").len(), 1);
    [&a, &b].iter().for_each(|agent| drop(agent.run("git commit -qam mine").text()));
    assert_eq!(listed(&world), ["f both_changed a b"]);
    b.run("git merge -q -X ours a").text();
    assert_eq!(listed(&world), NOTHING);
}

#[test]
fn deletions_additions_and_renames_conflict_as_git_says() {
    for (in_a, in_b, expected) in [
        ("rm f", "echo x >>f", &["f changed_and_deleted a b"][..]),
        ("rm f", "rm f", &[]),
        ("echo a >new", "echo b >new", &["new both_added a b"]),
        ("echo same >new", "echo same >new", &[]),
        ("mv f g", "echo x >>f", &[]),
        ("mv f g; sed -i s/five/A/ g", "sed -i s/five/B/ f", &["g both_changed a b"]),
        ("mv f g", "mv f h", &["f moved a b", "g moved a b", "h moved a b"]),
        ("mv src lib", "echo x >src/new", &["lib/new moved a b"]),
        ("mkdir x y; mv src/a.rs x; mv src/b y", "echo x >src/new", &["src moved a b"]),
        ("echo 'f -merge' >.gitattributes; sed -i s/one/A/ f", "echo x >>f", &["f both_changed a b"]),
        ("echo x >d", "mkdir d; echo x >d/e", &["d file_and_folder a b"]),
        ("printf 'a\\0' >f", "printf 'b\\0' >f", &["f both_changed a b"]),
        ("ln -s a link", "ln -s b link", &["link both_added a b"]),
        ("echo a >'指南 \"x\"\n'", "echo b >'指南 \"x\"\n'", &["指南 \\x\\\\n both_added a b"]),
        ("echo '*.o' >.gitignore; echo a >x.o", "echo '*.o' >.gitignore; echo b >x.o", &[]),
        ("echo 'f text' >.gitattributes; sed -i 's/$/\\r/' f", "sed -i s/five/B/ f", &[]),
    ] {
        let world = World::ready();
        world.write("src/b", "another file");
        let [a, b] = two_agents(&world);
        a.run(in_a).text();
        b.run(in_b).text();
        assert_eq!(listed(&world), expected, "{in_a} against {in_b}");
        assert_eq!(notices(&world, "a").is_empty(), expected.is_empty());
    }
}

#[test]
fn an_agent_hears_when_the_default_branch_moves_under_it() {
    let world = World::ready();
    let [a, b] = two_agents(&world);
    a.edit("f", "five", "A").ran();
    world.shell("sed -i s/five/main/ f; git commit -qam moved; git switch -qc aside HEAD~").text();
    eventually("a is told", || a.read("src/a.rs").contains("with the branch \"main\": \"f\" (line 5)"));
    assert_eq!(world.ok("conflicts")[0]["trees"], json!([a.dir, "refs/heads/main"]));

    // The other agent merely has that line from the default branch, so it is none of its business.
    b.run("git merge -q main").text();
    b.edit("f", "nine", "by b").ran();
    world.shell("git switch -q main; git checkout -q HEAD~ -- f").text();
    assert_eq!(listed(&world), ["f both_changed a b", "f both_changed a main"]);
    assert_eq!(["a", "b"].map(|peer| notices(&world, peer).len()), [1, 0]);
    world.shell("git checkout -q HEAD -- f").text();
    a.run("git commit -qam mine; git rebase -q -X theirs main").text();
    assert_eq!(listed(&world), NOTHING);
}

#[test]
fn a_fetched_branch_and_a_second_clone_are_compared_too() {
    let world = World::ready();
    add_trees(&world, &[]);
    world.git(&world.repo, "clone -q . ../clone");
    world.run_in("../clone", "init").data();
    world.ok("project merge clone --yes");
    world.shell("sed -i s/five/here/ f; cd ../clone; sed -i s/five/there/ f; git commit -qam there").text();
    assert_eq!(listed(&world), ["f both_changed main main"]);
    world.shell("git fetch -q ../clone main:refs/remotes/origin/main; rm -rf ../clone").text();
    assert_eq!(listed(&world), ["f both_changed main origin/main"]);
}

#[test]
fn nothing_is_written_to_the_repository_and_no_merge_driver_runs() {
    let world = World::ready();
    world.write(".gitattributes", "f merge=spy\n");
    world.shell("git config merge.spy.driver \"touch $PWD/driver-ran\"").text();
    add_trees(&world, &["a", "b"]);
    world.shell("cd ../a; sed -i s/five/A/ f; mv src lib; cd ../b; sed -i s/five/B/ f; git add f; touch src/*").text();
    // Git renews the time of an object that it is asked to store again, so objects are compared by name.
    let listing = "find . ../a ../b -path '*/objects/*' -print -o -printf '%p %s %i %T@ %C@\\n' | sort";
    let everything = || world.shell(listing).text();
    let before = everything();
    assert_eq!(listed(&world), ["f both_changed a b"]);
    world.ok("conflicts --diff");
    world.ok("status");
    assert_eq!(everything(), before);
    assert_eq!(fs::read_dir(world.home.changes().join("tmp")).unwrap().count(), 0);
}

#[test]
fn a_tree_in_an_unusual_state_hides_no_other_conflict() {
    let stuck = "sed -i s/one/C/ f; git commit -qam c; git switch -qc base HEAD~; sed -i s/one/D/ f; git commit -qam d";
    let shallow = "cd ../repo; git commit -q --allow-empty -m later; cd ../a; git commit -qam a; cd ..; git clone -q --depth 1 \"file://$PWD/repo\" d; cd d; sed -i s/five/D/ f; \
                   hccctl init; cd ../repo; hccctl project merge d --yes";
    for (line, more, remark) in [
        ("cd ..; rm -r c".into(), 0, ""),
        ("cd ..; git -C repo worktree remove ../c".into(), 0, ""),
        ("git worktree lock .; sed -i s/five/C/ f".into(), 2, ""),
        ("git switch -q --detach; sed -i s/five/C/ f".into(), 2, ""),
        (format!("{stuck}; ! git rebase c"), 0, "c was not compared: it is in a merge or a rebase"),
        ("git switch -q --orphan new; echo x >f".into(), 0, ""),
        ("git switch -q --orphan new; echo x >f; git add f; git commit -qm x".into(), 0, "have no common history"),
        ("git rev-parse HEAD >../repo/.git/shallow; sed -i s/five/C/ f; git commit -qam c".into(), 2, ""),
        (shallow.into(), 2, ""),
    ] {
        let world = World::ready();
        let [a, b] = two_agents(&world);
        world.git(&world.repo, "worktree add -q ../c");
        a.edit("f", "five", "A").ran();
        assert_eq!(listed(&world), NOTHING);
        world.shell(&format!("cd ../c; {line}")).text();
        b.edit("f", "five", "B").ran();
        let found = listed(&world);
        assert_eq!((found[0].as_str(), found.len()), ("f both_changed a b", 1 + more), "{line}: {found:?}");
        let said = world.shell("hccctl conflicts 2>&1 >/dev/null").text();
        assert!(said.contains(remark) && said.is_empty() == remark.is_empty(), "{line}: {said}");
    }
}

#[test]
fn status_shows_them_and_only_an_admin_sees_their_lines() {
    let served = Served::start();
    let [a, b] = two_agents(&served);
    a.edit("f", "five", "secret of a").ran();
    b.edit("f", "five", "secret of b").ran();
    served.ok("conflicts");
    assert_has(served.text("status"), "line 5");
    let token = served.token("read");
    let as_reader = |line: &str| served.shell(&format!("HCC_TOKEN={token} hccctl --json {line}"));
    let (status, list) = (as_reader("status").data(), as_reader("conflicts").data());
    assert_eq!((&status["conflicts"], &list[0]["path"]), (&list, &json!("f")));
    assert!(!status.to_string().contains("secret of"));
    assert_eq!(as_reader("conflicts --diff").error(1, "FORBIDDEN")["scope"], "admin");
}

#[test]
fn peers_follows_an_agent_into_a_worktree_and_onto_a_branch() {
    let world = World::ready();
    let mut agent = world.working_agent("a", ".");
    agent.variables.push(("CLAUDE_PROJECT_DIR", world.repo.display().to_string()));
    let place = || [world.column("peers", "worktree"), world.column("peers", "branch")].concat();
    assert_eq!(place(), [world.repo.to_str().unwrap(), "main"]);
    agent.run("git worktree add -q ../tree -b topic").text();
    agent.dir = world.top.join("tree");
    agent.read("src/a.rs");
    assert_eq!(place(), [agent.dir.to_str().unwrap(), "topic"]);
    agent.run("git switch -qc other").text();
    assert_eq!(place()[1], "other");
    assert_has(world.text("peers"), agent.dir.to_str().unwrap());
}

#[test]
fn a_file_that_is_away_during_a_call_hides_no_conflict() {
    let world = World::ready();
    let [a, b] = two_agents(&world);
    b.edit("f", "five", "B").ran();
    let call = b.begin("Bash", json!({"command": "./test-without-my-changes"})).unwrap();
    b.shell("git stash -q").text();
    a.edit("f", "five", "A").ran();
    eventually("a check meets it", || {
        world.ok("status")["conflict_warnings"].to_string().contains("was being changed")
    });
    b.shell("git stash pop -q").text();
    call.end(false).ran();
    assert_eq!(listed(&world), ["f both_changed a b"]);
}

#[test]
fn old_worktrees_and_a_persons_edit_are_not_put_on_an_agent() {
    let world = World::ready();
    add_trees(&world, &["old", "left", "other"]);
    world
        .shell("sed -i s/five/old/ ../old/f; git -C ../old commit -qam old; sed -i s/five/new/ f; git commit -qam new")
        .text();
    let (agent, _bystander) = (world.working_agent("a", "."), world.working_agent("b", "../left"));
    agent.edit("f", "one", "A").ran();
    assert_eq!((listed(&world), notices(&world, "a")), (vec!["f both_changed old main".into()], vec![]));

    agent.edit("f", "nine", "A").ran();
    let before = notices(&world, "a");
    world.shell("sed -i s/nine/person/ ../left/f ../other/f").text();
    let told = notices(&world, "a");
    assert_eq!((before.len(), told.len(), notices(&world, "b").len()), (0, 1, 0));
    assert_eq!(told[0].matches("No other agent answers for that").count(), 2);
}

#[test]
fn a_lock_still_stops_shell_lines_in_a_tree_that_its_holder_has_left() {
    let world = World::ready();
    add_trees(&world, &["other"]);
    let (mut holder, rival) = (world.working_agent("holder", "."), world.working_agent("rival", "."));
    holder.ok("lock acquire f");
    holder.dir = world.top.join("other");
    holder.run("git log").text();
    assert_has(rival.bash("sed -i s/one/two/ f").denied(), "holder holds a lock");
}

const PATHS: [&str; 8] = ["a", "b", "d/c", "d/e", "d/deep/f", "g/h", "n", "g/n"];

/// Makes one random change in a tree. A change that the tree's state does not allow does nothing.
fn change_at_random(world: &World, tree: &Path, random: &mut fastrand::Rng) {
    let [path, other] = [0; 2].map(|_| tree.join(random.choice(PATHS).unwrap()));
    let word = format!("word {}\n", random.u8(0..3));
    let write = |path: &Path, text: String| fs::create_dir_all(path.parent().unwrap()).and(fs::write(path, text));
    let _ = match random.u8(0..20) {
        0..11 => fs::read_to_string(&path).and_then(|text| {
            let mut lines = Vec::from_iter(text.split_inclusive('\n'));
            let start = random.usize(0..=lines.len());
            let end = (start + random.usize(0..3)).min(lines.len());
            lines.splice(start..end, vec![&*word; random.usize(0..3)]);
            fs::write(&path, lines.concat())
        }),
        11 | 12 => write(&path, word),
        13 => fs::remove_file(&path),
        14 | 15 => fs::rename(&path, &other),
        16 => fs::rename(tree.join(random.choice(["d", "g"]).unwrap()), tree.join("moved")),
        17 => fs::remove_file(&path).and(write(&path.join("inside"), word)),
        _ => return commit_all(world, tree),
    };
}

fn commit_all(world: &World, tree: &Path) {
    ["add -A", "commit -q --allow-empty -m all"].into_iter().for_each(|line| world.git(tree, line));
}

/// `HCC_TEST_MERGES` sets the number of cases.
#[test]
fn a_file_is_listed_exactly_when_git_merge_conflicts_in_it() {
    let cases = hcc_tests::setting("HCC_TEST_MERGES", 120);
    let world = World::ready();
    for path in &PATHS[..6] {
        world.write(path, String::from_iter((0..7).map(|line| format!("line {line} of the file {path}\n"))));
    }
    add_trees(&world, &["a", "b"]);
    let (trees, mut with_conflicts) = (["a", "b"].map(|name| world.top.join(name)), 0);
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        // The list is also asked for midway, so that the last one has to replace what the daemon remembers.
        let mut ours = BTreeSet::new();
        for _ in 0..2 {
            (0..random.usize(1..7)).for_each(|_| change_at_random(&world, &trees[random.usize(0..2)], &mut random));
            ours = BTreeSet::from_iter(world.column("conflicts", "path"));
        }
        trees.iter().for_each(|tree| commit_all(&world, tree));
        let has_failed = world.shell("cd ../a; git merge -q b").code != Some(0);
        let unmerged = world.shell("cd ../a; git diff --name-only --diff-filter=U").text();
        // Git adds its side's name to a file that a folder has displaced.
        let gits = BTreeSet::from_iter(unmerged.lines().map(|path| path.split('~').next().unwrap().to_owned()));
        // If git does not know where a folder has gone, it fails with no unmerged file.
        assert!(has_failed != ours.is_empty() && (gits.is_empty() || ours == gits), "seed {seed}: {ours:?}, {gits:?}");
        with_conflicts += u64::from(has_failed);
        trees.iter().for_each(|tree| world.git(tree, "reset -q --hard main"));
    }
    println!("{with_conflicts} of {cases} cases had conflicts");
    assert!((cases / 5..cases * 4 / 5).contains(&with_conflicts), "both outcomes are common");
}
