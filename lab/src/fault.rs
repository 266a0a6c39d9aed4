//! The ways in which a LIO LUN can misbehave, as device-mapper tables.

use std::time::Duration;

use crate::inventory::Lun;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LunFault {
    Healthy,
    /// Acknowledges writes without storing them.
    DropWrites,
    /// Stores each write with one byte replaced: see [`Self::CORRUPT_OFFSET`].
    CorruptWrites,
    /// Answers writes with an error.
    FailWrites,
    /// Holds every read and write for this long.
    Delay(Duration),
    /// Holds all I/O, flushes included, until the fault is changed.
    Suspended,
}

impl LunFault {
    /// Which byte of a transfer [`Self::CorruptWrites`] replaces.
    pub const CORRUPT_OFFSET: usize = 300;
    /// What it replaces it with. Data that already has this value there is unharmed.
    const CORRUPT_VALUE: u8 = 0xa5;

    pub(crate) fn script(self, lun: &Lun) -> String {
        // dm-flakey takes seconds up, seconds down, and then what "down" means.
        const ALWAYS: &str = "flakey 0 1";
        let table = match self {
            Self::Healthy => "linear".into(),
            Self::DropWrites => format!("{ALWAYS} 1 drop_writes"),
            Self::CorruptWrites => format!(
                "{ALWAYS} 5 corrupt_bio_byte {} w {} 0",
                Self::CORRUPT_OFFSET + 1,
                Self::CORRUPT_VALUE
            ),
            Self::FailWrites => format!("{ALWAYS} 1 error_writes"),
            Self::Delay(delay) => format!("delay {}", delay.as_millis()),
            Self::Suspended => return format!("lab-disk hold {}", lun.name),
        };
        format!("lab-disk map {} {table}", lun.name)
    }
}
