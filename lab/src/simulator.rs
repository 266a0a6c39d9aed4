//! An InfiniBand fabric without hardware: ibsim, managed by the real OpenSM. It carries management datagrams only.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::Signal;

use crate::error::{Context, Error, Result, tail};
use crate::image::{self, Image};
use crate::process::{Daemon, tethered};
use crate::workdir::{WorkDir, cache_dir};

const DEADLINE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PROMPT: &[u8] = b"sim> ";
/// ibsim would take the rest for a second command.
const LONGEST_LINE: usize = 125;
/// In the middle, so that a later manager can rank above or below it.
const FIRST_PRIORITY: u8 = 8;

/// By default OpenSM enables every width and speed, which would repair the links that a topology degrades.
/// ibsim drops the answers to a standby's traps, so each keeps a place on the wire, and the usual four would silence it.
/// With one thread, a manager answers in the order in which it is asked.
const MANAGER_CONFIG: &str = "force_link_speed 0\nforce_link_speed_ext 0\nforce_link_width 0\nfdr10 0\n\
    sweep_interval 2\nsminfo_polling_timeout 500\npolling_retry_number 3\npartition_config_file partitions.conf\n\
    max_wire_smps 128\nsingle_thread TRUE\n";

pub struct Simulator {
    // Dropped in this order: the clients, their server, and the folder of both.
    managers: Mutex<BTreeMap<String, Daemon>>,
    console: Mutex<UnixStream>,
    _ibsim: Daemon,
    place: Place,
    /// The GUID of each node's first port.
    guids: BTreeMap<String, u64>,
}

struct Place {
    packages: PathBuf,
    work: WorkDir,
}

impl Place {
    fn prepare(&self, mut command: Command) -> Command {
        let (libraries, dir) = (self.packages.join("lib/x86_64-linux-gnu"), self.work.path());
        let before = |ours: &[PathBuf], variable| {
            let theirs = env::var_os(variable).filter(|it| !it.is_empty());
            env::join_paths(ours.iter().cloned().chain(theirs.iter().flat_map(env::split_paths)))
                .unwrap_or_default()
        };
        command
            .env("PATH", before(&[self.packages.join("sbin"), self.packages.join("bin")], "PATH"))
            .env("LD_LIBRARY_PATH", before(&[libraries.join("umad2sim"), libraries], "LD_LIBRARY_PATH"))
            .env("IBSIM_SOCKNAME", dir.file_name().unwrap_or_default())
            // With this set, a client would look for a simulator on the network.
            .env_remove("IBSIM_SERVER_NAME")
            // Each client makes its imitation of sysfs here.
            .current_dir(dir);
        command
    }

    fn as_node(&self, host: &str, command: Command) -> Command {
        let mut command = self.prepare(command);
        command.env("LD_PRELOAD", "libumad2sim.so").env("SIM_HOST", host);
        command
    }

    fn log(&self, name: &str) -> PathBuf {
        self.work.path().join(name).with_extension("log")
    }

    fn failure(&self, complaint: impl Into<String>, log: &str) -> Error {
        Error::Simulator { complaint: complaint.into(), log: tail(&self.log(log)) }
    }
}

impl Simulator {
    /// Takes ibsim's topology text, starts OpenSM on its first host, and returns when the ports are Active.
    pub fn start(topology: &str) -> Result<Self> {
        let cache = cache_dir()?;
        let work = WorkDir::create(&cache)?;
        let packages = Image::obtain(&image::SIMULATOR, &cache, &work.path().join("image"))?.packages();
        let place = Place { packages, work };
        let (ibsim, console) = Self::spawn(&place, topology).context("start ibsim")?;
        read_to_prompt(&console).map_err(|_| place.failure("did not start", "ibsim"))?;
        let mut sim = Self {
            managers: Mutex::default(),
            console: console.into(),
            _ibsim: ibsim,
            place,
            guids: BTreeMap::new(),
        };
        let mut first_host = None;
        for node in sim.ask("Dump")?.split("\n\n") {
            let Some(name) = node.split('"').nth(1) else { continue };
            let Some((guid, port)) = node.lines().find_map(|line| line.split_once("\t[")) else { continue };
            sim.guids.extend(u64::from_str_radix(guid, 16).map(|guid| (name.to_owned(), guid)));
            // A client is always attached to its node's first port.
            let is_cabled_host = !node.starts_with("Switch") && port.contains("/LinkUp");
            first_host = first_host.or(is_cabled_host.then(|| name.to_owned()));
        }
        let host =
            first_host.ok_or_else(|| sim.place.failure("has no host with a cable on port 1", "ibsim"))?;
        sim.start_manager(&host, FIRST_PRIORITY)?;
        Ok(sim)
    }

    fn spawn(place: &Place, topology: &str) -> io::Result<(Daemon, UnixStream)> {
        fs::write(place.work.path().join("topology"), format!("{topology}\n"))?;
        fs::write(place.work.path().join("opensm.conf"), MANAGER_CONFIG)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(DEADLINE))?;
        let mut command = place.prepare(tethered("ibsim"));
        command.args(["-s", "topology"]).stderr(File::create(place.log("ibsim"))?);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok((Daemon::spawn(command)?, ours))
    }

    /// A command that runs as that node, in [`dir`](Self::dir). Its `PATH` has infiniband-diags.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        // If ibsim has ended, the command's own failure will say so.
        let _ = self.evict_the_dead();
        self.place.as_node(host, Command::new(program))
    }

    /// Types a line at ibsim's console. After `Link` or `ReLink`, it waits for a running manager to activate the link.
    pub fn console(&self, line: &str) -> Result<()> {
        let answer = self.ask(line)?;
        let verb = line.split_whitespace().next().unwrap_or_default().to_lowercase();
        if (answer.starts_with('#') && verb != "dump") || answer.contains("unknown - skipped") {
            return Err(Error::Simulator { complaint: format!("refused {line:?}"), log: answer });
        }
        let is_managed = !self.managers.lock().expect("no panic while held").is_empty();
        if is_managed && ["link", "relink"].contains(&verb.as_str()) { self.await_active() } else { Ok(()) }
    }

    /// Starts OpenSM, and returns when it is master or standby. The first one has priority 8, of 0 to 15.
    pub fn start_manager(&self, host: &str, priority: u8) -> Result<()> {
        let Some(guid) = self.guids.get(host) else {
            return Err(self.place.failure(format!("has no node {host:?}"), "ibsim"));
        };
        self.stop_manager(host)?;
        let (name, action) = (format!("opensm-{guid:x}"), format!("start OpenSM on {host}"));
        let state = self.dir().join(&name);
        fs::create_dir_all(&state).context(&action)?;
        let mut command = self.place.as_node(host, tethered("opensm"));
        command.env("OSM_CACHE_DIR", &state).env("OSM_TMP_DIR", &state);
        command.args([
            "--config",
            "opensm.conf",
            "--log_file",
            "stdout",
            "--priority",
            &priority.to_string(),
        ]);
        let log = File::create(self.place.log(&name)).context(&action)?;
        command.stdout(log.try_clone().context(&action)?).stderr(log);
        let daemon = Daemon::spawn(command).context(&action)?;
        self.managers.lock().expect("no panic while held").insert(host.to_owned(), daemon);
        self.wait(&format!("has no working subnet manager on {host}"), &name, || {
            let answer = self.poll_manager(host)?;
            Ok(answer.contains("SMINFO_MASTER") || answer.contains("SMINFO_STANDBY"))
        })?;
        self.await_active()
    }

    /// Kills the manager on `host`, if there is one. A standby takes over about two seconds later.
    pub fn stop_manager(&self, host: &str) -> Result<()> {
        let mut managers = self.managers.lock().expect("no panic while held");
        let Some(victim) = managers.remove(host) else { return Ok(()) };
        // ibsim times out no request that it has delivered, and OpenSM finishes no sweep while one is unanswered.
        // So the others are held still, and the victim works off its queue, which ends with our own poll.
        managers.values().for_each(|other| other.signal(Signal::SIGSTOP));
        let drained = self.poll_manager(host);
        drop(victim);
        let evicted = self.evict_the_dead();
        managers.values().for_each(|other| other.signal(Signal::SIGCONT));
        drained.and(evicted)
    }

    fn poll_manager(&self, host: &str) -> Result<String> {
        let answer = self.command(host, "sminfo").args(["-D", "0"]).output().context("run sminfo")?;
        Ok(String::from_utf8_lossy(&answer.stdout).into_owned())
    }

    /// That of the node's first port. Panics if the topology has no such node.
    pub fn guid(&self, node: &str) -> u64 {
        *self.guids.get(node).unwrap_or_else(|| panic!("the topology has no node {node:?}"))
    }

    /// A private folder, removed with the simulator. A manager reads `partitions.conf` from it when it starts.
    pub fn dir(&self) -> &Path {
        self.place.work.path()
    }

    fn ask(&self, line: &str) -> Result<String> {
        if line.len() > LONGEST_LINE || line.contains('\n') {
            return Err(Error::Simulator {
                complaint: format!("takes one line of {LONGEST_LINE} bytes"),
                log: line.to_owned(),
            });
        }
        let mut console = self.console.lock().expect("no panic while held");
        let answer =
            console.write_all(format!("{line}\n").as_bytes()).and_then(|()| read_to_prompt(&console));
        answer.map_err(|error| self.place.failure(format!("did not answer {line:?} ({error})"), "ibsim"))
    }

    /// ibsim has room for ten clients, and does not notice when one is killed.
    fn evict_the_dead(&self) -> Result<()> {
        for line in self.ask("Attached")?.lines() {
            if let ["Client", client, "pid", pid, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                && !Path::new("/proc").join(pid).exists()
            {
                self.ask(&format!("X {}", client.trim_end_matches(':')))?;
            }
        }
        Ok(())
    }

    fn await_active(&self) -> Result<()> {
        self.wait("has ports that no subnet manager activates", "ibsim", || {
            let ports = self.ask("Dump")?;
            Ok(ports
                .lines()
                .all(|line| !line.contains("/LinkUp") || line.contains("Active/") || line.contains("\t[0]")))
        })
    }

    fn wait(&self, complaint: &str, log: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if started.elapsed() > DEADLINE {
                return Err(self.place.failure(complaint, log));
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

fn read_to_prompt(mut console: &UnixStream) -> io::Result<String> {
    let (mut text, mut chunk) = (Vec::new(), [0; 4096]);
    while !text.ends_with(PROMPT) {
        match console.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => text.extend(&chunk[..length]),
        }
    }
    Ok(String::from_utf8_lossy(&text[..text.len() - PROMPT.len()]).into_owned())
}
