//! The disk tells each lie once, and the engine must name it and its address.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use lunproof_workloads::engine::{Io, Operation, Scope};
use lunproof_workloads::integrity::{Anomaly, Cause};
use lunproof_workloads::{Geometry, Row, SECTOR, Worker};
use record::{Kind, Verify};

use crate::disk::{Medium, bytes, overlap};
use crate::rig::{MIB, Rig, geometry, point, spec};

const SEEDS: Range<u64> = 0..12;
const SIZE: u64 = 2 * MIB;

/// Mixed sizes at any sector, so that writes overlap in every way.
fn mixed(luns: Vec<usize>) -> Worker {
    let row = |(size, weight_percent)| Row { weight_percent, align_bytes: 0, ..Row::new(size, 40, 80) };
    Worker::new(spec([(512, 20), (4096, 50), (12_288, 20), (65_536, 10)].map(row)), luns, 8)
}

fn rig(seed: u64) -> Rig {
    Rig::new(point(vec![mixed(vec![0]), mixed(vec![0])], 60), geometry(SIZE), Verify::EveryWrite, seed)
}

/// Lies about one I/O of 4 KiB or more, once the run is well under way. `lie` returns the bytes that it harmed.
fn tell_once(
    rig: &Rig,
    operation: Operation,
    mut lie: impl FnMut(&mut Medium, &Io, &mut [u8]) -> Option<Range<u64>> + Send + 'static,
) -> Range<u64> {
    let (told, mut to_skip) = (Arc::new(OnceLock::new()), 100);
    let telling = told.clone();
    rig.disks[0].meddle(move |medium, io, buffer| {
        if io.operation != operation || io.length < 4096 || telling.get().is_some() {
            return None;
        }
        to_skip -= 1;
        let harmed = if to_skip <= 0 { lie(medium, io, buffer)? } else { return None };
        telling.set(harmed).unwrap();
        Some(io.length as i32)
    });
    let after_exercise = |_| {
        rig.exercise();
        told.get().cloned()
    };
    (0..20).find_map(after_exercise).expect("the lie was told")
}

fn places(anomalies: &[Anomaly]) -> Vec<(Kind, Range<u64>)> {
    anomalies.iter().map(|anomaly| (anomaly.cause.kind(), anomaly.bytes.clone())).collect()
}

fn is_named(kind: Kind, operation: Operation, lie: fn(&mut Medium, &Io, &mut [u8]) -> Option<Range<u64>>) {
    for seed in SEEDS {
        let rig = rig(seed);
        let harmed = tell_once(&rig, operation, lie);
        assert_eq!(places(&rig.anomalies(0)), [(kind, harmed)], "seed {seed}");
    }
}

fn is_all_written(medium: &Medium, io: &Io) -> bool {
    medium.read(io.offset, io.length as usize).chunks(SECTOR).all(|sector| sector.starts_with(b"LP"))
}

#[test]
fn a_dropped_write_is_lost() {
    is_named(Kind::LostWrite, Operation::Write, |_, io, _| Some(bytes(io)));
}

#[test]
fn a_worker_looks_at_its_queue_between_diagnoses() {
    let worker = Worker::new(spec([Row::new(4096, 50, 100)]), vec![0], 32);
    let rig = Rig::new(point(vec![worker], 5), geometry(MIB / 2), Verify::Reads, 0);
    rig.disks[0].meddle(|_, io, _| (io.operation == Operation::Write).then_some(io.length as i32));
    rig.measure();
    let reads = rig.disks[0].state().blocking_reads.clone();
    assert!(reads.iter().sum::<usize>() > 40);
    // The place itself, and its neighbourhood.
    assert_eq!(reads.iter().max(), Some(&2));
}

#[test]
fn half_a_write_is_torn() {
    is_named(Kind::TornWrite, Operation::Write, |medium, io, data| {
        medium.write(io.offset, &data[..1536]);
        Some(io.offset + 1536..bytes(io).end)
    });
}

#[test]
fn a_write_that_lacks_its_middle_is_torn() {
    is_named(Kind::TornWrite, Operation::Write, |medium, io, data| {
        medium.write(io.offset, &data[..1024]);
        medium.write(io.offset + 2048, &data[2048..]);
        Some(io.offset + 1024..io.offset + 2048)
    });
}

#[test]
fn flipped_bits_are_corrupt_and_named_wherever_they_are() {
    // The magic, the generation, the address, the time, the data and the echo of the time.
    for (seed, byte) in [0, 4, 17, 35, 300, 511].into_iter().enumerate() {
        let rig = rig(seed as u64);
        let harmed = tell_once(&rig, Operation::Write, move |medium, io, data| {
            data[SECTOR + byte] ^= 0x41;
            medium.write(io.offset, data);
            Some(io.offset + 512..io.offset + 1024)
        });
        let [Anomaly { cause: Cause::Corrupt { bits: 2, first_bytes }, bytes, .. }] = &rig.anomalies(0)[..]
        else {
            panic!("byte {byte}")
        };
        assert_eq!((bytes, &first_bytes[..]), (&harmed, &[(harmed.start + byte as u64, 0x41)][..]));
    }
}

#[test]
fn noise_in_place_of_a_write_is_corrupt() {
    is_named(Kind::Corrupt, Operation::Write, |medium, io, data| {
        data.iter_mut()
            .zip((7..).map(|n: u32| (n.wrapping_mul(0x9e37_79b1) >> 24) as u8))
            .for_each(|(byte, noise)| *byte = noise);
        medium.write(io.offset, data);
        Some(bytes(io))
    });
}

#[test]
fn zeros_in_place_of_good_data_are_zeroed() {
    is_named(Kind::Zeroed, Operation::Write, |medium, io, data| {
        is_all_written(medium, io).then(|| medium.write(io.offset, &vec![0; data.len()])).map(|()| bytes(io))
    });
}

#[test]
fn data_that_decays_at_rest_is_found_before_it_is_overwritten() {
    for seed in SEEDS {
        let rig = rig(seed);
        rig.pass(Scope::Unwritten);
        rig.exercise();
        rig.disks[0].state().medium.write(MIB, &[0; 8192]);
        rig.exercise();
        assert_eq!(places(&rig.anomalies(0)), [(Kind::Zeroed, MIB..MIB + 8192)], "seed {seed}");
    }
}

#[test]
fn one_wrong_read_of_good_data_is_a_bad_read() {
    is_named(Kind::BadRead, Operation::Read, |medium, io, data| {
        data.copy_from_slice(&medium.read(io.offset, data.len()));
        data[600] ^= 1;
        is_all_written(medium, io).then_some(io.offset + 512..io.offset + 1024)
    });
}

#[test]
fn a_read_that_moves_no_data_is_a_bad_read() {
    for seed in SEEDS {
        let rig = rig(seed);
        let harmed =
            tell_once(&rig, Operation::Read, |medium, io, _| is_all_written(medium, io).then_some(bytes(io)));
        assert_eq!(places(&rig.anomalies(0)), [(Kind::BadRead, harmed)], "seed {seed}");
    }
}

#[test]
fn a_misdirected_write_is_named_at_both_ends() {
    for seed in SEEDS {
        // With one I/O at a time, nothing is about to overwrite the victim unread.
        let rig = Rig::new(
            point(vec![Worker { depth: 1, ..mixed(vec![0]) }], 600),
            geometry(SIZE),
            Verify::EveryWrite,
            seed,
        );
        rig.pass(Scope::Unwritten);
        let home = tell_once(&rig, Operation::Write, |medium, io, data| {
            (bytes(io).end < MIB).then(|| medium.write(io.offset + MIB, data)).map(|()| bytes(io))
        });
        let found: Vec<_> =
            rig.anomalies(0).into_iter().map(|anomaly| (anomaly.cause, anomaly.bytes)).collect();
        let victim = (
            Cause::Misplaced { home_shift: -(MIB as i64), aliased: false },
            home.start + MIB..home.end + MIB,
        );
        assert_eq!(found, [(Cause::Strayed { shift: MIB as i64 }, home), victim], "seed {seed}");
    }
}

#[test]
fn a_lun_that_wraps_is_misdirected_and_called_that() {
    // The second drops address bits past 2^32 sectors, on a LUN far too large for the oracle.
    for (size, wraps_at) in [(SIZE, MIB), (1 << 50, 1 << 41)] {
        let worker = Worker::new(spec([Row::new(4096, 0, 100)]), vec![0], 1);
        let rig = Rig::new(point(vec![worker], 300), geometry(size), Verify::EveryWrite, 1);
        rig.disks[0].state().medium.wraps_at = Some(wraps_at);
        rig.exercise();
        let anomalies = rig.anomalies(0);
        let is_wrap = |it: &Anomaly| matches!(it.cause, Cause::Misplaced { home_shift, aliased: true } if home_shift % wraps_at as i64 == 0);
        assert!(!anomalies.is_empty() && anomalies.iter().all(is_wrap), "{anomalies:?}");
        assert!(anomalies[0].describe(512, &|_| unreachable!()).contains("smaller than it claims"));
    }
}

#[test]
fn data_of_another_lun_is_foreign() {
    let rig = Rig::new(point(vec![mixed(vec![0, 1])], 100), geometry(SIZE), Verify::EveryWrite, 3);
    rig.pass(Scope::Unwritten);
    let theirs = rig.disks[1].state().medium.clone();
    let harmed = tell_once(&rig, Operation::Write, move |medium, io, data| {
        medium.write(io.offset, &theirs.read(io.offset, data.len()));
        Some(bytes(io))
    });
    let anomalies = rig.anomalies(0);
    assert_eq!((places(&anomalies), rig.anomalies(1)), (vec![(Kind::ForeignData, harmed.clone())], vec![]));
    assert_eq!(anomalies[0].cause, Cause::Foreign { lun: 1, offset: harmed.start });
}

#[test]
fn a_block_that_loses_every_write_is_found_in_every_mode() {
    const DEAF: Range<u64> = 8192..12_288;
    for verify in [Verify::Reads, Verify::EveryWrite] {
        let rig = Rig::new(
            point(vec![Worker::new(spec([Row::new(4096, 0, 100)]), vec![0], 4)], 50),
            geometry(1 << 16),
            verify,
            5,
        );
        rig.disks[0].meddle(|_, io, _| {
            (io.operation == Operation::Write && overlap(&bytes(io), &DEAF)).then_some(4096)
        });
        rig.exercise();
        assert_eq!(places(&rig.anomalies(0)), [(Kind::LostWrite, DEAF)]);
    }
}

#[test]
fn data_that_is_stale_by_exactly_256_or_65536_writes_is_lost() {
    for stale_by in [256, 65_536] {
        let beyond_32_bits = (1 << 32) + 5;
        let mut worker = Worker::new(spec([Row::new(512, 0, 0)]), vec![0], 1);
        worker.region.start_sector = beyond_32_bits;
        let rig = Rig::new(point(vec![worker], 6600), geometry((beyond_32_bits + 1) * 512), Verify::Reads, 0);
        let versions = Arc::new(std::sync::Mutex::new(Vec::new()));
        let keeper = versions.clone();
        rig.disks[0].state().prompt = true;
        rig.disks[0].meddle(move |_, io, data| {
            keeper.lock().unwrap().extend((io.operation == Operation::Write).then(|| data.to_vec()));
            None
        });
        rig.measure();
        let old = versions.lock().unwrap().iter().nth_back(stale_by).unwrap().clone();
        rig.disks[0].state().medium.write(beyond_32_bits * 512, &old);
        rig.pass(Scope::Written);
        let anomalies = rig.anomalies(0);
        assert_eq!(places(&anomalies), [(Kind::LostWrite, beyond_32_bits * 512..(beyond_32_bits + 1) * 512)]);
        assert!(
            anomalies[0].describe(512, &|_| unreachable!()).contains(&format!("{stale_by} writes earlier"))
        );
    }
}

#[test]
fn one_bad_sector_of_a_4kn_block_keeps_the_whole_block_as_evidence() {
    let four_kn = Geometry { size_bytes: MIB, sector_bytes: 4096 };
    let rig = Rig::new(
        point(vec![Worker::new(spec([Row::new(4096, 100, 0)]), vec![0], 1)], 1),
        four_kn,
        Verify::Reads,
        0,
    );
    rig.pass(Scope::Unwritten);
    let good = rig.disks[0].state().medium.read(8192, 4096);
    let mut bad = good.clone();
    bad[1100] ^= 8;
    rig.disks[0].state().medium.write(8192, &bad);
    rig.pass(Scope::Written);
    let (_, evidence) = &rig.luns[0].news().unwrap().1[0];
    assert_eq!(
        (evidence.offset, &evidence.expected, &evidence.read, evidence.reread.as_ref()),
        (8192, &good, &bad, Some(&bad))
    );
}

#[test]
fn errors_and_short_transfers_are_findings_and_the_run_goes_on() {
    for (result, kind) in
        [(-libc::EIO, Kind::IoError), (512, Kind::IoError), (-libc::ENOMEM, Kind::HostFault)]
    {
        let (rig, mut writes) = (rig(0), 0);
        rig.disks[0].meddle(move |_, io, _| {
            writes += u32::from(io.operation == Operation::Write && io.length > 512);
            (io.operation == Operation::Write && io.length > 512 && writes == 10).then_some(result)
        });
        let checking = rig.exercise();
        assert_eq!((checking.errors, checking.bad_sectors), (1, 0));
        assert!(checking.acknowledged_bytes > MIB);
        assert_eq!(rig.anomalies(0).iter().map(|it| it.cause.kind()).collect::<Vec<_>>(), [kind]);
    }
}

#[test]
fn a_disk_that_corrupts_everything_gives_a_bounded_report() {
    let worker = Worker::new(spec([Row::new(4096, 50, 100)]), vec![0], 8);
    let rig = Rig::new(point(vec![worker], 200), geometry(16 * MIB), Verify::Reads, 0);
    rig.disks[0].meddle(|_, io, data| {
        data[100] ^= u8::from(io.operation == Operation::Write);
        None
    });
    assert!(rig.exercise().bad_sectors > 1000);
    let (listing, evidence) = rig.luns[0].news().unwrap();
    assert_eq!((listing.anomalies.len(), evidence.len(), listing.unlisted[0].0), (25, 25, Kind::Corrupt));
}

#[test]
fn power_loss_forgives_unflushed_writes_but_not_flushed_or_fua_ones() {
    for (flush_every, fua) in [(Some(40), false), (None, true)] {
        for is_honest in [true, false] {
            let mut rig = Rig::new(
                point(vec![Worker { flush_every, fua, ..mixed(vec![0]) }; 2], 40),
                geometry(SIZE),
                Verify::Reads,
                2,
            );
            rig.disks[0].state().durable = Some(Medium::default());
            rig.measure();
            let durable = rig.disks[0].state().durable.take().filter(|_| is_honest);
            rig.disks[0].state().medium = durable.unwrap_or_default();

            rig.review(true);
            assert!(rig.pass(Scope::Written).compared_bytes > SIZE / 2);
            assert_eq!(rig.anomalies(0).is_empty(), is_honest);
            rig.review(false);
            rig.pass(Scope::Written);
            assert_eq!(rig.anomalies(0).is_empty(), is_honest && fua);
        }
    }
}

#[test]
fn an_oracle_that_missed_writes_is_a_lower_bound_and_still_catches_older_data() {
    let mut rig = rig(4);
    rig.pass(Scope::Unwritten);
    let oldest = rig.disks[0].state().medium.clone();
    rig.measure();
    let states = rig.oracle_path(0).with_extension("bin");
    let synced = std::fs::read(&states).unwrap();
    rig.measure();
    // A new file, as on another host.
    std::fs::remove_file(&states).unwrap();
    std::fs::write(&states, synced).unwrap();

    rig.review(false);
    assert!(rig.luns[0].oracle.as_ref().unwrap().census().lower_bound);
    assert_eq!((rig.pass(Scope::Written).compared_bytes, rig.anomalies(0)), (SIZE, vec![]));
    rig.disks[0].state().medium = oldest;
    rig.pass(Scope::Written);
    assert_eq!(rig.anomalies(0)[0].cause.kind(), Kind::LostWrite);
}
