//! Our short-lived entries in open-iscsi's database, which are the only way to pass it a secret in private.
//!
//! iscsiadm goes by what a record says, not by where it is filed. So ours are filed under our tag, and
//! share no file or folder with the host's records of the same target.

use std::fmt::Display;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Tag, iscsiadm};
use crate::{Chap, Error, ISER_PORT, IscsiName};

/// The root is fixed when open-iscsi is built: Debian 12 has the first; Debian 13, RHEL and upstream the second.
const ROOTS: [&str; 2] = ["/etc/iscsi", "/var/lib/iscsi"];

/// The text of a record.
#[derive(Default)]
pub struct Record(String);

impl Record {
    pub fn iface(tag: Tag, initiator_name: Option<&IscsiName>) -> Self {
        Self::default()
            .with("iface.iscsi_ifacename", tag)
            .with("iface.transport_name", "iser")
            .with_any("iface.initiatorname", initiator_name)
    }

    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.0 += &format!("{key} = {value}\n");
        self
    }

    pub fn with_any(self, key: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |record, value| record.with(key, value))
    }

    pub fn with_chap(self, section: &str, chap: Option<&Chap>) -> Result<Self, Error> {
        let Some(chap) = chap else { return Ok(self) };
        chap.validate().map_err(Error::host)?;
        let key = |name| format!("{section}.auth.{name}");
        Ok(self
            .with(&key("authmethod"), "CHAP")
            .with(&key("username"), &chap.initiator.user)
            .with(&key("password"), chap.initiator.secret.expose())
            .with_any(&key("username_in"), chap.target.as_ref().map(|target| &target.user))
            .with_any(&key("password_in"), chap.target.as_ref().map(|target| target.secret.expose())))
    }

    #[cfg(test)]
    pub fn text(&self) -> &str {
        &self.0
    }
}

/// The entries of one tag. Dropping this removes them.
pub struct Records {
    places: Places,
    keep_iface: bool,
}

impl Records {
    /// Has iscsiadm create the iface if need be, which shows where its database is.
    pub async fn open(tag: Tag, initiator_name: Option<&IscsiName>) -> Result<Self, Error> {
        let find = || Places::in_each_root(tag).find(|places| places.iface.exists());
        if find().is_none() {
            iscsiadm::edit_iface(tag, "new").await?;
        }
        let Some(places) = find() else {
            iscsiadm::edit_iface(tag, "delete").await?;
            return Err(Error::host(format!(
                "open-iscsi keeps its database in neither {}",
                ROOTS.join(" nor ")
            )));
        };
        let records = Self { places, keep_iface: false };
        write(&records.places.iface, &Record::iface(tag, initiator_name))?;
        Ok(records)
    }

    pub fn add_node(&self, record: &Record) -> Result<(), Error> {
        // The middle level must look like "address,port,group".
        write(&self.places.node.join("portal,0,0/record"), record)
    }

    /// iscsiadm finds this record when it is given the tag as the portal.
    pub fn add_discovery(&self, record: &Record) -> Result<(), Error> {
        write(&self.places.discovery.join("st_config"), record)
    }

    /// For a session: iscsid has its own copy of the secrets by now, but a logout needs the iface.
    pub fn keep_only_iface(mut self) {
        self.keep_iface = true;
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        // Undoing the login tries again, and reports a failure.
        let _ = self.places.clear(self.keep_iface);
    }
}

pub fn remove(tag: Tag) -> Result<(), Error> {
    let removed = Places::in_each_root(tag).try_for_each(|places| places.clear(false));
    removed.map_err(|error| Error::cannot(format!("remove the open-iscsi records of {tag}"), error))
}

struct Places {
    iface: PathBuf,
    node: PathBuf,
    discovery: PathBuf,
}

impl Places {
    fn new(root: &Path, tag: Tag) -> Self {
        Self {
            iface: root.join(format!("ifaces/{tag}")),
            node: root.join(format!("nodes/{tag}")),
            discovery: root.join(format!("send_targets/{tag},{ISER_PORT}")),
        }
    }

    fn in_each_root(tag: Tag) -> impl Iterator<Item = Self> {
        ROOTS.into_iter().map(move |root| Self::new(root.as_ref(), tag))
    }

    fn clear(&self, keep_iface: bool) -> io::Result<()> {
        let iface = if keep_iface { Ok(()) } else { fs::remove_file(&self.iface) };
        let removals = [iface, fs::remove_dir_all(&self.node), fs::remove_dir_all(&self.discovery)];
        let mut errors = removals.into_iter().filter_map(Result::err);
        errors.find(|error| error.kind() != io::ErrorKind::NotFound).map_or(Ok(()), Err)
    }
}

fn write(file: &Path, record: &Record) -> Result<(), Error> {
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file))?;
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file)?;
        file.write_all(record.0.as_bytes())
    };
    write().map_err(|error| Error::cannot(format!("write {}", file.display()), error))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::Credentials;

    #[test]
    fn records_are_private_and_leave_the_hosts_own_alone() {
        let root = tempfile::tempdir().unwrap();
        let theirs = root.path().join("nodes/iqn.2027-01.com.example:array");
        fs::create_dir_all(&theirs).unwrap();
        let records = Records { places: Places::new(root.path(), Tag::unique()), keep_iface: false };
        records.add_node(&Record::default()).unwrap();
        records.add_discovery(&Record::default()).unwrap();
        for file in
            [records.places.node.join("portal,0,0/record"), records.places.discovery.join("st_config")]
        {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
        drop(records);
        let count = |folder| fs::read_dir(root.path().join(folder)).unwrap().count();
        assert_eq!((theirs.exists(), count("nodes"), count("send_targets")), (true, 1, 0));
    }

    #[test]
    fn a_user_name_cannot_add_a_line() {
        let chap =
            Chap { initiator: Credentials::of("qa\nnode.startup = automatic", "secret"), target: None };
        assert!(Record::default().with_chap("node.session", Some(&chap)).is_err());
    }
}
