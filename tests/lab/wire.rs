//! The wire suite against real targets. docs/wire.md explains each verdict.

use lab::{CHAP, Extra, LIO_SRP, MUTUAL_CHAP, TGT_ISER};

use crate::bed::{Bed, iser, no_secret_in, overwrite, srp};

const NA: &str = "not-applicable";
/// The verdicts on LIO's SRP, LIO's iSER and tgt.
const VERDICTS: [(&str, [&str; 3]); 13] = [
    ("wire/login", ["pass"; 3]),
    ("wire/digests", [NA, "warning", "pass"]),
    ("wire/data", ["pass"; 3]),
    ("wire/nop", [NA, "warning", "pass"]),
    ("wire/logout", ["warning", "pass", "warning"]),
    ("wire/bounds", ["pass"; 3]),
    ("wire/residuals", ["pass"; 3]),
    ("wire/queue", ["pass", "pass", "warning"]),
    ("wire/task-management", ["warning", "pass", "pass"]),
    ("wire/disconnect", ["pass"; 3]),
    ("wire/refusals", ["warning", "warning", "pass"]),
    ("wire/login-storm", ["pass"; 3]),
    ("wire/channels", ["pass", NA, NA]),
];
const WIRE: &str = "disrupt = ['wire']\n";

#[test]
fn each_lab_target_gets_the_documented_verdicts_and_lio_logs_what_we_sent() {
    let bed = Bed::take();
    let lio = bed.add_target(Extra::MutualChap).unwrap();
    let asks_first = format!("/sys/kernel/config/target/iscsi/{}/tpgt_1/param/InitialR2T", lio.iqn);
    bed.on_target(&format!("echo No > {asks_first}; dmesg -C"));
    let chap = format!(
        "chap = {{ user = '{}', secret_env = 'OURS', target_user = '{}', target_secret_env = 'THEIRS' }}\n",
        CHAP.user, MUTUAL_CHAP.user
    );
    let tables = [
        srp("srp", LIO_SRP.address()) + &overwrite(LIO_SRP.luns[1]),
        iser("lio", lio) + &overwrite(lio.luns[0]) + &chap,
        iser("tgt", TGT_ISER) + &overwrite(TGT_ISER.luns[0]),
    ];
    let (ours, theirs) = (CHAP.secret, MUTUAL_CHAP.secret);
    let qualify = format!("OURS={ours} THEIRS={theirs} lunproof qualify $PLAN --suite wire --out $OUT");
    let ended = bed.with_plan(
        &tables.map(|table| table + WIRE).concat(),
        &format!("{qualify} && {}", no_secret_in("$OUT")),
    );
    let log = bed.on_target(&format!("echo Yes > {asks_first}; dmesg"));

    let ended = ended.exits(0).says("direct, indirect, immediate").says("solicited, immediate, unsolicited");
    let rows = ended.sheet("checks");
    for (check, wanted) in VERDICTS {
        let verdicts: Vec<_> =
            rows.iter().filter(|row| row["check"] == check).map(|row| &row["verdict"]).collect();
        assert_eq!(verdicts, wanted, "{check}:\n{}", ended.stdout);
    }
    for decoded in [
        "i_port_id 0000:0000:0000:0000:5054:00ff:fe00:0002, t_port_id afab:ff00:01ff:fffe:afab:ff00:01ff:fffe and it_iu_len 260",
        "its length (1073741824 bytes) is out of range",
        "[srpt]: Expected Transfer Length: 17 does not match SCSI CDB Length: 96 for SAM Opcode: 0x12",
        "[srpt]: Expected Transfer Length: 12288 does not match SCSI CDB Length: 36864 for SAM Opcode: 0x28",
        "SRP_I_LOGOUT",
        "iqn.2027-01.invalid.lunproof:absent",
    ] {
        assert!(log.contains(decoded), "no {decoded:?} in:\n{log}");
    }
}

#[test]
fn without_consent_nothing_is_sent() {
    let ended = Bed::take().qualify(&srp("srp", LIO_SRP.address()), "--only wire/refusals");
    ended.exits(3).says("needs \"wire\" under `disrupt`");
}

#[test]
fn a_failed_kernel_login_is_repeated_to_learn_the_reason_or_that_this_host_is_at_fault() {
    let bed = Bed::take();
    let qualify = "lunproof qualify $PLAN --out $OUT --only session/login";
    let without_log = format!("unshare -m sh -c \"mount --bind /dev/null /dev/kmsg; {qualify}\"");
    let plan = srp("srp", LIO_SRP.address()).replace("ioc_guid = '5", "ioc_guid = '6");
    bed.with_plan(&plan, &without_log).exits(1).says("\"unable to associate channel\" (0x00010003)");

    // Exit 8 is what iscsiadm says of a target that does not answer.
    let broken = "mkdir -p broken; printf '#!/bin/sh\\ncase \"$*\" in *--login) exit 8;; esac; exec %s \"$@\"' \
                  $(command -v iscsiadm) > broken/iscsiadm; chmod +x broken/iscsiadm; PATH=$PWD/broken:$PATH";
    let ended = bed.with_plan(&iser("tgt", TGT_ISER), &format!("({broken} {qualify})"));
    let ended = ended.exits(3).says("accepts the same login from user space");
    assert_eq!(ended.cells("findings", &["kind", "blame"]), ["host-fault host"]);
}
