//! Running under a service manager, and upgrades.

use std::{fs, os::unix::net::UnixDatagram, time::Duration};

use hcc_tests::{Process, World, binary};
use rustix::process::Signal;

use crate::{assert_has, in_tests};

#[track_caller]
fn verify(world: &World, unit: &std::path::Path) {
    let mut analyze = world.command("systemd-analyze");
    let outcome = Process::piped(analyze.args(["verify", "--recursive-errors=no", "--man=no"]).arg(unit)).finish();
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
}

#[test]
fn the_units_verify_and_the_plist_parses() {
    let world = World::fresh();
    for (shipped, instance) in [("hccd.service", "hccd.service"), ("hccd@.service", "hccd@someone.service")] {
        let unit = fs::read_to_string(in_tests("../deploy/systemd").join(shipped)).unwrap();
        assert_has(&unit, "\nKillMode=process\n");
        world.write(instance, unit.replace("/usr/bin/hccd", &binary("hccd").display().to_string()));
        verify(&world, &world.repo.join(instance));
    }
    let read = "import plistlib, sys; print(plistlib.load(open(sys.argv[1], 'rb'))['AbandonProcessGroup'])";
    let mut python = world.command("python3");
    assert_eq!(
        Process::piped(python.args(["-c", read]).arg(in_tests("../deploy/launchd/hcc.hccd.plist"))).finish().text(),
        "True\n"
    );
}

#[test]
fn readiness_the_watchdog_and_journal_fields_arrive() {
    let world = World::fresh();
    fs::create_dir_all(world.top.join("run/systemd/journal")).unwrap();
    let [notify, journal] =
        ["notify", "run/systemd/journal/socket"].map(|name| UnixDatagram::bind(world.top.join(name)).unwrap());
    let mut command = world.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", "mount --bind ../run /run && WATCHDOG_PID=$$ exec hccd"]);
    let daemon = Process::piped(command.env("NOTIFY_SOCKET", world.top.join("notify")).env("WATCHDOG_USEC", "300000"));
    let wait_for = |socket: &UnixDatagram, part: &str| {
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let receive = || {
            let mut datagram = [0; 4096];
            // A socket with a timeout is interrupted when another test's child is stopped or exits.
            let size = match socket.recv(&mut datagram) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => 0,
                size => size.expect(part),
            };
            String::from_utf8_lossy(&datagram[..size]).into_owned()
        };
        std::iter::repeat_with(receive).find(|datagram| datagram.contains(part)).unwrap()
    };
    wait_for(&notify, "READY=1");
    assert!(world.daemon_listens());
    wait_for(&notify, "WATCHDOG=1");
    wait_for(&notify, "WATCHDOG=1");
    let entry = wait_for(&journal, "hccd is ready");
    // A field is its name, the size of its value in 64 bits, and that value.
    let pid = daemon.pid().to_string();
    assert_has(&entry, &format!("\nPID\n{}{pid}\n", String::from_utf8_lossy(&(pid.len() as u64).to_le_bytes())));
    assert_has(&entry, "SYSLOG_IDENTIFIER=hccd");
    std::thread::scope(|scope| {
        let stopping = scope.spawn(|| wait_for(&notify, "STOPPING=1"));
        fs::write(&world.home.config, "log.level = 'debug'").unwrap();
        daemon.signal(Signal::HUP);
        wait_for(&journal, "reloaded");
        world.ok("init");
        wait_for(&journal, "method=Daemon/RegisterProject");
        // Nobody reads the journal now, and that holds up no call.
        (0..30).for_each(|_| drop(world.ok("status")));
        daemon.signal(Signal::TERM);
        stopping.join().unwrap();
    });
    assert_eq!(daemon.finish().code, Some(0));
}

#[test]
fn an_installed_service_is_started_through_its_manager() {
    let world = World::ready();
    let script = r#"echo "$*" >>"$HOME/asked"; case "$*" in *enable*|*start*) hccd --detach;; *disable*) hccctl down;; *show*) echo active;; esac"#;
    world.stand_in("systemctl", script);
    world.ok("lock acquire --peer a --resource src");
    let installed = world.ok("service install");
    assert_eq!((&installed["state"], &installed["running"]), (&"active".into(), &true.into()));
    let unit = world.top.join("home/.config/systemd/user/hccd.service");
    verify(&world, &unit);
    assert_has(fs::read_to_string(&unit).unwrap(), &format!("HCC_HOME={}", world.home.data.display()));
    let second_home = Process::piped(world.hccctl("--json service install").env("HCC_HOME", world.top.join("other")));
    second_home.finish().error(1, "BAD_STATE");
    world.ok("down");
    assert_eq!(world.column("lock list", "owner"), ["a"]);
    assert_has(fs::read_to_string(world.top.join("home/asked")).unwrap(), "--user start hccd.service");
    assert_eq!(world.ok("service uninstall")["installed"], false);
    assert!(!unit.exists());

    world.stand_in("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let pid = world.ok("up")["pid"].take();
    assert_has(&world.run("service install").error(1, "IO")["message"], "Failed to connect to bus");
    assert_eq!(world.ok("up")["pid"], pid);
    world.stand_in("systemctl", r#"case "$*" in *enable*) echo masked >&2; exit 1;; esac"#);
    assert_has(&world.run("service install").error(1, "IO")["message"], "masked");
    assert!(!unit.exists() && world.daemon_listens());
}

#[test]
fn a_client_says_that_the_daemon_is_older_and_a_restart_keeps_the_locks() {
    let world = World::fresh();
    let (own, older) = (hcc_proto::VERSION, "hccd/0.0.9");
    world
        .shell(&format!("LC_ALL=C sed 's,{own},{older},g' $(which hccd) >../old; chmod +x ../old; ../old --detach"))
        .text();
    let said = world.run("lock acquire --peer a --resource src");
    assert_has(&said.stderr, "hccd is 0.0.9");
    said.data();
    assert_has(&world.run("lock acquire --peer b --resource src").error(3, "LOCK_HELD")["message"], "hccd is 0.0.9");
    world.ok("down");
    assert_eq!(world.run("status").stderr, "");
    assert_eq!(world.column("lock list", "owner"), ["a"]);
}
