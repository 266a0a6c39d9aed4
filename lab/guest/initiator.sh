#!/bin/bash
# Usage: lab-initiator IQN
# Starts the Linux initiators, as a distribution's boot would.
set -euo pipefail

modprobe -a sd_mod sg ib_srp ib_iser iscsi_tcp scsi_dh_alua dm_multipath dm_round_robin dm_service_time
# libibverbs would load every vendor's driver in each process that opens a device.
find /etc/libibverbs.d -name '*.driver' ! -name rxe.driver -delete
# Debian 13's open-iscsi keeps its records here. Tests search it on any release, so it must exist.
mkdir -p /var/lib/iscsi
echo "InitiatorName=$1" >/etc/iscsi/initiatorname.iscsi
# The stock setting starts iscsid through systemd.
sed -i '/^iscsid.startup/d' /etc/iscsi/iscsid.conf
setsid iscsid --foreground &>/var/log/iscsid.log &
until grep -q ISCSIADM_ABSTRACT_NAMESPACE /proc/net/unix; do sleep 0.05; done
