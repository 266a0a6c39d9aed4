//! The lab as a whole: which guests there are, and how they are wired.

use std::fs;
use std::net::IpAddr::{V4, V6};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{panic, thread};

use crate::cable::{Cable, End};
use crate::error::{Context, Result};
use crate::fault::LunFault;
use crate::guest::Guest;
use crate::hook_server::HookServer;
use crate::hooks;
use crate::image::{self, Image};
use crate::inventory::*;
use crate::qemu::{Adapter, Hardware};
use crate::storage;
use crate::workdir::{WorkDir, cache_dir};

/// A running target guest and its initiators. They end when this is dropped, or with the process.
pub struct Lab {
    // First, so that its thread has let go of the guests when they are dropped.
    _hooks: HookServer,
    /// In the order of [`INITIATORS`].
    initiators: Vec<Arc<Guest>>,
    target: Arc<Guest>,
    extras: Mutex<Vec<Extra>>,
    shared: PathBuf,
    // Last, so that the guests are gone before their folders.
    _work: WorkDir,
}

impl Lab {
    /// Boots the guests with `binary` as the initiator's `lunproof`, and returns once the three targets accept logins.
    /// The first boot on a host downloads the guests' packages.
    pub fn boot(binary: &Path) -> Result<Self> {
        Self::boot_with(&INITIATORS[..1], binary)
    }

    /// Like [`boot`](Self::boot), with a [second initiator](Self::second_initiator) that the three targets admit too.
    pub fn boot_with_two_initiators(binary: &Path) -> Result<Self> {
        Self::boot_with(&INITIATORS[..2], binary)
    }

    fn boot_with(identities: &[Identity], binary: &Path) -> Result<Self> {
        let cache = cache_dir()?;
        let work = WorkDir::create(&cache)?;
        let image = Image::obtain(&image::GUESTS, &cache, &work.path().join("image"))?;
        let shared = work.path().join("shared");
        fs::create_dir(&shared).context(format!("create {}", shared.display()))?;

        let start = |hostname, adapters, binary| {
            let work = &work.path().join(hostname);
            Guest::start(Hardware { hostname, image: &image, work, shared: &shared, adapters }, binary)
                .map(Arc::new)
        };
        let (mut initiators, mut wires) = (Vec::new(), Vec::new());
        for &Identity { hostname, mac, .. } in identities {
            let (near, far) = UnixStream::pair().context("create a cable")?;
            initiators.push(start(hostname, vec![Adapter { mac, wires: vec![near] }], Some(binary))?);
            wires.push(far);
        }
        let target = start("target", vec![Adapter { mac: TARGET_MAC, wires }], None)?;

        let guests = (initiators.clone(), target.clone());
        let obey = move |asker, request: &str| hooks::obey(request, cable_of(asker, &guests.0, &guests.1));
        let folders = identities.iter().map(|each| work.path().join(each.hostname).join("hooks")).collect();
        let hooks = HookServer::start(folders, obey).context("serve the hooks")?;

        let lab = Self { _hooks: hooks, initiators, target, extras: Mutex::default(), shared, _work: work };
        lab.configure(identities)?;
        Ok(lab)
    }

    fn configure(&self, identities: &[Identity]) -> Result<()> {
        let bring_up = |end: End, peers: &[End], services: String| {
            end.guest.await_boot()?;
            end.attach(peers)?;
            end.guest.chore(&services)
        };
        let target = self.cable().target;
        let ends: Vec<_> = (0..identities.len())
            .map(|index| cable_of(index, &self.initiators, &self.target).initiator)
            .collect();
        thread::scope(|scope| {
            let mut threads = vec![scope.spawn(|| bring_up(target, &ends, storage::start(identities)))];
            for (&end, Identity { iqn, .. }) in ends.iter().zip(identities) {
                threads.push(scope.spawn(move || bring_up(end, &[target], format!("lab-initiator {iqn}"))));
            }
            threads
                .into_iter()
                .try_for_each(|each| each.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        })
    }

    pub fn initiator(&self) -> &Guest {
        &self.initiators[0]
    }

    /// # Panics
    /// Unless the lab came from [`boot_with_two_initiators`](Self::boot_with_two_initiators).
    pub fn second_initiator(&self) -> &Guest {
        self.initiators.get(1).expect("the lab was booted with one initiator")
    }

    /// Both initiators, or the only one.
    pub fn initiators(&self) -> impl Iterator<Item = &Guest> {
        self.initiators.iter().map(Arc::as_ref)
    }

    pub fn target(&self) -> &Guest {
        &self.target
    }

    /// A host folder that all guests see at [`SHARED`]. It is removed with the lab.
    pub fn shared_dir(&self) -> &Path {
        &self.shared
    }

    /// The first initiator's cable.
    pub fn cable(&self) -> Cable<'_> {
        cable_of(0, &self.initiators, &self.target)
    }

    /// Replaces the fault of a LIO LUN, even under I/O. tgt's LUNs cannot be faulted.
    pub fn fault_lun(&self, lun: Lun, fault: LunFault) -> Result<()> {
        self.target.chore(&fault.script(&lun))
    }

    /// Starts serving one more target, unless it is there already.
    pub fn add_target(&self, extra: Extra) -> Result<IserTarget> {
        let mut extras = self.extras.lock().expect("no holder panics");
        if !extras.contains(&extra) {
            self.target.chore(&storage::add(extra))?;
            extras.push(extra);
        }
        Ok(extra.target())
    }

    /// Changes the states of the controllers of [`LIO_ALUA`], which must have been added.
    pub fn set_alua(&self, first: AluaState, second: AluaState) -> Result<()> {
        self.target.chore(&storage::set_alua(first, second))
    }

    /// Lets the first initiator log in to [`LIO_SRP`] with this `initiator_ext`. At boot only 0, the default, may.
    pub fn allow_srp(&self, initiator_ext: u64) -> Result<()> {
        self.target.chore(&storage::allow_srp(initiator_ext, INITIATOR_GUID))
    }

    /// Removes the ACL for this `initiator_ext`, which also ends its sessions.
    pub fn deny_srp(&self, initiator_ext: u64) -> Result<()> {
        self.target.chore(&storage::deny_srp(initiator_ext, INITIATOR_GUID))
    }

    /// Lets another initiator name log in to [`LIO_ISER`] and [`TGT_ISER`].
    pub fn allow_iser(&self, initiator_name: &str) -> Result<()> {
        self.target.chore(&storage::allow_iser(initiator_name))
    }
}

fn cable_of<'lab>(index: usize, initiators: &'lab [Arc<Guest>], target: &'lab Guest) -> Cable<'lab> {
    let Identity { mac, addresses, .. } = INITIATORS[index];
    Cable {
        initiator: End { guest: &initiators[index], netdev: "eth0", mac, addresses },
        target: End {
            guest: target,
            netdev: "eth0",
            mac: TARGET_MAC,
            addresses: &[V4(TARGET_IPV4), V4(TARGET_SECOND_IPV4), V6(TARGET_IPV6)],
        },
    }
}
