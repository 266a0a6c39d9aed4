use std::time::{Duration, SystemTime};
use std::{fs, thread};

use lunproof_lab::{Error, Output, SHARED};

use crate::fixture::{DEADLINE, lab, sh};

#[test]
fn a_script_returns_its_status_and_both_streams() {
    let output = lab().initiator().run("lunproof hello; hostname >&2; exit 7", DEADLINE).unwrap();
    assert_eq!(output, Output { status: 7, stdout: "hello\n".into(), stderr: "initiator\n".into() });
}

#[test]
fn lines_arrive_while_the_script_runs() {
    let lab = lab();
    let script = format!("echo first; until [[ -e {SHARED}/seen ]]; do sleep 0.1; done; printf last >&2");
    let mut lines = Vec::new();
    let status = lab.target().stream(&script, DEADLINE, |line| {
        lines.push(line.to_owned());
        fs::write(lab.shared_dir().join("seen"), "").unwrap();
    });
    assert_eq!(status.unwrap(), 0);
    assert_eq!(lines, ["first", "last"]);
}

#[test]
fn scripts_run_side_by_side() {
    let lab = lab();
    let guest = lab.initiator();
    sh(guest, "mkfifo /tmp/meeting");
    thread::scope(|scope| {
        scope.spawn(|| sh(guest, "echo met >/tmp/meeting"));
        assert_eq!(sh(guest, "cat /tmp/meeting"), "met");
    });
}

#[test]
fn a_late_script_is_killed_with_its_children() {
    let lab = lab();
    let late = lab.initiator().run("sleep 1234 & wait", Duration::from_secs(1));
    assert!(matches!(late, Err(Error::Deadline { .. })), "{late:?}");
    sh(lab.initiator(), "while pgrep -fx 'sleep 1234'; do sleep 0.1; done");
}

#[test]
fn guests_keep_the_hosts_time() {
    let lab = lab();
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    let guest: u64 = sh(lab.target(), "date +%s").parse().unwrap();
    assert!((before - 5..=now() + 1).contains(&guest), "{guest} is not about {before}");
}

#[test]
fn guests_lack_the_instruction_that_qemu_gets_wrong() {
    let lab = lab();
    for guest in [lab.initiator(), lab.target()] {
        assert_eq!(sh(guest, "grep -m 1 ^flags /proc/cpuinfo | grep -ow -e cx8 -e cx16"), "cx8");
    }
}
