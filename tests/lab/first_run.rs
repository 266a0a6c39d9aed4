//! The manual's way from a cabled host to a first report, as it stands there.

use lab::{INITIATOR_GUID, INITIATOR_IQN};

use crate::bed::Bed;
use crate::common::examples;

#[test]
fn the_manuals_three_commands_end_in_a_report() {
    let [doctor, first_report, ..] = examples(include_str!("../../docs/hardware.md"), "sh")[..] else {
        panic!("the page has lost an example");
    };
    let bed = Bed::take();
    let id = format!("0x0000000000000000{INITIATOR_GUID}");
    bed.tidily(doctor.trim()).exits(0).says(&id).says(INITIATOR_IQN).says("READY for SRP and iSER");

    let shorten = "sed -i '1i time_scale = 0.03\\nworking_set = \"16M\"' plan.toml\nlunproof qualify";
    let script = first_report.replace("lunproof qualify", shorten).replace("results", "$OUT");
    let ended = bed.tidily(&format!("(set -e\n{script})")).exits(0).says("2 of 2 targets passed");
    assert!(ended.out.join("report.html").exists());
}

#[test]
fn doctor_and_a_run_both_name_the_cure_for_io_uring_that_is_switched_off() {
    let bed = Bed::take();
    let switch = "/proc/sys/kernel/io_uring_disabled";
    let has_switch = bed.attempt(&format!("test -e {switch}")).status == 0;
    let without = |command: &str| {
        let script = match has_switch {
            true => format!("echo 2 > {switch}; {command}; status=$?; echo 0 > {switch}; exit $status"),
            // Before Linux 6.6 only a seccomp profile can forbid it, with this error.
            false => format!("strace -f -o /dev/null -e inject=io_uring_setup:error=EPERM {command}"),
        };
        bed.attempt(&script).exits(3).says("sysctl -w kernel.io_uring_disabled=0")
    };
    without("lunproof doctor").says("NOT READY");
    assert_eq!(
        without("lunproof run /dev/zero --size 1M --out $OUT").cells("findings", &["kind"]),
        ["host-fault"]
    );
}
