//! Real faults, and what is left of a run that is cut off.

use lab::*;

use crate::bed::{Bed, iser, overwrite, overwrite_all, srp};

const SHORT: &str = "outage = '2s'\nretrains = 1\n";

fn quick_srp() -> String {
    srp("srp", LIO_SRP.address()) + "session = { reconnect_delay_s = 1 }\n"
}

#[test]
#[ignore = "takes several minutes; `make suite` runs it"]
fn every_lab_target_passes_the_standard_suite() {
    let bed = Bed::take();
    let consent = |name, luns| overwrite_all(luns) + "disrupt = ['reset', 'reserve']\n" + &hooks_toml(name);
    for table in [
        quick_srp() + &consent("srp", LIO_SRP.luns),
        iser("lio", LIO_ISER) + &consent("lio", LIO_ISER.luns),
        iser("tgt", TGT_ISER) + &consent("tgt", TGT_ISER.luns),
        bed.alua(&("disrupt = ['reset', 'reserve']\n".to_owned() + &hooks_toml("alua"))),
    ] {
        println!("{}", bed.qualify(&(SHORT.to_owned() + &table), "--suite standard").exits(0).stdout);
    }
}

#[test]
fn real_faults_are_seen_and_survived() {
    let bed = Bed::take();
    let plan = [
        SHORT,
        &quick_srp(),
        &overwrite(LIO_SRP.luns[0]),
        &hooks_toml("srp"),
        &bed.alua(&hooks_toml("alua")),
    ]
    .concat();
    let srp =
        bed.qualify(&plan, "--target srp --only recovery/cable-pull --only recovery/target-restart").exits(0);
    let alua = bed
        .qualify(&plan, "--target alua --only recovery/path-loss --only recovery/controller-failover --only recovery/firmware-upgrade")
        .exits(0)
        .says("after the failback")
        .says(&format!("logging out of {}", LIO_ALUA.address()));
    assert_eq!([srp.distinct("checks", &["verdict"]), alua.distinct("checks", &["verdict"])], [["pass"]; 2]);
}

#[test]
fn a_fault_that_is_not_seen_is_no_pass_and_an_operator_can_stand_in_for_a_hook() {
    let bed = Bed::take();
    let plan = iser("tgt", TGT_ISER)
        + &overwrite(TGT_ISER.luns[0])
        + "skip = { 'recovery/lun-reset' = 'No resets here.' }";
    let only = "--only recovery/session-drop --only recovery/lun-reset --out $OUT";
    bed.qualify(&plan, "--only recovery/session-drop")
        .exits(3)
        .says("needs hooks.session_drop, or --operator");
    let ended = bed.with_plan(&plan, &format!("echo | lunproof qualify $PLAN --operator {only}")).exits(3);
    ended.says("then press Enter").says("the fault was not seen to happen").says("skipped: No resets here.");
    bed.qualify(&plan, "--only recovery/lun-reset").exits(0);
}

#[test]
fn an_early_enter_answers_no_prompt_and_an_interrupt_at_one_is_no_finding() {
    let plan = iser("tgt", TGT_ISER) + &overwrite(TGT_ISER.luns[0]);
    let script = r#"qualify="echo \$\$ > $OUT.pid; exec lunproof qualify $PLAN --operator --only recovery/session-drop --out $OUT"
        { echo; await_text 'press Enter' $OUT.log; sleep 3; kill -TERM $(cat $OUT.pid)
          await_text INTERRUPTED $OUT.log; } | script -qefc "$qualify" $OUT.log"#;
    let ended = Bed::take().with_plan(&plan, script).exits(130);
    assert_eq!(ended.cells("checks", &["verdict"]), ["pass", "not-tested", "pass"]);
    assert!(ended.sheet("findings").is_empty());
}

#[test]
fn a_lun_that_comes_back_smaller_has_shrunk() {
    let (bed, lun) = (Bed::take(), LIO_SRP.luns[0]);
    let plan = quick_srp() + &overwrite(lun) + "[[workload]]\nsize = '1M'\nrate = 10\ntime = 0";
    let shrink = "dmsetup load $name --table \"0 65536 linear $(realpath /run/disks/$name.loop) 0\"; dmsetup resume $name";
    let ended = std::thread::scope(|scope| {
        scope.spawn(|| {
            bed.sh("await_text 'at depth' shrink.log");
            bed.on_target(&format!("name={}; {shrink}", lun.name));
            bed.sh("kill -INT $(cat shrink.pid)");
        });
        let qualify =
            "lunproof qualify $PLAN --only workload --only session/channels --out $OUT 2> shrink.log";
        bed.with_plan(&plan, &format!("(echo $BASHPID > shrink.pid; exec {qualify})"))
    });
    bed.fault_lun(lun, LunFault::Healthy).unwrap();
    assert_eq!(ended.exits(1).cells("findings", &["check", "kind"]), ["session/channels shrunk"]);
}

#[test]
fn a_target_that_never_returns_yields_a_whole_report_and_a_clean_host() {
    let bed = Bed::take();
    let rest = "expect.recovery = '3s'\nhooks.target_restart = ['lab-hook', 'target_kill', 'tgt']";
    let plan = format!("soak = '1s'\n{}{}{rest}", iser("tgt", TGT_ISER), overwrite(TGT_ISER.luns[0]));
    let ended = bed.qualify(&plan, "--only recovery/target-restart --only soak").exits(1);
    bed.sh("lab-hook target_restart tgt");
    assert_eq!(ended.cells("checks", &["verdict"]), ["pass", "fail", "not-tested", "not-tested"]);
    assert_eq!(ended.cells("findings", &["kind"]), ["slow-recovery", "unreachable"]);
}

#[test]
fn cleanup_undoes_what_a_killed_run_left_and_no_lun_is_taken_twice() {
    let hooks = "hooks.link_down = ['touch', 'pulled']\nhooks.link_up = ['rm', 'pulled']\n";
    let plan = format!("outage = '1h'\n{}{}{hooks}", iser("lio", LIO_ISER), overwrite(LIO_ISER.luns[0]));
    let script = "lunproof qualify $PLAN --only recovery/cable-pull --out $OUT &> $OUT.log &
        await_file pulled
        lunproof cleanup; lunproof qualify $PLAN --only session/login --out $OUT.second; echo second: $?
        kill -9 $!; wait $!; ls pulled && lunproof cleanup && ! ls pulled";
    let ended = Bed::take().with_plan(&plan, script).exits(0);
    ended
        .says("nothing was left behind")
        .says("second: 2")
        .says("undid a fault on lio")
        .says("undid the session to");
}

#[test]
fn an_interrupt_runs_the_undoing_hook() {
    let hooks = "hooks.loss_on = ['touch', 'lossy']\nhooks.loss_off = ['rm', 'lossy']\n";
    let plan = format!("outage = '1h'\n{}{}{hooks}", iser("tgt", TGT_ISER), overwrite(TGT_ISER.luns[0]));
    let script = "lunproof qualify $PLAN --only recovery/packet-loss --out $OUT & await_file lossy
        kill -TERM $!; wait $!; echo status: $?; [ ! -e lossy ]";
    Bed::take().with_plan(&plan, script).exits(0).says("status: 130");
}

#[test]
fn a_fault_of_this_hosts_kernel_is_inconclusive_and_the_next_check_starts_afresh() {
    let hook = "hooks.session_drop = ['sh', '-c', 'echo iser: Failed to init task > /dev/kmsg; sleep 1']\n";
    let bystander = iser("lio", LIO_ISER) + &overwrite(LIO_ISER.luns[0]);
    let plan =
        format!("soak = '1ms'\n{bystander}{}{}{hook}", iser("tgt", TGT_ISER), overwrite(TGT_ISER.luns[0]));
    let ended = Bed::take()
        .qualify(&plan, "--only recovery/session-drop --only soak")
        .exits(3)
        .says("this host's kernel logged");
    assert_eq!(
        ended.cells("checks", &["verdict"]),
        ["pass", "not-tested", "pass", "pass", "pass", "inconclusive", "pass", "pass"]
    );
}
