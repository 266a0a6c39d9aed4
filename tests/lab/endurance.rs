//! The soak, resuming, a full disk, and two initiators.

use std::path::Path;
use std::time::Duration;

use lab::*;

use crate::bed::{Bed, iser, overwrite, srp};
use crate::common::sheet;

#[test]
fn a_killed_soak_resumes_checks_what_it_wrote_and_shows_the_gap() {
    let bed = Bed::take();
    let (lun, drop) = (LIO_SRP.luns[0], "hooks.session_drop = ['lab-hook', 'session_drop', 'srp']\n");
    let srp =
        srp("srp", LIO_SRP.address()) + "session = { reconnect_delay_s = 1 }\n" + &overwrite(lun) + drop;
    // The longest soak with only one fault, since on a slow host the rounds before it overrun.
    let plan = format!(
        "soak = '8s'\nsoak_faults = '4s'\n{srp}{}{}",
        iser("tgt", TGT_ISER),
        overwrite(TGT_ISER.luns[0])
    );
    let script = "lunproof qualify $PLAN --only soak --out $OUT &> $OUT.log &
        await_text measured $OUT/events.jsonl
        lunproof qualify --resume $OUT; kill -9 $!; wait $!; lunproof qualify --resume $OUT && ! lunproof qualify --resume $OUT";
    let ended = bed
        .with_plan(&plan, script)
        .exits(0)
        .says("it is still going")
        .says("it has ended")
        .says("the run was not unbroken");
    assert!(ended.stderr.lines().count() < 150, "{}", ended.stderr);
    let verdicts = ended.distinct("checks", &["check", "verdict"]);
    assert_eq!(verdicts, ["resume pass", "session/login pass", "session/logout pass", "soak warning"]);
    let run = ended.says("with 1 fault").record();
    let [srp, tgt] = [0, 1].map(|target| {
        run.targets[target].measurements.iter().rfind(|it| !it.is_disturbed).unwrap().started_ms
    });
    assert!(run.gaps_ms.len() == 1 && srp > run.gaps_ms[0].end && tgt > run.gaps_ms[0].end);
}

#[test]
fn two_targets_that_are_one_lun_soak_in_turn_without_a_false_finding() {
    let table = |name| iser(name, TGT_ISER) + &overwrite(TGT_ISER.luns[0]);
    let plan = format!("soak = '1s'\n{}{}", table("one"), table("other"));
    let ended = Bed::take().qualify(&plan, "--only performance/random-write --only soak").exits(0);
    assert_eq!(ended.distinct("results", &["target", "check"]).len(), 4);
}

#[test]
fn two_targets_that_each_write_a_lun_that_the_other_shows_both_soak() {
    let table = |name, nth: usize| iser(name, LIO_ISER) + &overwrite(LIO_ISER.luns[nth]);
    let plan = format!("soak = '1ms'\n{}{}", table("one", 0), table("other", 1));
    assert_eq!(Bed::take().qualify(&plan, "--only soak").exits(0).distinct("checks", &["verdict"]), ["pass"]);
}

#[test]
fn data_that_was_lost_during_the_gap_fails_the_resumed_run() {
    let bed = Bed::take();
    let lun = LIO_ISER.luns[0];
    let plan = iser("lio", LIO_ISER)
        + &overwrite(lun)
        + "[[workload]]\nread = 100\nsize = '1M'\nrate = 20\ntime = '5s'";
    let kill = "lunproof qualify $PLAN --only workload --out $OUT &> $OUT.log & await_text 'at depth' $OUT.log; kill -9 $!; wait $!";
    let wipe = format!(
        "dd if=/dev/zero of=/dev/$(grep -l {} /sys/block/*/device/wwid | cut -d/ -f4) bs=4k count=1 oflag=direct",
        lun.wwid
    );
    let ended = bed.with_plan(&plan, &format!("{kill}; {wipe}; lunproof qualify --resume $OUT")).exits(1);
    assert_eq!(ended.cells("findings", &["check", "lba", "blocks"]), ["resume 0 8"]);
}

#[test]
fn a_full_disk_ends_the_run_cleanly_and_what_was_saved_opens() {
    let plan = iser("tgt", TGT_ISER) + "[[workload]]\nrate = 20\ntime = '1h'";
    let script = "mkdir small; mount -t tmpfs -o size=1M none small
        lunproof qualify $PLAN --only workload --out small/run 2> $OUT.log &
        await_file small/run/measuring-0.json; cat /dev/zero > small/filler
        wait $!; echo status: $?; cat $OUT.log; lunproof report small/run --out $OUT; status=$?; umount small; exit $status";
    let ended = Bed::take()
        .with_plan(&plan, &format!("({script})"))
        .exits(3)
        .says("status: 3")
        .says("No space left on device");
    assert!(ended.figure("ios") > 0.0);
}

#[test]
fn two_initiators_share_a_lun_and_verify_each_other() {
    let lab = Lab::boot_with_two_initiators(Path::new(env!("CARGO_BIN_EXE_lunproof"))).unwrap();
    let lun = LIO_SRP.luns[0];
    let minimum = "expect.minimum = [{ check = 'workload', iops = 1e9 }]";
    // Few writes, since the diagnosis of each lost one reads 2 MiB.
    let workload = "[[workload]]\nread = 0\nrate = 10\ntime = '1s'";
    let plan = format!(
        "time_scale = 0.05\nworking_set = '16M'\n{}{}{minimum}\n{workload}",
        srp("srp", LIO_SRP.address()),
        overwrite(lun)
    );
    std::fs::write(lab.shared_dir().join("plan.toml"), plan).unwrap();
    let qualify = |out: &str, only: &str| {
        let statuses = std::thread::scope(|scope| {
            let start = |(rank, guest): (usize, &Guest)| {
                let script = format!(
                    "TMPDIR=/tmp lunproof qualify {SHARED}/plan.toml {only} --rank {rank}/2 --out {SHARED}/{out}"
                );
                let ended = guest.run(&script, Duration::from_secs(300)).unwrap();
                println!("{}{}", ended.stderr, ended.stdout);
                ended.status
            };
            Vec::from_iter(lab.initiators().enumerate().map(|rank| scope.spawn(move || start(rank))))
                .into_iter()
                .map(|it| it.join().unwrap())
                .collect::<Vec<_>>()
        });
        (statuses, lab.shared_dir().join(out))
    };
    let (statuses, out) = qualify("sound", "--only io/verified-mix --only scsi/inquiry");
    assert_eq!(statuses, [0, 0]);
    let remarks = record::RunFolder::load(&out).unwrap().remarks;
    assert!(remarks.iter().any(|it| it.text.contains("minimum for workload was not judged")));
    let of_second = sheet(&out.join("rank-1/checks.csv"));
    assert_eq!(
        Vec::from_iter(of_second.iter().map(|row| &row["verdict"])),
        ["pass", "not-applicable", "pass", "pass", "pass"]
    );
    assert!(of_second[3]["comment"].starts_with("of what rank 0 wrote, 16 MiB was checked"));
    assert_eq!(
        Vec::from_iter(sheet(&out.join("hosts.csv")).iter().map(|row| &*row["host"])),
        ["initiator", "initiator2"]
    );

    lab.fault_lun(lun, LunFault::DropWrites).unwrap();
    let (statuses, out) = qualify("lossy", "--only workload");
    assert_eq!(statuses, [1, 1]);
    let findings = sheet(&out.join("findings.csv"));
    assert!(findings.iter().any(|row| row["check"] == "ranks/cross-verify"));
    // The minimum is for both hosts together.
    let total: f64 = sheet(&out.join("results.csv"))[0]["iops"].parse().unwrap();
    let [too_slow] = Vec::from_iter(findings.iter().filter(|row| row["kind"] == "too-slow"))[..] else {
        panic!("{findings:#?}")
    };
    let reached: f64 = too_slow["detail"].split(' ').nth(2).unwrap().parse().unwrap();
    assert!((reached - total).abs() <= 1.0, "{reached} of {total}");
}

#[test]
fn a_rank_that_is_stopped_does_not_make_the_target_too_slow() {
    let minimum =
        "expect.minimum = [{ check = 'workload', iops = 1e9 }]\n[[workload]]\nrate = 20\ntime = '5s'";
    let script = "rank() { exec lunproof qualify $PLAN --only workload --rank $1/2 --out $OUT; }
        rank 0 & first=$!; rank 1 2> $OUT.log &
        await_text 'at depth' $OUT.log; kill -TERM $!; wait $first; wait";
    let ended = Bed::take().with_plan(&(iser("tgt", TGT_ISER) + minimum), script);
    assert!(ended.says("its minimum cannot be judged").sheet("findings").is_empty());
}
