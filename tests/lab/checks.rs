//! Each check of sessions, transfers and performance, on a target that fails it.

use lab::*;

use crate::bed::{Bed, iser, overwrite, overwrite_all, srp};

/// Hooks that do nothing, so that the checks which need them run at once.
fn idle_hooks(names: &str) -> String {
    names.split(' ').map(|name| format!("hooks.{name} = ['true']\n")).collect()
}

fn fails_each_on_corruption(bed: &Bed, lun: Lun, plan: &str, checks: &[&str]) {
    bed.fault_lun(lun, LunFault::CorruptWrites).unwrap();
    let ended = bed.qualify(plan, &checks.iter().map(|check| format!(" --only {check}")).collect::<String>());
    bed.fault_lun(lun, LunFault::Healthy).unwrap();
    let found = ended.exits(1).distinct("findings", &["check", "kind"]);
    assert!(checks.iter().all(|check| found.contains(&format!("{check} corrupt"))), "{found:?}");
}

#[test]
fn every_check_that_writes_fails_on_a_lun_that_corrupts() {
    let bed = Bed::take();
    let lun = LIO_SRP.luns[0];
    let both_luns = srp("srp", LIO_SRP.address()) + &overwrite_all(LIO_SRP.luns);
    fails_each_on_corruption(&bed, lun, &both_luns, &["transfer/all-luns"]);

    let table = srp("srp", LIO_SRP.address()) + &overwrite(lun) + "disrupt = ['reset']\n";
    let plan = format!(
        "outage = '0s'\nsoak = '1ms'\n{table}{}",
        idle_hooks("session_drop loss_on loss_off link_down link_up target_restart")
    );
    let checks = [
        "io/verified-mix",
        "transfer/sizes",
        "transfer/buffered",
        "transfer/descriptors",
        "transfer/overload",
        "session/channels",
        "session/relogin",
        "recovery/lun-reset",
        "recovery/host-reset",
        "recovery/session-drop",
        "recovery/packet-loss",
        "recovery/cable-pull",
        "recovery/target-restart",
        "soak",
    ];
    fails_each_on_corruption(&bed, lun, &plan, &checks);
}

#[test]
fn every_check_of_two_controllers_fails_on_a_lun_that_corrupts() {
    let bed = Bed::take();
    let plan = bed.alua(&idle_hooks("controller_down controller_up firmware_upgrade"));
    let checks = ["recovery/path-loss", "recovery/controller-failover", "recovery/firmware-upgrade"];
    fails_each_on_corruption(&bed, LIO_ALUA.luns[0], &plan, &checks);
}

#[test]
fn every_performance_check_fails_below_its_minimum_and_the_tier_decides() {
    let checks = "random-read random-write sequential-read sequential-write size-sweep depth-sweep profiles";
    let minimum = |check| {
        format!("[[target.expect.minimum]]\ncheck = 'performance/{check}'\niops = 1e9\nmb_per_s = 0.001\n")
    };
    let minimums: String = checks.split(' ').map(minimum).collect();
    let plan =
        format!("tier = 'add-on'\n{}{}{minimums}", iser("tgt", TGT_ISER), overwrite_all(TGT_ISER.luns));
    let ended = Bed::take()
        .qualify(&plan, "--only performance")
        .exits(0)
        .says("IOPS, but the plan asks for 1000000000");
    assert_eq!(
        ended.cells("findings", &["check", "kind"]),
        Vec::from_iter(checks.split(' ').map(|it| format!("performance/{it} too-slow")))
    );
}

#[test]
fn a_suite_that_checks_no_data_qualifies_nothing() {
    let plan = "[io]\nverify = 'off'\n".to_owned() + &iser("tgt", TGT_ISER) + &overwrite_all(TGT_ISER.luns);
    let checks = Bed::take().qualify(&plan, "").exits(3).cells("checks", &["verdict", "check"]);
    assert_eq!(
        Vec::from_iter(checks.iter().filter_map(|it| it.strip_prefix("not-tested "))),
        ["io/verified-mix", "performance/random-write", "performance/sequential-write"]
    );
}

#[test]
fn profiles_that_no_lun_can_take_are_named() {
    let plan = iser("lio", LIO_ISER) + &overwrite_all(&LIO_ISER.luns[1..]);
    Bed::take().qualify(&plan, "--only performance/profiles").exits(0).says("no LUN could take file-server,");
}

#[test]
fn a_wrong_secret_that_is_accepted_and_a_target_that_discovery_hides_both_fail() {
    let bed = Bed::take();
    let switch = "/sys/kernel/config/target/iscsi/discovery_auth/enforce_discovery_auth";
    let plan =
        iser("open", TGT_ISER) + "chap = { user = 'qa', secret_env = 'SECRET' }" + &iser("hidden", LIO_ISER);
    let only = "--only session/discovery --only session/wrong-secret";
    bed.on_target(&format!("echo 1 > {switch}"));
    let ended =
        bed.with_plan(&plan, &format!("SECRET=nobody-checks lunproof qualify $PLAN {only} --out $OUT"));
    bed.on_target(&format!("echo 0 > {switch}"));
    assert_eq!(
        ended.exits(1).cells("findings", &["target", "kind"]),
        ["open login-accepted", "hidden undiscovered"]
    );
}

#[test]
fn a_target_that_takes_no_further_session_fails() {
    let bed = Bed::take();
    let plan = iser("tgt", TGT_ISER) + "expect.sessions = 2\n";
    bed.qualify(&plan, "--only session/capacity").exits(0);
    let set_door = |operation| {
        bed.on_target(&format!("tgtadm --lld iser --mode target --tid 1 --op {operation} -I ALL"))
    };
    let ended = std::thread::scope(|scope| {
        scope.spawn(|| {
            bed.sh("await_text 'at depth' door.log");
            set_door("unbind");
            bed.sh("kill -INT $(cat door.pid)");
        });
        let qualify = "lunproof qualify $PLAN --only workload --only session/capacity --out $OUT 2> door.log";
        bed.with_plan(
            &(plan + "[[workload]]\nrate = 10\ntime = 0"),
            &format!("(echo $BASHPID > door.pid; exec {qualify})"),
        )
    });
    set_door("bind");
    assert_eq!(ended.exits(1).cells("findings", &["kind"]), ["session-count"]);
}
