//! LUNs that lie or hang, through the real stack.

use std::time::Duration;

use lab::*;

use crate::bed::{Bed, iser, overwrite, srp};
use crate::common::Ended;

const LUNS: [Lun; 2] = [LIO_SRP.luns[0], LIO_ISER.luns[1]];

fn both_protocols(rest: &str) -> String {
    [
        srp("srp", LIO_SRP.address()),
        overwrite(LUNS[0]),
        iser("iser", LIO_ISER),
        overwrite(LUNS[1]),
        rest.to_owned(),
    ]
    .concat()
}

fn with_fault(bed: &Bed, fault: LunFault, run: impl FnOnce() -> Ended) -> Ended {
    LUNS.iter().for_each(|&lun| bed.fault_lun(lun, fault).unwrap());
    let ended = run();
    LUNS.iter().for_each(|&lun| bed.fault_lun(lun, LunFault::Healthy).unwrap());
    ended
}

const ADJACENT: &str = "size = '64k'";

fn diagnose(fault: LunFault, places: &str, kind: &str) -> Ended {
    let bed = Bed::take();
    let plan = both_protocols(&format!(
        "[[workload]]\nread = 0\nrandom = 0\nstart_sector = 800\n{places}\ntime = '300ms'"
    ));
    let ended = with_fault(&bed, fault, || bed.qualify(&plan, "--only workload")).exits(1);
    assert_eq!(
        ended.distinct("findings", &["target", "kind"]),
        [format!("iser {kind}"), format!("srp {kind}")]
    );
    assert_eq!(ended.distinct("findings", &["wwid"]), LUNS.map(|lun| lun.wwid));
    ended
}

#[test]
fn dropped_writes_are_lost_writes() {
    assert_eq!(
        diagnose(LunFault::DropWrites, ADJACENT, "lost-write").cells("findings", &["lba", "blocks"]),
        ["800 128", "800 16"]
    );
}

#[test]
fn corrupted_bytes_are_named_by_lba_and_byte() {
    // The kernel merges adjacent writes, and once in 256 transfers the fault's byte is the right one already.
    let apart = "size = '128k'\nalign = '8k'";
    let findings = diagnose(LunFault::CorruptWrites, apart, "corrupt").sheet("findings");
    assert!(findings.len() > 24, "only {} of 32 writes are named", findings.len());
    for row in findings {
        assert!(
            row["detail"].contains(&format!("LBA {} byte {}", row["lba"], LunFault::CORRUPT_OFFSET)),
            "{row:?}"
        );
        assert!((800..1056).contains(&row["lba"].parse().unwrap()));
    }
}

#[test]
fn failed_writes_are_errors_and_not_corruption() {
    assert_eq!(
        diagnose(LunFault::FailWrites, ADJACENT, "io-error").distinct("results", &["bad_sectors"]),
        ["0"]
    );
}

#[test]
fn slow_io_is_a_stall_with_its_address_and_age() {
    let bed = Bed::take();
    let workload = "[[workload]]\nread = 0\ndepth = 1\nstart_sector = 800\nsize = '4k'\ntime = '5s'";
    let plan =
        format!("[io]\nstall = '1s'\nno_sweep = true\nprefill = 'never'\n{}", both_protocols(workload));
    // The LUNs are slowed only once the guard has looked at them, since it reads them too.
    let slow_down = |lun: Lun, target: &str| {
        bed.sh(&format!("await_text '{target}: session/login' stall.log"));
        bed.fault_lun(lun, LunFault::Delay(Duration::from_secs(2))).unwrap();
    };
    let ended = with_fault(&bed, LunFault::Healthy, || {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                LUNS.into_iter().zip(["srp", "iser"]).for_each(|(lun, target)| slow_down(lun, target))
            });
            bed.with_plan(&plan, "lunproof qualify $PLAN --only workload --out $OUT 2> stall.log")
        })
    });
    let ended = ended.exits(1).says("stall at LBA 800 (8 blocks): a write of 4 KiB was still pending after");
    assert_eq!(ended.distinct("findings", &["target", "kind"]), ["iser stall", "srp stall"]);
    assert!(ended.figure("latency_max_us") >= 2e6);
}

#[test]
fn a_flush_stuck_on_a_suspended_device_does_not_hold_up_a_pipe() {
    let bed = Bed::take();
    bed.sh("modprobe -a loop dm_delay; truncate -s 4M backing; dmsetup create stuck --table \"0 8192 linear $(losetup -f --show backing) 0\"; dmsetup mknodes");
    // The page cache takes the writes, so only the closing flush meets the suspended device.
    let run = "lunproof run /dev/mapper/stuck --overwrite --read 0 --buffered --rate 50 --time 4s --stall 1s --give-up 3s --out $OUT";
    let suspend = "await_text 'at depth' $OUT.log; dmsetup suspend --nolockfs stuck";
    let ended = bed.attempt(&format!("{{ {suspend}; }} & {run} 2> $OUT.log | cat"));
    bed.sh("dmsetup resume stuck; until dmsetup remove stuck; do sleep 0.2; done; losetup -D; rm backing");
    let ended = ended.exits(1).says("a flush was still pending after 3").says("and was given up");
    assert!(ended.figure("write_ios") > 0.0);
}

#[test]
fn a_lun_is_verified_later_by_its_wwid_through_another_session() {
    let bed = Bed::take();
    let plan = iser("lio", LIO_ISER) + &overwrite(LUNS[1]);
    let written = bed.qualify(&plan, "--only performance/random-write").exits(0).out;
    let (session, written) = (bed.own_iser_session(), written.file_name().unwrap().to_str().unwrap());
    let verify = |lun| bed.attempt(&format!("lunproof verify {written} {} --out $OUT", session.disk(lun)));
    verify(LUNS[1]).exits(0);
    verify(LIO_ISER.luns[0]).exits(2).says("none of the LUNs");
    bed.sh(&format!("dd if=/dev/zero of={} bs=1M count=1 oflag=direct", session.disk(LUNS[1])));
    assert_eq!(verify(LUNS[1]).exits(1).distinct("findings", &["kind"]), ["zeroed"]);
}
