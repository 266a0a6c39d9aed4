//! Labs that the tests take turns in. Many tests mostly wait, so each test thread gets one.

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use lab::{CHAP, Extra, IserTarget, LIO_ALUA_SECOND, LIO_ISER, LIO_SRP, Lab, Lun, MUTUAL_CHAP, SHARED};

use crate::common::Ended;

const DEADLINE: Duration = Duration::from_secs(600);
/// open-iscsi keeps its records in the first on Debian 12, and in the second on Debian 13.
pub const ISCSI_FOLDERS: &str = "/etc/iscsi /var/lib/iscsi";
/// These start no program: that is so slow in a guest that polling with one would starve lunproof.
const WAITS: &str = r#"pause() { read -t 0.05 <> /dev/ptmx || true; }
await_file() { until [[ -e $1 ]]; do pause; done; }
await_text() { await_file $2; until [[ $(< $2) == *"$1"* ]]; do pause; done; }"#;

static IDLE: Mutex<Vec<Lab>> = Mutex::new(Vec::new());
static RUNS: AtomicU32 = AtomicU32::new(0);

/// A turn in a lab.
pub struct Bed(Option<Lab>);

impl Bed {
    pub fn take() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        Self(Some(idle.unwrap_or_else(|| Lab::boot(Path::new(env!("CARGO_BIN_EXE_lunproof"))).unwrap())))
    }

    /// Runs a script on the initiator, in a new shared folder where `$OUT` names a run folder for it to use.
    /// The host gets that folder without its evidence, whose many files are slow to share.
    pub fn attempt(&self, script: &str) -> Ended {
        let name = format!("run{}", RUNS.fetch_add(1, Relaxed));
        let whole = format!(
            "{WAITS}\ncd /tmp; OUT={name}; set -o pipefail; ({script}\n); status=$?
            [ ! -d $OUT ] || {{ rm -rf $OUT/evidence; cp -r $OUT {SHARED}; }}; exit $status"
        );
        let lab::Output { status, stdout, stderr } = self.initiator().run(&whole, DEADLINE).unwrap();
        Ended { status, stdout, stderr, out: self.shared_dir().join(name) }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.attempt(&format!("set -e\n{script}")).exits(0).stdout
    }

    /// The output of a script on the target, which must succeed.
    #[track_caller]
    pub fn on_target(&self, script: &str) -> String {
        let output = self.target().run(script, DEADLINE).unwrap();
        assert_eq!(output.status, 0, "{script}\n{output:?}");
        output.stdout
    }

    /// Runs a command that logs in, and makes sure that it leaves the host as it found it.
    #[track_caller]
    pub fn tidily(&self, command: &str) -> Ended {
        // Only builtins, since programs are slow to start.
        let traces = format!(
            "shopt -s dotglob globstar nullglob
            printf '%s\\n' /sys/class/{{iscsi_session,srp_remote_ports,scsi_host}}/* /sys/block/* /var/lib/lunproof/*undo*
            for folder in {ISCSI_FOLDERS}; do printf '%s\\n' $folder/*/**/*; done"
        );
        let ended = self.attempt(&format!(
            r#"before=$({traces}); {command}; status=$?; after=$({traces})
            [[ $before == "$after" ]] || {{ diff <(echo "$before") <(echo "$after"); exit 99; }}; exit $status"#
        ));
        assert_ne!(ended.status, 99, "left behind:\n{}{}", ended.stderr, ended.stdout);
        ended
    }

    /// `command` runs the plan as `$PLAN`. Its suite is much shortened.
    #[track_caller]
    pub fn with_plan(&self, plan: &str, command: &str) -> Ended {
        let name = format!("plan{}.toml", RUNS.fetch_add(1, Relaxed));
        fs::write(self.shared_dir().join(&name), format!("time_scale = 0.03\nworking_set = '16M'\n{plan}"))
            .unwrap();
        self.tidily(&format!("PLAN={SHARED}/{name}; {command}"))
    }

    #[track_caller]
    pub fn qualify(&self, plan: &str, flags: &str) -> Ended {
        self.with_plan(plan, &format!("lunproof qualify $PLAN --out $OUT {flags}"))
    }

    /// The table of the target with two controllers, with these further keys.
    pub fn alua(&self, keys: &str) -> String {
        let target = self.add_target(Extra::Alua).unwrap();
        let paths = [target.address().to_string(), LIO_ALUA_SECOND.to_string()]
            .map(|it| format!("[[target.path]]\naddress = '{it}'\n"));
        iser("alua", target).replace("address =", "#") + &overwrite_all(target.luns) + keys + &paths.concat()
    }

    /// The host's own session to LIO's iSER target, made without lunproof.
    pub fn own_iser_session(&self) -> OwnSession<'_> {
        let node = format!("iscsiadm -m node -T {} -p {} -I iser", LIO_ISER.iqn, LIO_ISER.address());
        self.sh(&format!("{node} -o new; {node} --login"));
        OwnSession { bed: self, logout: format!("{node} --logout; {node} -o delete") }
    }
}

impl Deref for Bed {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl Drop for Bed {
    /// A failed test may have left anything behind, so the next gets a new lab.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "initiator:\n{}\ntarget:\n{}",
                self.initiator().console_tail(),
                self.target().console_tail()
            );
        } else {
            IDLE.lock().unwrap().extend(self.0.take());
        }
    }
}

pub struct OwnSession<'a> {
    bed: &'a Bed,
    logout: String,
}

impl OwnSession<'_> {
    pub fn disk(&self, lun: Lun) -> String {
        let find = format!("grep -l {} /sys/block/*/device/wwid | cut -d/ -f4 | head -1", lun.wwid);
        format!(
            "/dev/{}",
            self.bed.sh(&format!("until [ -b /dev/\"$({find})\" ]; do sleep 0.1; done; {find}")).trim()
        )
    }
}

impl Drop for OwnSession<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.bed.sh(&self.logout);
        }
    }
}

/// A command that succeeds if both CHAP secrets are absent. `! grep` would also succeed if it could not look.
pub fn no_secret_in(paths: &str) -> String {
    format!("{{ grep -r -e {} -e {} {paths}; [ $? = 1 ]; }}", CHAP.secret, MUTUAL_CHAP.secret)
}

/// A `[[target]]` table, to which more keys can be appended.
pub fn srp(name: &str, address: impl std::fmt::Display) -> String {
    format!(
        "\n[[target]]\nname = '{name}'\nprotocol = 'srp'\naddress = '{address}'\nid_ext = '{}'\nioc_guid = '{}'\n",
        LIO_SRP.id_ext, LIO_SRP.ioc_guid
    )
}

pub fn iser(name: &str, target: IserTarget) -> String {
    format!(
        "\n[[target]]\nname = '{name}'\nprotocol = 'iser'\naddress = '{}'\niqn = '{}'\n",
        target.address(),
        target.iqn
    )
}

pub fn overwrite(lun: Lun) -> String {
    overwrite_all(&[lun])
}

pub fn overwrite_all(luns: &[Lun]) -> String {
    format!("overwrite = {:?}\n", Vec::from_iter(luns.iter().map(|lun| lun.wwid)))
}
