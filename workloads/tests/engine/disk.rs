//! A seeded, sparse disk on a simulated clock. It completes I/O in any order, and does what it is told wrong.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lunproof_workloads::engine::{Clock, Completion, Io, Operation, Queue};
use lunproof_workloads::{Device, SECTOR};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

pub const STEP_NS: u64 = 100_000;
pub const EPOCH_UNIX_NS: u64 = 1_700_000_000_000_000_000;

#[derive(Clone, Default)]
pub struct FakeClock(Arc<AtomicU64>);

impl Clock for FakeClock {
    fn now_ns(&self) -> u64 {
        self.0.load(Relaxed) + 1
    }

    fn to_unix_ns(&self, now_ns: u64) -> u64 {
        EPOCH_UNIX_NS + now_ns
    }
}

#[derive(Clone, Default)]
pub struct Medium {
    sectors: HashMap<u64, [u8; SECTOR]>,
    /// Its true size, if addresses wrap.
    pub wraps_at: Option<u64>,
}

impl Medium {
    fn places(&self, offset: u64) -> impl Iterator<Item = u64> + use<> {
        let wraps_at = self.wraps_at.unwrap_or(u64::MAX);
        (offset..).step_by(SECTOR).map(move |offset| offset % wraps_at)
    }

    pub fn read(&self, offset: u64, length: usize) -> Vec<u8> {
        let sector = |place| self.sectors.get(&place).copied().unwrap_or([0; SECTOR]);
        self.places(offset).take(length / SECTOR).map(sector).collect::<Vec<_>>().into_flattened()
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        self.sectors.extend(self.places(offset).zip(data.as_chunks().0.iter().copied()));
    }
}

/// Takes an I/O over and gives its result, or leaves it to be done honestly.
pub type Meddler = Box<dyn FnMut(&mut Medium, &Io, &mut [u8]) -> Option<i32> + Send>;

pub struct State {
    pub medium: Medium,
    /// What would survive a loss of power, if that is being simulated.
    pub durable: Option<Medium>,
    pub meddler: Option<Meddler>,
    /// Each I/O with the time at which it was pushed.
    pub issued: Vec<(u64, Io)>,
    pub most_in_flight: usize,
    /// The blocking reads between one look at the queue and the next.
    pub blocking_reads: Vec<usize>,
    /// How often a write was in flight together with another I/O on the same bytes.
    pub conflicts: usize,
    /// Completes nothing while set.
    pub hangs: bool,
    /// Completes everything at the next step, in order.
    pub prompt: bool,
    in_flight: Vec<(Range<u64>, Operation)>,
    random: Xoshiro256PlusPlus,
}

#[derive(Clone)]
pub struct Disk {
    state: Arc<Mutex<State>>,
    clock: FakeClock,
}

impl Disk {
    pub fn seeded(seed: u64, clock: &FakeClock) -> Self {
        let state = State {
            medium: Medium::default(),
            durable: None,
            meddler: None,
            issued: Vec::new(),
            most_in_flight: 0,
            blocking_reads: vec![0],
            conflicts: 0,
            hangs: false,
            prompt: false,
            in_flight: Vec::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        };
        Self { state: Arc::new(state.into()), clock: clock.clone() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn meddle(&self, meddler: impl FnMut(&mut Medium, &Io, &mut [u8]) -> Option<i32> + Send + 'static) {
        self.state().meddler = Some(Box::new(meddler));
    }
}

impl Device for Disk {
    fn read_direct(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut state = self.state();
        *state.blocking_reads.last_mut().unwrap() += 1;
        Ok(state.medium.read(offset, length))
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    fn is_own_fault(&self, errno: i32) -> bool {
        errno == libc::ENOMEM
    }
}

pub fn bytes(io: &Io) -> Range<u64> {
    io.offset..io.offset + u64::from(io.length)
}

pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

impl State {
    fn begin(&mut self, io: Io, now_ns: u64) {
        let conflicts = |(other, operation): &&(Range<u64>, Operation)| {
            overlap(other, &bytes(&io)) && [io.operation, *operation].contains(&Operation::Write)
        };
        self.conflicts += self.in_flight.iter().filter(conflicts).count();
        self.in_flight.push((bytes(&io), io.operation));
        self.most_in_flight = self.most_in_flight.max(self.in_flight.len());
        self.issued.push((now_ns, io));
    }

    fn try_finish(&mut self, io: &Io, buffer: &mut [u8]) -> Option<i32> {
        if self.hangs || (!self.prompt && !self.random.next_u32().is_multiple_of(3)) {
            return None;
        }
        let known = self.in_flight.iter().position(|known| *known == (bytes(io), io.operation)).unwrap();
        self.in_flight.swap_remove(known);
        if let Some(result) = self.meddler.as_mut().and_then(|meddle| meddle(&mut self.medium, io, buffer)) {
            return Some(result);
        }
        match (io.operation, &mut self.durable) {
            (Operation::Read, _) => buffer.copy_from_slice(&self.medium.read(io.offset, buffer.len())),
            (Operation::Write, durable) => {
                self.medium.write(io.offset, buffer);
                durable.iter_mut().filter(|_| io.fua).for_each(|durable| durable.write(io.offset, buffer));
            }
            (Operation::Flush, durable) => durable.iter_mut().for_each(|it| it.clone_from(&self.medium)),
        }
        Some(io.length as i32)
    }
}

pub struct FakeQueue {
    disks: Vec<Arc<Disk>>,
    buffers: Vec<Vec<u8>>,
    pending: Vec<(Io, Arc<Disk>)>,
    done: Vec<Completion>,
}

impl Queue for FakeQueue {
    type Device = Disk;

    fn open(devices: &[Arc<Disk>], buffer_bytes: &[u32]) -> io::Result<Self> {
        let buffers = buffer_bytes.iter().map(|&bytes| vec![0; bytes as usize]).collect();
        Ok(Self { disks: devices.to_vec(), buffers, pending: Vec::new(), done: Vec::new() })
    }

    fn handicap(&self) -> Option<String> {
        None
    }

    fn replace(&mut self, index: usize, device: &Arc<Disk>) -> io::Result<()> {
        self.disks[index] = device.clone();
        Ok(())
    }

    fn buffer(&mut self, slot: usize) -> &mut [u8] {
        assert!(self.pending.iter().all(|(io, _)| io.slot != slot));
        &mut self.buffers[slot]
    }

    fn push(&mut self, io: Io) -> io::Result<()> {
        let disk = &self.disks[io.device];
        disk.state().begin(io, disk.clock.now_ns());
        self.pending.push((io, disk.clone()));
        Ok(())
    }

    fn submit(&mut self, wait: Duration) -> io::Result<()> {
        let is_idle = self.pending.iter().all(|(_, disk)| disk.state().hangs);
        // A worker that waits for another must not use up the run while the other is off the CPU.
        let awaits_another =
            self.pending.is_empty() && self.disks.iter().any(|disk| !disk.state().in_flight.is_empty());
        let step_ns = match is_idle {
            true if awaits_another => 1,
            true => (wait.as_nanos() as u64).max(1000),
            false => STEP_NS,
        };
        self.disks[0].clock.0.fetch_add(step_ns, Relaxed);
        self.pending.retain(|(io, disk)| {
            let result = disk.state().try_finish(io, &mut self.buffers[io.slot][..io.length as usize]);
            self.done.extend(result.map(|result| Completion { slot: io.slot, result }));
            result.is_none()
        });
        // Lets workers interleave even on one CPU.
        std::thread::yield_now();
        Ok(())
    }

    fn reap(&mut self, each: impl FnMut(Completion)) {
        self.disks[0].state().blocking_reads.push(0);
        self.done.drain(..).for_each(each);
    }
}
