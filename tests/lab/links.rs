//! The cable, on RoCE.

use lab::*;
use record::Topic;

use crate::bed::{Bed, overwrite, srp};

#[test]
fn a_slower_cable_than_expected_is_link_speed() {
    let bed = Bed::take();
    bed.cable().set_speed(10_000).unwrap();
    let plan = srp("slow", LIO_SRP.address()) + "expect = { link = '25G' }\n";
    let alone = bed.qualify(&plan, "--only link/init");
    let reported =
        bed.qualify(&(plan.clone() + "hooks.link_rate = ['echo', '25G, 1500']"), "--only link/init");
    let whole = bed.tidily("lunproof links --out $OUT");
    bed.cable().set_speed(u32::MAX).unwrap();
    let unknown = bed.qualify(&plan, "--only link/init");
    bed.cable().set_speed(CABLE_MBIT).unwrap();
    unknown.exits(3).says("is not known");

    let alone = alone.exits(1).says("runs at 10G, not 25G").says("only this host's port is visible");
    assert_eq!(alone.cells("findings", &["check", "kind"]), ["link/init link-speed"]);
    assert_eq!(alone.cells("links", &["speed", "expected", "verdict"]), ["10G 25G fail"]);
    assert_eq!(
        reported.exits(0).distinct("findings", &["kind", "blame"]),
        ["link-mtu test-bed", "link-speed test-bed"]
    );
    let whole = whole.exits(0).says("only this host's port is visible");
    assert_eq!(whole.cells("checks", &["verdict"]), ["pass", "not-applicable"]);
}

#[test]
fn a_cable_that_is_not_put_back_stops_the_run_and_loses_no_finding() {
    let bed = Bed::take();
    // The link comes back slower the first time, and not at all the second.
    let hooks = "expect.link = '25G'\nhooks.link_down = ['lab-hook', 'link_down']\n\
        hooks.link_up = ['sh', '-c', 'mkdir plugged && lab-hook link_up && lab-cable speed eth0 10000']";
    let script = "lunproof qualify $PLAN --only link/init --only session/login --out $OUT; status=$?
        rmdir plugged; lunproof cleanup; (exit $status)";
    let ended = bed.with_plan(&(srp("srp", LIO_SRP.address()) + hooks), script);
    bed.cable().set_speed(CABLE_MBIT).unwrap();
    let ended = ended.exits(1).says("a fault could not be undone");
    assert_eq!(ended.cells("findings", &["kind"]), ["link-speed", "host-fault"]);
    assert_eq!(ended.cells("checks", &["verdict"]), ["fail", "not-tested", "not-tested"]);
}

#[test]
fn a_cable_pulled_under_load_is_link_down_and_explains_the_stall() {
    let bed = Bed::take();
    let plan = srp("srp", LIO_SRP.address()) + &overwrite(LIO_SRP.luns[0]);
    // The load leaves the guest's one CPU time to pull the cable, and lasts until that is done.
    let plan = format!("[io]\nstall = '2s'\n{plan}[[workload]]\nread = 0\nsize = '1M'\nrate = 50\ntime = 0");
    let ended = std::thread::scope(|scope| {
        scope.spawn(|| {
            bed.sh("await_text 'at depth' pull.log; sleep 1");
            bed.cable().pull().unwrap();
            bed.sh("sleep 3");
            bed.cable().plug().unwrap();
            bed.sh("kill -INT $(cat pull.pid)");
        });
        let qualify = "lunproof qualify $PLAN --only workload --out $OUT 2> pull.log";
        bed.with_plan(&plan, &format!("(echo $BASHPID > pull.pid; exec {qualify})"))
    });
    // It is this host's own port that went down, so the target is not accused.
    let ended = ended.exits(3).says("began when the link on rxe0 port 1 went down");
    assert_eq!(ended.distinct("findings", &["kind", "blame"]), ["link-down host", "stall host"]);
    assert!(ended.figure("link_percent") > 0.0);
    let timeline = ended.record().timeline;
    assert!(
        timeline.iter().any(|it| it.topic == Topic::Link && it.text == "rxe0:1 reports \"port error\""),
        "{timeline:#?}"
    );
    // The session may go with the link, but the lab must not break it while the cable is still in.
    let first = timeline.iter().map(|it| it.topic).find(|it| matches!(it, Topic::Link | Topic::Session));
    assert_eq!(first, Some(Topic::Link), "{timeline:#?}");
}
