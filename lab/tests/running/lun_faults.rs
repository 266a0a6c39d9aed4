use std::time::Duration;

use lunproof_lab::{Error, LIO_ISER, LunFault};

use crate::fixture::{Session, block_of, lab, read_block, sh, write_block};

#[test]
fn a_suspension_leaves_the_data_intact() {
    let lab = lab();
    let lun = LIO_ISER.luns[0];
    let session = Session::iser(&lab, LIO_ISER.iqn, LIO_ISER.address());
    let disk = session.disk(lun);
    write_block(&lab, &disk, 's');

    lab.fault_lun(lun, LunFault::Suspended).unwrap();
    let flush = lab.initiator().run(&format!("sync {disk}"), Duration::from_secs(2));
    // The stuck process cannot be killed, yet the guest goes on answering.
    let stuck = sh(lab.initiator(), "ps -C sync -o state=");
    lab.fault_lun(lun, LunFault::Healthy).unwrap();
    assert!(matches!(flush, Err(Error::Deadline { .. })), "{flush:?}");
    assert_eq!(stuck, "D");
    assert_eq!(read_block(&lab, &disk), block_of('s'));
}
