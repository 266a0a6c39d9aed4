//! A guest's virtual hardware. Every connection to it is an inherited socket, so labs share no names or ports.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

use command_fds::CommandFdExt;

use crate::image::Image;
use crate::inventory::CABLE_MBIT;
use crate::monitor::Monitor;
use crate::process::{Daemon, tethered};

/// Less the features that are slow to emulate: copying byte by byte, a fifth level of page tables, and SMAP.
/// Less CMPXCHG16B too: QEMU 7.2 can leave an earlier operand in the flags after it, and an interrupt at that moment
/// crashes the kernel.
const CPU: &str = "max,erms=off,la57=off,smap=off,cx16=off";
/// A guest runs only our own scripts, so hardening buys nothing. Random addresses cost the most: they double the
/// time that a program takes to start. Asking ACPI for each device's interrupt would add 2 s to a boot.
const LEAN_KERNEL: &str = "mitigations=off nokaslr norandmaps init_on_alloc=0 cryptomgr.notests acpi=noirq";
/// Guests outnumber cores, and would otherwise preempt each other for every packet. A refusal costs only speed.
const AS_BATCH_JOB: &str = r#"chrt --batch --pid 0 $$; exec "$0" "$@""#;

/// A network adapter, which the guest names by its position: `eth0`, `eth1` and so on.
pub(crate) struct Adapter {
    pub mac: &'static str,
    /// Each is one of a pair of sockets; the other belongs to the adapter at the far end of that cable.
    pub wires: Vec<UnixStream>,
}

pub(crate) struct Hardware<'a> {
    pub hostname: &'static str,
    pub image: &'a Image,
    /// Holds the guest's programs and jobs.
    pub work: &'a Path,
    pub shared: &'a Path,
    pub adapters: Vec<Adapter>,
}

pub(crate) struct Machine {
    pub process: Daemon,
    pub monitor: Monitor,
    /// Leads to the command loop in `guest/init.sh`.
    pub control: UnixStream,
}

impl Hardware<'_> {
    /// Both the guest's console and QEMU's own complaints go to `console`.
    pub(crate) fn power_on(self, console: &Path) -> io::Result<Machine> {
        let (monitor, monitor_peer) = UnixStream::pair()?;
        let (control, control_peer) = UnixStream::pair()?;
        let mut qemu = tethered("sh");
        qemu.args(["-c", AS_BATCH_JOB, "qemu-system-x86_64"]);
        qemu.args(["-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"]);
        qemu.args(["-accel", "tcg", "-cpu", CPU, "-m", "2048"]);
        // Without room for a second CPU an older QEMU leaves out memory barriers, so virtio can lose a wake-up and
        // stall for good. `nr_cpus` hides that room from the kernel.
        qemu.args(["-smp", "1,maxcpus=2"]);
        // With these two, a kernel panic ends QEMU, and with it every wait for the guest.
        qemu.arg("-no-reboot");
        let options = "panic=-1 oops=panic console=ttyS0 loglevel=4 no_timer_check nr_cpus=1";
        qemu.args(["-append", &format!("{options} {LEAN_KERNEL} hostname={}", self.hostname)]);
        qemu.arg("-kernel").arg(self.image.kernel()).arg("-initrd").arg(self.image.initramfs());

        qemu.arg("-virtfs").arg(share("host,readonly=on", Path::new("/usr")));
        qemu.arg("-virtfs").arg(share("packages,readonly=on", &self.image.packages()));
        qemu.arg("-virtfs").arg(share("work", self.work));
        qemu.arg("-virtfs").arg(share("shared", self.shared));

        qemu.args(["-chardev", &format!("socket,id=monitor,fd={}", monitor_peer.as_raw_fd())]);
        qemu.args(["-mon", "chardev=monitor,mode=control"]);
        qemu.args(["-chardev", &format!("socket,id=control,fd={}", control_peer.as_raw_fd())]);
        qemu.args(["-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=control"]);

        let mut inherited: Vec<OwnedFd> = vec![monitor_peer.into(), control_peer.into()];
        for (index, Adapter { mac, wires }) in self.adapters.into_iter().enumerate() {
            for netdev in netdevs(index, &wires) {
                qemu.args(["-netdev", &netdev]);
            }
            let link = format!("mac={mac},speed={CABLE_MBIT},duplex=full");
            qemu.args([
                "-device",
                &format!("virtio-net-pci,id=eth{index},netdev=wire{index},romfile=,{link}"),
            ]);
            inherited.extend(wires.into_iter().map(OwnedFd::from));
        }
        qemu.preserved_fds(inherited);

        let console = File::create(console)?;
        qemu.stdout(console.try_clone()?).stderr(console);
        Ok(Machine { process: Daemon::spawn(qemu)?, monitor: Monitor::new(monitor)?, control })
    }
}

/// Defines the back end `wire<adapter>`: a lone wire itself, or else a port of a hub that joins the wires.
fn netdevs(adapter: usize, wires: &[UnixStream]) -> Vec<String> {
    let id = format!("wire{adapter}");
    let socket = |id: &str, wire: &UnixStream| format!("socket,id={id},fd={}", wire.as_raw_fd());
    if let [wire] = wires {
        return vec![socket(&id, wire)];
    }
    let mut netdevs = vec![format!("hubport,id={id},hubid={adapter}")];
    for (index, wire) in wires.iter().enumerate() {
        let branch = format!("{id}-{index}");
        netdevs.push(socket(&branch, wire));
        netdevs.push(format!("hubport,id={branch}-port,hubid={adapter},netdev={branch}"));
    }
    netdevs
}

fn share(tag_and_options: &str, folder: &Path) -> OsString {
    let mut option =
        format!("local,security_model=none,multidevs=remap,mount_tag={tag_and_options},path=").into_bytes();
    // QEMU reads a doubled comma as part of the value.
    let pieces: Vec<_> = folder.as_os_str().as_bytes().split(|&byte| byte == b',').collect();
    option.extend(pieces.join(&b",,"[..]));
    OsString::from_vec(option)
}
