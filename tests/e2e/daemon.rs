//! Starting, stopping and reaching the daemon.

use std::{fs, os::unix::fs::PermissionsExt};

use hcc_platform::data_dir::DataDir;
use hcc_tests::{Outcome, Process, World, binary, eventually};
use rustix::process::Signal;

use crate::assert_has;

fn status_with(world: &World, name: &str, value: &str) -> Outcome {
    Process::piped(world.hccctl("--json status").env(name, value)).finish()
}

#[test]
fn a_wrong_token_is_refused() {
    let world = World::ready();
    let token = fs::read_to_string(world.home.token()).unwrap();
    for wrong in ["x", &token[1..], &format!("{token}0")] {
        status_with(&world, "HCC_TOKEN", wrong).error(1, "UNAUTHENTICATED");
    }
    status_with(&world, "HCC_TOKEN", &token).data();
}

#[test]
fn its_files_are_private_and_none_is_in_the_repository() {
    let world = World::fresh();
    fs::create_dir(&world.home.data).unwrap();
    world.shell("umask 0; hccctl note set a b; test -z \"$(git status --porcelain --ignored)\"").text();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(world.home.data.clone()), 0o700);
    for path in fs::read_dir(&world.home.data).unwrap().map(|entry| entry.unwrap().path()) {
        assert!(mode(path.clone()) == 0o600 && world.home.files().contains(&path), "{path:?}");
    }
}

#[test]
fn a_home_has_one_daemon() {
    let world = World::ready();
    let second = Process::piped(&mut world.command(binary("hccd"))).finish();
    assert_eq!(second.code, Some(3));
    assert_has(second.stderr, "another hccd is running");
    assert!(world.daemon_listens());
}

/// Starts a daemon while another process has the data folder's lock, and returns once it waits for that.
fn waiting_daemon(world: &World) -> Process {
    let daemon = Process::piped(&mut world.command(binary("hccd")));
    eventually("the daemon has opened the lock file", || {
        let open = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().flatten();
        open.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path == world.home.daemon_lock())
    });
    daemon
}

#[test]
fn a_daemon_starts_although_the_lock_of_a_killed_one_lingers() {
    let world = World::fresh();
    world.home.create().unwrap();
    let lingering = fs::File::create(world.home.daemon_lock()).unwrap();
    lingering.lock().unwrap();
    let _daemon = waiting_daemon(&world);
    drop(lingering);
    eventually("the daemon listens", || world.daemon_listens());
}

#[test]
fn a_second_daemon_does_not_take_over_from_one_that_is_stopped() {
    let world = World::ready();
    let second = waiting_daemon(&world);
    world.ok("down");
    assert_eq!((second.finish().code, world.daemon_listens()), (Some(3), false));
}

#[test]
fn a_call_and_a_stream_outlast_a_socket_that_lingers_after_its_daemon() {
    let world = World::ready();
    for line in ["note list", "gc"] {
        world.ok("down");
        fs::remove_file(world.home.stopped_marker()).unwrap();
        let lingering = std::os::unix::net::UnixListener::bind(world.home.socket()).unwrap();
        let caller = world.start(line);
        let connection = lingering.accept().unwrap();
        drop(lingering);
        drop(connection);
        caller.finish().data();
    }
}

#[test]
fn a_long_or_relative_home_works() {
    let mut world = World::fresh();
    world.home = DataDir::at(world.top.join("深".repeat(60)).join("x".repeat(100)));
    world.ok("note set a b");
    world.ok("down");
    let relative = world.home.data.strip_prefix(&world.top).unwrap().display().to_string();
    assert_eq!(status_with(&world, "HCC_HOME", &format!("../{relative}")).data()["registered"], true);
    assert!(world.daemon_listens());
}

#[test]
fn without_hcc_home_it_uses_the_platforms_folders() {
    let mut world = World::fresh();
    world.home = DataDir::at(world.top.join("home/.local/share/hcc"));
    world.write("../home/.config/hcc/config.toml", "guard = 'off'");
    assert_eq!(status_with(&world, "HCC_HOME", "").data()["db"], world.home.database().display().to_string());
    world.ok("lock acquire --peer a --resource src");
    assert_eq!(world.agent("b").denial("src/a.rs"), None);
}

#[test]
fn sigterm_stops_it_cleanly() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    world.ok("note set a b");
    let mut watch = world.start("watch --since 0");
    watch.read_line();
    daemon.signal(Signal::TERM);
    assert_eq!((daemon.finish().code, watch.finish().code), (Some(0), Some(4)));
    assert!(!world.home.socket().exists());
    assert_eq!(fs::metadata(world.home.data.join("hcc.db-wal")).map_or(0, |wal| wal.len()), 0);
}

#[test]
fn autostart_can_be_forbidden_and_down_needs_no_daemon() {
    let world = World::fresh();
    status_with(&world, "HCC_NO_AUTOSTART", "1").error(4, "RUNTIME_NOT_RUNNING");
    assert_eq!(world.ok("down")["stopped"], false);
    assert!(!world.home.data.exists());
}

#[test]
fn the_daemon_keeps_no_file_of_whoever_started_it() {
    let world = World::fresh();
    world.shell("exec 9>../gate; flock 9; hccctl status; exec 9>&-; flock --nonblock ../gate true").text();
    assert!(world.daemon_listens());
}

#[test]
fn a_call_to_a_stopped_daemon_ends() {
    let world = World::fresh();
    let daemon = world.daemon(&[]);
    daemon.signal(Signal::STOP);
    assert_has(&world.run("status").error(4, "RUNTIME_UNREACHABLE")["message"], "no answer");
}

#[test]
fn a_bad_setting_is_named_with_its_line() {
    let world = World::fresh();
    for (config, cause) in [("# mine\ngaurd = 'off'\n", "gaurd"), ("\nguard = 'of'\n", "`claims`")] {
        world.write(&world.home.config, config);
        let message = &world.run("status").error(4, "RUNTIME_START_FAILED")["message"];
        ["config.toml", "line 2", cause].into_iter().for_each(|part| assert_has(message, part));
    }
    world.write(&world.home.config, "\u{feff}guard = 'locks'\r\n");
    world.ok("status");
}

#[test]
fn a_database_that_is_newer_or_damaged_is_refused_and_left_alone() {
    let world = World::ready();
    world.ok("down");
    let mut newer = fs::read(world.home.database()).unwrap();
    // `user_version`, in SQLite's file header.
    newer[60..64].copy_from_slice(&99u32.to_be_bytes());
    for (contents, cause) in [(newer, "format 99"), (vec![7; 8192], "not a database")] {
        world.write(world.home.database(), &contents);
        assert_has(&world.run("status").error(4, "RUNTIME_START_FAILED")["message"], cause);
        assert!(fs::read(world.home.database()).unwrap() == contents);
    }
}

#[test]
fn a_daemon_whose_socket_is_deleted_listens_again() {
    let world = World::fresh();
    let mut daemon = world.daemon(&[]);
    for _ in 0..2 {
        fs::remove_file(world.home.socket()).unwrap();
        assert_eq!(world.ok("up")["pid"], daemon.pid());
    }
    fs::remove_file(world.home.socket()).unwrap();
    world.ok("down");
    eventually("it has stopped", || daemon.has_exited());
}

#[test]
fn a_daemon_whose_folder_is_deleted_stops() {
    let world = World::fresh();
    let mut daemon = world.daemon(&[]);
    fs::rename(&world.home.data, world.top.join("moved")).unwrap();
    eventually("it has stopped", || daemon.has_exited());
    assert!(!world.home.data.exists());
}
