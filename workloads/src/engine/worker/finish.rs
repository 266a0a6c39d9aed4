//! Dealing with completed I/O.

use std::sync::atomic::Ordering::Relaxed;

use super::{BATCH_BYTES, Step, Worker, cost};
use crate::engine::lane::Source;
use crate::engine::probe::Prober;
use crate::engine::{Clock, Completion, Notice, Operation, Queue};
use crate::integrity::{Cause, Oracle, diagnose};
use crate::{Device, SECTOR};

impl<Q: Queue, C: Clock> Worker<'_, Q, C> {
    #[inline]
    pub(super) fn finish_batch(&mut self) {
        self.finished_bytes = 0;
        while self.finished_bytes < BATCH_BYTES
            && let Some((Completion { slot, result }, reaped_ns)) = self.reaped.pop_front()
        {
            self.meter.advance_to(reaped_ns);
            let length = self.slots[slot].request.length;
            self.finished_bytes += cost(length);
            let next_step = match result == length as i32 || self.read_rest(slot, result) {
                true => self.succeed(slot, reaped_ns),
                false => self.fail(slot, result, reaped_ns),
            };
            match next_step {
                Some(step) => {
                    self.slots[slot].step = step;
                    self.staged.push(slot);
                }
                None => self.free(slot),
            }
        }
    }

    #[inline]
    fn succeed(&mut self, index: usize, reaped_ns: u64) -> Option<Step> {
        let slot = &self.slots[index];
        let (lane, meter) = (&mut self.lanes[slot.lane], &mut self.meter.lanes[slot.lane]);
        let (request, granules, oracle) = (&slot.request, slot.granules.clone(), lane.oracle);
        lane.succeeded();
        if slot.step != Step::Requested {
            let comes_first = slot.step == Step::ReadBefore;
            self.check(index, oracle?);
            return (comes_first && self.is_issuing()).then_some(Step::Requested);
        }
        if let (true, Source::Access(stream)) = (request.wants_reply, &mut lane.source) {
            stream.reply_to(request);
        }
        let latency_ns = reaped_ns - if request.due_ns == 0 { slot.submitted_ns } else { request.due_ns };
        match request.operation {
            Operation::Read => {
                meter.reads.record(request.length, latency_ns);
                self.check(index, oracle?);
                None
            }
            Operation::Write => {
                meter.writes.record(request.length, latency_ns);
                meter.checking.acknowledged_bytes += u64::from(request.length);
                oracle?.acknowledge(granules.clone(), self.style.fua, self.style.measured);
                lane.await_flush(oracle?, granules.clone());
                // A later, smaller write could erase the evidence that this one was torn.
                (self.style.every_write && granules.len() > 1).then_some(Step::ReadBack)
            }
            Operation::Flush => {
                lane.end_flush(true);
                None
            }
        }
    }

    /// /dev/zero cuts a read short when another thread wants the CPU. io_uring carries on only with storage.
    #[cold]
    fn read_rest(&mut self, index: usize, result: i32) -> bool {
        let slot = &self.slots[index];
        let device = &self.devices[slot.device];
        if result <= 0 || device.is_storage() || slot.operation() != Operation::Read {
            return false;
        }
        let rest = &mut self.queue.buffer(index)[result as usize..slot.request.length as usize];
        let read = device.read_direct(slot.request.offset + result as u64, rest.len());
        read.map(|data| rest.copy_from_slice(&data)).is_ok()
    }

    #[cold]
    fn fail(&mut self, index: usize, result: i32, reaped_ns: u64) -> Option<Step> {
        let slot = &self.slots[index];
        let (lane, operation, bytes) = (&mut self.lanes[slot.lane], slot.operation(), slot.request.bytes());
        if operation == Operation::Flush {
            lane.end_flush(false);
            if !self.devices[slot.device].is_storage() {
                return None;
            }
        }
        lane.failed(reaped_ns);
        self.meter.lanes[slot.lane].checking.errors += 1;
        match u32::try_from(result) {
            Ok(done_bytes) => lane.lun.ledger().add(
                Cause::Short { operation, asked_bytes: slot.request.length, done_bytes },
                bytes,
                None,
            ),
            Err(_) => lane.lun.report_failure(&self.devices[slot.device], operation, bytes, -result),
        }
        None
    }

    #[inline]
    fn free(&mut self, index: usize) {
        let slot = &self.slots[index];
        let lane = &mut self.lanes[slot.lane];
        lane.release(slot.granules.clone());
        if lane.free_slots.is_empty() {
            self.hungry.push_back(slot.lane);
        }
        lane.free_slots.push(index);
        self.busy_slots -= 1;
    }

    #[inline]
    fn check(&mut self, index: usize, oracle: &Oracle) {
        let slot = &self.slots[index];
        let data = &self.queue.buffer(index)[..slot.request.length as usize];
        if slot.step == Step::ReadBefore {
            oracle.note_old_contents(slot.granules.clone(), data);
        }
        if !oracle.check(
            slot.granules.clone(),
            slot.request.offset,
            data,
            self.style.buffered && slot.step == Step::Requested,
            &mut self.meter.lanes[slot.lane].checking,
        ) {
            self.investigate(index, oracle);
        }
    }

    #[cold]
    fn investigate(&mut self, index: usize, oracle: &Oracle) {
        // A diagnosis blocks, so it ends the batch. Many in a row would make the other I/O look stalled.
        self.finished_bytes = BATCH_BYTES;
        let slot = &self.slots[index];
        let (lane, offset) = (&self.lanes[slot.lane], slot.request.offset);
        if !self.shared.mismatched.swap(true, Relaxed) {
            _ = self.notices.send(Notice::Mismatch { lun: lane.index, offset });
        }
        let (device, lun, lun_index) = (&*self.devices[slot.device], lane.lun, lane.index);
        let mut prober =
            Prober { device, lun, lun_index, slot: index, panel: self.panel, clock: &self.clock };
        for found in
            diagnose(oracle, offset, &self.queue.buffer(index)[..slot.request.length as usize], &mut prober)
        {
            self.shared.stopped.fetch_or(matches!(found.cause, Cause::SecondWriter { .. }), Relaxed);
            self.meter.lanes[slot.lane].checking.bad_sectors +=
                (found.bytes.end - found.bytes.start) / SECTOR as u64;
            lun.ledger().add(found.cause, found.bytes, Some(found.evidence));
        }
    }
}
