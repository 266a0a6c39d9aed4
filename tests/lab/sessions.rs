//! Discovery, logins and refusals.

use lab::*;

use crate::bed::{Bed, ISCSI_FOLDERS, iser, no_secret_in, overwrite, srp};

const LOGIN_ONLY: &str = "--only session/login";

/// A prefix for a command, which makes it run `script` whenever it calls iscsiadm with this last argument.
fn before_iscsiadm(argument: &str, script: &str) -> String {
    format!(
        "mkdir -p $OUT.bin; printf '#!/bin/sh\\ncase \"$*\" in *{argument}) {script};; esac; exec %s \"$@\"' \
        $(command -v iscsiadm) > $OUT.bin/iscsiadm; chmod +x $OUT.bin/iscsiadm; PATH=$PWD/$OUT.bin:$PATH"
    )
}

#[test]
fn a_discovered_plan_runs_as_it_is_and_only_reads() {
    let bed = Bed::take();
    let table = bed.tidily(&format!("lunproof discover --portal {TARGET_IPV4}")).exits(0);
    LIO_SRP.luns.iter().chain(TGT_ISER.luns).fold(table, |table, lun| table.says(lun.wwid));
    let json =
        bed.tidily(&format!("lunproof discover --portal [{TARGET_IPV6}] --format json")).exits(0).stdout;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["targets"][0]["id_ext"],
        LIO_SRP.id_ext
    );

    let contents = || bed.on_target("cksum /run/disks/{srp0,srp1,tgt}");
    let (before, plan) = (
        contents(),
        bed.tidily(&format!("lunproof discover --portal {TARGET_IPV4} --format toml")).exits(0).stdout,
    );
    let ended = bed.qualify(&plan, "").exits(3).says("needs a WWID under `overwrite`");
    assert_eq!(ended.distinct("results", &["read_percent", "write_ios"]), ["100 0"]);
    assert_eq!(ended.distinct("checks", &["verdict"]), ["not-tested", "pass"]);
    assert!(before.lines().count() == 3 && before == contents());
    bed.tidily("lunproof discover --portal 192.0.2.99").exits(1).says("nothing answers");
}

#[test]
fn each_refusal_has_its_own_message_and_stops_no_other_target() {
    let bed = Bed::take();
    let (chap, no_acl) = (bed.add_target(Extra::Chap).unwrap(), bed.add_target(Extra::NoAcl).unwrap());
    let plan = [
        srp("nobody", "192.0.2.99"),
        srp("srp-acl", LIO_SRP.address()) + "initiator_ext = '77'",
        iser("iser-acl", no_acl),
        iser("secret", chap) + &format!("chap = {{ user = '{}', secret_env = 'WRONG' }}", CHAP.user),
        iser("too-few", TGT_ISER) + "expect = { luns = 3 }",
        iser("good", TGT_ISER),
    ];
    let ended = bed.with_plan(
        &plan.concat(),
        &format!("WRONG=not-the-secret lunproof qualify $PLAN --out $OUT {LOGIN_ONLY}"),
    );
    let ended = ended.exits(1).says("1 of 6 targets passed");
    let expected = [
        ("nobody unreachable", "nothing answers at 192.0.2.99"),
        ("srp-acl login-refused", &format!("0x0000000000000077{INITIATOR_GUID}")),
        ("iser-acl login-refused", INITIATOR_IQN),
        ("secret login-refused", "CHAP authentication as \"lab-initiator\" failed"),
        ("too-few lun-count", "1 LUN appeared, but the plan expects 3"),
    ];
    let findings = ended.cells("findings", &["target", "kind", "detail", "help"]);
    assert_eq!(findings.len(), expected.len(), "{findings:#?}");
    for (finding, (start, cause)) in findings.iter().zip(expected) {
        assert!(finding.starts_with(start) && finding.contains(cause), "{finding}");
    }
}

#[test]
fn mutual_chap_works_and_no_secret_is_left_anywhere() {
    let bed = Bed::take();
    let chap = format!(
        "chap = {{ user = '{}', secret_env = 'OURS', target_user = '{}', target_secret_env = 'THEIRS' }}",
        CHAP.user, MUTUAL_CHAP.user
    );
    let plan = iser("mutual", bed.add_target(Extra::MutualChap).unwrap()) + &chap;
    let (ours, theirs) = (CHAP.secret, MUTUAL_CHAP.secret);
    let qualify =
        format!("OURS={ours} THEIRS={theirs} lunproof qualify $PLAN --out $OUT {LOGIN_ONLY} &> $OUT.log");
    let no_secret = no_secret_in(&format!("$OUT $OUT.log {ISCSI_FOLDERS}"));
    bed.with_plan(&plan, &format!("{qualify} && {no_secret}")).exits(0);
}

#[test]
fn cleanup_removes_the_record_of_a_killed_discovery() {
    let fatal = before_iscsiadm("--discover", "kill -9 $PPID; exit");
    let killed = format!(
        "({fatal} lunproof discover --portal {TARGET_IPV4}); find {ISCSI_FOLDERS} -path '*/send_targets/*'"
    );
    Bed::take().tidily(&format!("{killed}; lunproof cleanup")).exits(0).says("lunproof-").says("undid");
}

#[test]
fn two_paths_are_one_lun_and_what_was_negotiated_is_read_back() {
    let bed = Bed::take();
    bed.allow_srp(1).unwrap();
    let paths = |port| {
        format!(
            "[[target.path]]\naddress = '{TARGET_IPV4}:{port}'\n[[target.path]]\naddress = '[{TARGET_IPV6}]:{port}'\n"
        )
    };
    let settings = "via = 'rxe0:1'\nsession = { queue_size = 32, max_transfer_bytes = 131072 }\n";
    let table = |table: String, lun, port| {
        table.replace("address =", "# ") + &overwrite(lun) + settings + &paths(port)
    };
    let plan = table(srp("srp", ""), LIO_SRP.luns[1], LIO_SRP.port)
        + &table(iser("iser", LIO_ISER), LIO_ISER.luns[0], LIO_ISER.port);
    let ended =
        bed.qualify(&plan, "--only io/verified-mix").exits(0).says("split transfers larger than 128 KiB");
    bed.deny_srp(1).unwrap();

    for (target, driver) in ended.record().targets.iter().zip(["ib_srp", "iscsi_iser"]) {
        assert_eq!(
            target.luns.iter().map(|lun| (lun.nodes.len(), lun.sector_bytes)).collect::<Vec<_>>(),
            [(2, 512), (2, 4096)]
        );
        assert_eq!(
            target.sessions.iter().map(|it| (&*it.driver, it.max_transfer_bytes)).collect::<Vec<_>>(),
            [(driver, 131_072); 2]
        );
        assert!(target.sessions.iter().all(|session| (16..=32).contains(&session.queue_depth)));
    }
    assert_eq!(ended.cells("results", &["wwid"]), [LIO_SRP.luns[1].wwid, LIO_ISER.luns[0].wwid]);
}

#[test]
fn an_interrupted_qualification_is_saved_and_logs_out() {
    let bed = Bed::take();
    let plan = iser("first", TGT_ISER) + &iser("second", LIO_ISER) + "[[workload]]\ntime = '1h'";
    let interrupt = "await_text 'at depth' $OUT.log; kill -TERM $!; wait $!";
    let ended = bed
        .with_plan(
            &plan,
            &format!("lunproof qualify $PLAN --only workload --out $OUT 2> $OUT.log & {interrupt}"),
        )
        .exits(130);
    assert_eq!(
        ended.cells("checks", &["verdict"]),
        ["pass", "not-tested", "pass", "not-tested", "not-tested", "not-tested"]
    );
}

#[test]
fn a_target_that_ignores_a_logout_fails_it() {
    let bed = Bed::take();
    let plan = iser("tgt", TGT_ISER);
    let signal_tgtd = |signal| bed.on_target(&format!("kill -{signal} $(pidof tgtd)"));
    let hold = before_iscsiadm("--logout", "touch /tmp/held; until [ -e /tmp/frozen ]; do sleep 0.1; done");
    let ended = std::thread::scope(|scope| {
        scope.spawn(|| {
            bed.sh("await_file held");
            signal_tgtd("STOP");
            bed.sh("touch frozen");
        });
        bed.with_plan(&plan, &format!("({hold} lunproof qualify $PLAN {LOGIN_ONLY} --out $OUT)"))
    });
    signal_tgtd("CONT");
    assert_eq!(ended.exits(1).cells("findings", &["check", "kind"]), ["session/logout logout-failed"]);
}
