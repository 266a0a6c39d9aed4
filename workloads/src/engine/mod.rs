//! The I/O engine: a handle on worker threads, each with a queue of its own.

mod access;
mod board;
mod claims;
mod job;
mod lane;
mod meter;
mod pass;
mod payload;
mod placement;
mod positions;
mod probe;
mod queue;
mod readings;
mod ring;
mod uring;
mod worker;

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::{Deserialize, Serialize};

pub use board::{Board, BoardAddress, Pending};
pub use job::{Activity, Job, Scope};
pub use meter::Tick;
pub use queue::{Clock, Completion, Io, Monotonic, Queue};
pub use readings::Readings;
pub use ring::Ring;
pub use uring::Lack;

pub use crate::device::Operation;
use crate::integrity::{Evidence, Ledger, Listing, Oracle, Tag};
use crate::{Geometry, Layout, OpenFile};
use claims::Claims;

/// A LUN as the engine knows it. It outlives jobs, and so do its oracle and its anomalies.
pub struct Lun<D> {
    pub tag: Tag,
    pub geometry: Geometry,
    pub layout: Layout,
    /// Without one, nothing is checked.
    pub oracle: Option<Oracle>,
    paths: Mutex<Vec<Arc<D>>>,
    ledger: Mutex<Ledger>,
    /// How many reads of other places diagnoses have made.
    looks: AtomicU32,
}

impl<D> Lun<D> {
    pub fn new(tag: Tag, geometry: Geometry, layout: Layout, oracle: Option<Oracle>, paths: Vec<D>) -> Self {
        let paths = Mutex::new(paths.into_iter().map(Arc::new).collect());
        Self { tag, geometry, layout, oracle, paths, ledger: Mutex::default(), looks: 0.into() }
    }

    /// All the anomalies so far and the new evidence, if anything has changed since the last call.
    pub fn news(&self) -> Option<(Listing, Vec<(u32, Evidence)>)> {
        self.ledger().news()
    }

    fn ledger(&self) -> std::sync::MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("no thread panics with the ledger in hand")
    }

    fn paths(&self) -> std::sync::MutexGuard<'_, Vec<Arc<D>>> {
        self.paths.lock().expect("no thread panics with the paths in hand")
    }
}

/// What workers tell the handle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Tick(Tick),
    /// The job's first mismatch, sent before anything is read again.
    Mismatch {
        lun: usize,
        offset: u64,
    },
    /// Something that a reader of the figures should know.
    Remark(String),
    /// This host could not run the job.
    Broken(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Since the last snapshot.
    pub notices: Vec<Notice>,
    pub finished: bool,
}

/// What the workers of one job share.
struct Shared<D> {
    job: Job,
    luns: Arc<[Lun<D>]>,
    /// For each LUN that the job both writes and checks.
    claims: Vec<Option<Claims>>,
    board: Board,
    all_ready: Barrier,
    start_ns: OnceLock<u64>,
    stopped: AtomicBool,
    paused: AtomicBool,
    mismatched: AtomicBool,
    /// Counts the replacements of paths.
    paths_epoch: AtomicU32,
}

/// A running job. Dropping it stops the workers, but does not wait for them.
pub struct Engine<D> {
    shared: Arc<Shared<D>>,
    notices: Receiver<Notice>,
}

impl Engine<OpenFile> {
    /// Not generic, so that the I/O loop is compiled in this crate, which every profile optimises in full.
    pub fn start_on_io_uring(job: Job, luns: Arc<[Lun<OpenFile>]>) -> io::Result<Self> {
        Self::start::<Ring>(job, luns, Monotonic::default())
    }
}

impl<D: crate::Device> Engine<D> {
    pub fn start<Q: Queue<Device = D>>(job: Job, luns: Arc<[Lun<D>]>, clock: impl Clock) -> io::Result<Self> {
        if matches!(job.activity, Activity::Measure(_)) && !job.continues {
            luns.iter().filter_map(|lun| lun.oracle.as_ref()).for_each(Oracle::forget_unchecked);
        }
        let tasks = job.tasks(&luns);
        let shared = Arc::new(Shared {
            claims: luns.iter().enumerate().map(|(index, lun)| Claims::for_job(&job, index, lun)).collect(),
            board: Board::create(tasks.iter().map(job::Task::slots))?,
            all_ready: Barrier::new(tasks.len()),
            start_ns: OnceLock::new(),
            stopped: false.into(),
            paused: false.into(),
            mismatched: false.into(),
            paths_epoch: 0.into(),
            job,
            luns,
        });
        let (sender, notices) = mpsc::channel();
        let engine = Self { shared, notices };
        for (index, task) in tasks.into_iter().enumerate() {
            let (shared, sender, clock) = (engine.shared.clone(), sender.clone(), clock.clone());
            let work = move || worker::run::<Q, _>(&shared, index, task, clock, &sender);
            thread::Builder::new().name(format!("worker-{index}")).spawn(work)?;
        }
        Ok(engine)
    }

    /// Gathers notices for `wait`, or until the job ends or finds its first mismatch.
    pub fn snapshot(&self, wait: Duration) -> Snapshot {
        let (deadline, mut notices) = (Instant::now() + wait, Vec::new());
        while !matches!(notices.last(), Some(Notice::Mismatch { .. })) {
            match self.notices.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(notice) => notices.push(notice),
                Err(error) => return Snapshot { notices, finished: error == RecvTimeoutError::Disconnected },
            }
        }
        Snapshot { notices, finished: false }
    }

    /// Shows the I/O in flight, to this process or to another.
    pub fn board(&self) -> &Board {
        &self.shared.board
    }

    /// While paused, nothing new is issued, and the clock runs on.
    pub fn set_paused(&self, paused: bool) {
        self.shared.paused.store(paused, Relaxed);
    }

    /// Sends later I/O on one path of a LUN to a new descriptor, as after a relogin.
    pub fn replace_path(&self, lun: usize, path: usize, device: D) {
        self.shared.luns[lun].paths()[path] = Arc::new(device);
        self.shared.paths_epoch.fetch_add(1, Release);
    }

    /// Issues nothing more. The job finishes when the I/O in flight has.
    pub fn stop(&self) {
        self.shared.stopped.store(true, Relaxed);
    }
}

impl<D> Drop for Engine<D> {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Relaxed);
    }
}
