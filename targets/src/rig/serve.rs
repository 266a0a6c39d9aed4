//! The rig's own side.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use workloads::OpenFile;
use workloads::engine::{Engine, Lun};
use workloads::integrity::{Evidence, Oracle};

use super::{News, Opening, OracleUse, Reply, Request, Setup};
use crate::Problem;
use crate::guard::{self, Opened};

#[derive(Default)]
pub struct Rig {
    luns: Arc<[Lun<OpenFile>]>,
    held: Vec<File>,
    engine: Option<Engine<OpenFile>>,
    run_folder: PathBuf,
    serial: u32,
}

impl Rig {
    pub fn answer(&mut self, request: Request) -> Result<Reply, Problem> {
        match request {
            Request::Open(setup) => self.open(setup),
            Request::Start(job) => {
                let engine = Engine::start_on_io_uring(job, self.luns.clone());
                let engine = self.engine.insert(engine.map_err(cannot("start the workers"))?);
                Ok(Reply::Started(engine.board().address().map_err(cannot("share the pending I/O"))?))
            }
            Request::Poll { wait, stop } => {
                let engine = self.engine.as_ref().expect("a job is started before it is polled");
                if stop {
                    engine.stop();
                }
                Ok(Reply::Polled(engine.snapshot(wait), self.news()))
            }
            Request::Close => {
                let mut oracles = self.luns.iter().filter_map(|lun| lun.oracle.as_ref());
                oracles.try_for_each(Oracle::close).map_err(cannot("save the oracle"))?;
                Ok(Reply::Closed)
            }
        }
    }

    fn open(&mut self, Setup { luns, buffered, run_folder, serial }: Setup) -> Result<Reply, Problem> {
        (self.run_folder, self.serial) = (run_folder, serial);
        let opened = guard::open_all(&luns.iter().map(|lun| lun.claim.clone()).collect::<Vec<_>>())?;
        let mut censuses = Vec::new();
        let adopt = |(Opening { subject, oracle, .. }, Opened { facts, files, held })| {
            let name = facts.nodes[0].display();
            let is_review = matches!(oracle, Some(OracleUse::Review { .. }));
            if (facts.geometry.size_bytes < subject.geometry.size_bytes && !is_review)
                || facts.geometry.sector_bytes != subject.geometry.sector_bytes
            {
                return Err(Problem::refusal(format!("{name} has shrunk or changed its sector size")));
            }
            let paths =
                files.into_iter().map(|file| OpenFile::new(file, !buffered)).collect::<Result<_, _>>();
            let paths = paths.map_err(|error| Problem::trouble(format!("cannot use {name}: {error}")))?;
            self.held.extend(held);
            let oracle = oracle.map(|usage| match usage {
                OracleUse::Record(path) => Oracle::record(&path, subject.clone(), buffered),
                OracleUse::Review { path, power_loss } => {
                    Oracle::review(&path, power_loss).inspect(|it| censuses.push(it.census()))
                }
            });
            let oracle = oracle.transpose().map_err(cannot("open the oracle"))?;
            Ok(Lun::new(subject.tag, subject.geometry, subject.layout, oracle, paths))
        };
        self.luns = luns.into_iter().zip(opened).map(adopt).collect::<Result<_, _>>()?;
        Ok(Reply::Opened(censuses))
    }

    fn news(&self) -> Vec<News> {
        let changed = self.luns.iter().enumerate().filter_map(|(index, lun)| Some((index, lun.news()?)));
        let save = |(lun, (listing, evidence)): (usize, (_, Vec<(u32, Evidence)>))| {
            let saved =
                evidence.iter().map(|(number, evidence)| (*number, self.save(lun, *number, evidence)));
            News { lun, listing, evidence: saved.collect() }
        };
        changed.map(save).collect()
    }

    fn save(&self, lun: usize, number: u32, evidence: &Evidence) -> Result<Vec<String>, Problem> {
        let lba = evidence.offset / u64::from(self.luns[lun].geometry.sector_bytes);
        let parts = [
            ("expected", Some(&evidence.expected)),
            ("read", Some(&evidence.read)),
            ("reread", evidence.reread.as_ref()),
        ];
        let save = |(part, bytes): (&str, &Vec<u8>)| {
            let name = format!("evidence/{}-{lun}-{number}-lba{lba}.{part}", self.serial);
            record::write_whole(&self.run_folder.join(&name), |file| file.write_all(bytes))?;
            Ok(name)
        };
        parts.into_iter().filter_map(|(part, bytes)| Some((part, bytes?))).map(save).collect()
    }
}

fn cannot(action: &str) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::trouble(format!("cannot {action}: {error}"))
}
