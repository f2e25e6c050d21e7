//! The pre-commit guard.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_tests::{Outcome, World};

use crate::assert_has;

fn commit_as(world: &World, peer: &str) -> Outcome {
    world.shell(&format!(
        "echo more >>src/a.rs; HCC_PEER={peer} git -c user.name=t -c user.email=t@example.com commit -qam change"
    ))
}

#[test]
fn a_commit_of_anothers_locked_file_is_refused_and_the_users_own_hook_still_runs() {
    let shell_hook = "#!/bin/sh -e\nbasename \"$0\" >>../ran\nexit 0";
    let python_hook = "#!/usr/bin/env python3\nopen('../ran', 'a').write('pre-commit\\n')\n";
    for (folder, own_hook) in [(".git/hooks", None), (".git/hooks", Some(python_hook)), ("my hooks", Some(shell_hook))]
    {
        let world = World::ready();
        let hook = world.repo.join(folder).join("pre-commit");
        world.shell(&format!("rm -r .git/hooks; git config core.hooksPath '{folder}'; touch ../ran")).text();
        if let Some(text) = own_hook {
            world.write(&hook, text);
            fs::set_permissions(&hook, fs::Permissions::from_mode(0o750)).unwrap();
        }
        for _ in 0..2 {
            world.run_in("src", "guard install").data();
        }
        world.ok("lock acquire --peer a --resource src");
        let refused = commit_as(&world, "b");
        assert_eq!(refused.code, Some(1));
        assert_has(refused.stderr, "src/a.rs is locked by a");
        commit_as(&world, "a").text();
        assert_eq!(fs::read_to_string(world.top.join("ran")).unwrap(), own_hook.map_or("", |_| "pre-commit\n"));

        world.ok("guard uninstall");
        assert_eq!(fs::read_to_string(&hook).ok().as_deref(), own_hook);
        assert_eq!(fs::read_dir(hook.parent().unwrap()).unwrap().count(), own_hook.iter().count());
        commit_as(&world, "b").text();
    }
}

#[test]
fn it_says_so_when_it_could_not_check_and_is_silent_outside_a_project() {
    let world = World::fresh();
    world.ok("guard install");
    assert_eq!(commit_as(&world, "b").stderr, "");
    assert!(!world.home.data.exists());

    world.ok("lock acquire --peer a --resource src");
    world.ok("down");
    let unchecked = commit_as(&world, "b");
    assert_has(&unchecked.stderr, "could not check");
    unchecked.text();
}

#[test]
fn a_linked_hook_keeps_running_and_its_target_is_not_touched() {
    let world = World::ready();
    world
        .shell(
            r"printf '#!/bin/sh\necho own >>../ran\n' >check; chmod +x check; git add check
                  ln -s ../../check .git/hooks/pre-commit",
        )
        .text();
    world.ok("guard install");
    commit_as(&world, "b").text();
    assert_eq!(world.shell("cat ../ran check; git status --porcelain").text(), "own\n#!/bin/sh\necho own >>../ran\n");
    world.ok("guard uninstall");
    assert!(world.repo.join(".git/hooks/pre-commit").is_symlink());
}

#[test]
fn a_merge_may_bring_in_a_locked_file() {
    let world = World::ready();
    world.git(&world.repo, "switch -qc other");
    commit_as(&world, "a").text();
    for line in ["switch -q main", "merge -q --no-ff --no-commit other"] {
        world.git(&world.repo, line);
    }
    world.ok("lock acquire --peer a --resource src");
    world.ok("guard check --peer b");
    world.shell("echo mine >>src/a.rs; git add src; hccctl --json guard check --peer b").error(3, "LOCK_HELD");
}
