//! Host processes that cannot outlive their owner.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A command whose process the kernel kills when the thread that spawned it ends, however that comes about.
pub(crate) fn tethered(program: &str) -> Command {
    // The shell covers the moment before setpriv has asked for the signal.
    const UNLESS_ORPHANED: &str = r#"[ "$PPID" = "$0" ] && exec "$@""#;
    let mut command = Command::new("setpriv");
    command.args([
        "--pdeathsig",
        "KILL",
        "sh",
        "-c",
        UNLESS_ORPHANED,
        &std::process::id().to_string(),
        program,
    ]);
    command.stdin(Stdio::null());
    command
}

/// A [`tethered`] process that lives until it is dropped, whichever thread started it.
pub(crate) struct Daemon {
    child: Child,
    _keeps_thread_alive: mpsc::Sender<()>,
}

impl Daemon {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        // Ctrl-C is for the owner, who may still need the process to save its results.
        command.process_group(0);
        let (keep_alive, dropped) = mpsc::channel();
        let (report, spawned) = mpsc::channel();
        thread::Builder::new().name("lab-tether".into()).spawn(move || {
            let child = command.spawn();
            // Our copies of the child's sockets would hide its death from their peers.
            drop(command);
            let _ = report.send(child);
            let _ = dropped.recv();
        })?;
        let child = spawned.recv().map_err(io::Error::other)??;
        Ok(Self { child, _keeps_thread_alive: keep_alive })
    }

    /// Cannot fail: the process is ours, and is not reaped before the drop.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.child.id().cast_signed()), signal);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
