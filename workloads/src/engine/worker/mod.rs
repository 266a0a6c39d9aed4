//! The loop that each worker thread runs: finish, issue, submit, reap.

mod finish;
mod issue;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc::Sender;
use std::time::Duration;

use record::Verify;

use super::access::Mix;
use super::board::Panel;
use super::job::Task;
use super::lane::{Lane, Request, Times};
use super::meter::Meter;
use super::payload::Payload;
use super::{Activity, Clock, Completion, Notice, Operation, Queue, Scope, Shared, placement};
use crate::Pattern;

/// The data made or checked between two visits to the kernel. Keeping it small keeps buffers in the
/// CPU's cache, and bounds how long a completion waits unnoticed, which would be billed to the target.
const BATCH_BYTES: u32 = 128 << 10;
/// What even the smallest I/O counts for in a batch.
const LEAST_COST_BYTES: u32 = 2 << 10;
/// The oracle of this many granules fits the CPU's own cache.
const CACHED_GRANULES: u64 = 1 << 17;
/// How soon a waiting worker notices that it is told to stop.
const LONGEST_WAIT_NS: u64 = 50_000_000;
/// A paced worker wakes this early and polls, because waking late would be billed to the target.
const PACED_WAKE_EARLY_NS: u64 = 100_000;

struct Worker<'a, Q: Queue, C> {
    shared: &'a Shared<Q::Device>,
    notices: &'a Sender<Notice>,
    queue: Q,
    devices: Vec<Arc<Q::Device>>,
    paths_epoch: u32,
    clock: C,
    times: Times,
    style: Style,
    mix: Option<Mix>,
    payload: Payload,
    panel: Panel<'a>,
    meter: Meter<'a>,
    lanes: Vec<Lane<'a, Q::Device>>,
    /// The lanes that have a free slot and more to do.
    hungry: VecDeque<usize>,
    slots: Vec<Slot>,
    /// To be submitted next.
    staged: Vec<usize>,
    /// Reaped at that time, but not yet finished.
    reaped: VecDeque<(Completion, u64)>,
    /// What the completions of the current batch have cost. A diagnosis uses up the whole batch.
    finished_bytes: u32,
    busy_slots: usize,
    has_large_oracle: bool,
}

/// How the job's I/O is done.
#[derive(Clone, Copy, Default)]
struct Style {
    buffered: bool,
    fua: bool,
    /// Writes count towards the share that is verified.
    measured: bool,
    every_write: bool,
    paced: bool,
}

#[derive(Clone)]
struct Slot {
    lane: usize,
    device: usize,
    request: Request,
    granules: Range<usize>,
    step: Step,
    submitted_ns: u64,
}

/// Only `Requested` is the workload's own I/O, and only it is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    ReadBefore,
    Requested,
    ReadBack,
}

impl Slot {
    fn operation(&self) -> Operation {
        if self.step == Step::Requested { self.request.operation } else { Operation::Read }
    }
}

pub fn run<Q: Queue, C: Clock>(
    shared: &Shared<Q::Device>,
    index: usize,
    task: Task,
    clock: C,
    notices: &Sender<Notice>,
) {
    let worker = Worker::<Q, C>::prepare(shared, index, task, clock, notices);
    shared.stopped.fetch_or(worker.is_err(), Relaxed);
    shared.all_ready.wait();
    if let Err(error) = worker.and_then(Worker::work) {
        shared.stopped.store(true, Relaxed);
        _ = notices.send(Notice::Broken(error.to_string()));
    }
}

impl<'a, Q: Queue, C: Clock> Worker<'a, Q, C> {
    fn prepare(
        shared: &'a Shared<Q::Device>,
        index: usize,
        task: Task,
        clock: C,
        notices: &'a Sender<Notice>,
    ) -> io::Result<Self> {
        let job = &shared.job;
        let remark = |text: String| _ = notices.send(Notice::Remark(text));
        if let Some(node) = task.lanes.iter().find_map(|lane| *job.numa_nodes.get(lane.lun)?)
            && let Err(error) = placement::move_to_node(node)
        {
            remark(format!("workers are not on the adapter's NUMA node {node}: {error}"));
        }

        let paths_epoch = shared.paths_epoch.load(Acquire);
        let (mut lanes, mut slots, mut devices, mut buffer_bytes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for work in task.lanes {
            let (lun, claims) = (&shared.luns[work.lun], shared.claims[work.lun].as_ref());
            let (first_slot, device) = (slots.len(), devices.len());
            // Each path has a page cache of its own, and two of those would disagree.
            devices.extend(lun.paths().iter().take(if job.buffered { 1 } else { usize::MAX }).cloned());
            let step = Step::Requested;
            let idle = Slot {
                lane: lanes.len(),
                device,
                request: Request::FLUSH,
                granules: 0..0,
                step,
                submitted_ns: 0,
            };
            slots.resize(first_slot + work.depth, idle);
            buffer_bytes.resize(slots.len(), work.buffer_bytes);
            lanes.push(Lane::new(work, lun, claims, first_slot, device..devices.len()));
        }
        let queue = Q::open(&devices, &buffer_bytes)?;
        queue.handicap().map(remark);

        let (style, pattern) = match &job.activity {
            Activity::Measure(point) => {
                let (worker, every_write) = (&point.workers[index], job.verify == Verify::EveryWrite);
                let paced = point.rate_iops.is_some();
                (
                    Style { buffered: job.buffered, fua: worker.fua, measured: true, every_write, paced },
                    worker.pattern,
                )
            }
            Activity::Pass { scope: Scope::Unchecked | Scope::Written, .. } => {
                (Style::default(), Pattern::Stamped)
            }
            _ => (Style { buffered: job.buffered, ..Style::default() }, Pattern::Stamped),
        };
        let largest_bytes = buffer_bytes.iter().max().map_or(0, |&bytes| bytes as usize);
        Ok(Self {
            shared,
            notices,
            queue,
            devices,
            paths_epoch,
            times: Times {
                start_ns: 0,
                now_ns: 0,
                end_ns: u64::MAX,
                give_up_ns: job.give_up.as_nanos() as u64,
            },
            style,
            mix: task.mix,
            payload: Payload::new(pattern, largest_bytes, clock.now_ns() ^ (index as u64) << 48),
            clock,
            panel: shared.board.panel(index),
            meter: Meter::new(index, lanes.iter().map(|lane| lane.index), notices),
            has_large_oracle: lanes
                .iter()
                .filter(|lane| lane.oracle.is_some())
                .map(|lane| lane.lun.layout.granules())
                .sum::<u64>()
                > CACHED_GRANULES,
            hungry: (0..lanes.len()).collect(),
            lanes,
            staged: Vec::with_capacity(slots.len()),
            reaped: VecDeque::with_capacity(slots.len()),
            slots,
            finished_bytes: 0,
            busy_slots: 0,
        })
    }

    fn work(mut self) -> io::Result<()> {
        self.start_clock();
        loop {
            self.finish_batch();
            let is_issuing = self.is_issuing();
            let wake_ns =
                if is_issuing && !self.shared.paused.load(Relaxed) { self.issue_batch() } else { u64::MAX };
            if self.busy_slots == 0 && (!is_issuing || self.hungry.is_empty()) {
                self.meter.send(self.times.now_ns);
                return Ok(());
            }
            self.push_staged()?;
            self.submit_and_reap(if is_issuing { wake_ns.min(self.times.end_ns) } else { wake_ns })?;
        }
    }

    fn start_clock(&mut self) {
        let start_ns = *self.shared.start_ns.get_or_init(|| self.clock.now_ns());
        (self.times.start_ns, self.times.now_ns) = (start_ns, start_ns);
        let (ramp, time) = match &self.shared.job.activity {
            Activity::Measure(point) => (point.ramp, point.time),
            _ => (Duration::ZERO, None),
        };
        self.times.end_ns = time.map_or(u64::MAX, |time| start_ns + (ramp + time).as_nanos() as u64);
        self.meter.start(start_ns, ramp.as_nanos() as u64);
    }

    #[inline]
    fn is_issuing(&self) -> bool {
        self.times.now_ns < self.times.end_ns && !self.shared.stopped.load(Relaxed)
    }

    #[inline]
    fn submit_and_reap(&mut self, wake_ns: u64) -> io::Result<()> {
        let submitted_ns = self.clock.now_ns();
        for slot in self.staged.drain(..) {
            self.slots[slot].submitted_ns = submitted_ns;
            self.panel.begin(slot, submitted_ns);
        }
        let wake_ns = if self.style.paced { wake_ns.saturating_sub(PACED_WAKE_EARLY_NS) } else { wake_ns };
        let wait_ns = match self.reaped.is_empty() {
            true => {
                wake_ns.min(self.meter.second_ends_ns()).saturating_sub(submitted_ns).min(LONGEST_WAIT_NS)
            }
            false => 0,
        };
        self.panel.enter_kernel();
        self.queue.submit(Duration::from_nanos(wait_ns))?;
        let now_ns = self.clock.now_ns();
        self.panel.leave_kernel(now_ns);
        self.queue.reap(|completion| {
            self.panel.end(completion.slot);
            self.reaped.push_back((completion, now_ns));
        });
        self.times.now_ns = now_ns;
        self.meter.advance_to(self.reaped.front().map_or(now_ns, |&(_, reaped_ns)| reaped_ns));
        Ok(())
    }

    #[cold]
    fn adopt_new_paths(&mut self) -> io::Result<()> {
        self.paths_epoch = self.shared.paths_epoch.load(Acquire);
        for lane in &self.lanes {
            for (index, path) in lane.devices.clone().zip(lane.lun.paths().iter()) {
                self.queue.replace(index, path)?;
                self.devices[index] = path.clone();
            }
        }
        Ok(())
    }
}

#[inline]
fn cost(length: u32) -> u32 {
    length.max(LEAST_COST_BYTES)
}
