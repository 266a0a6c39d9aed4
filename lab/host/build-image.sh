#!/bin/bash
# Runs after packages.sh, in an empty folder that holds only `init`.
# Unpacks what the guests need and the host may lack, installing nothing: tgt and open-iscsi would start daemons.
# Leaves `vmlinuz`, `initramfs`, and `root/usr`, which the guests lay over the host's /usr.

packages=(
    busybox-static kmod iproute2 iputils-ping ethtool procps util-linux mount fdisk
    ibverbs-providers ibverbs-utils librdmacm1 libibumad3
    open-iscsi tgt sg3-utils dmsetup multipath-tools lvm2 e2fsprogs fio strace
)

kernel_package() {
    local meta
    for meta in linux-image-6.12-amd64 linux-image-amd64; do
        apt-cache depends "$meta" 2>/dev/null | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p' | grep . && return
    done
    return 1
}

# Runs depmod or modprobe out of the unpacked packages.
kmod() {
    (LD_LIBRARY_PATH=$PWD/root/usr/lib/x86_64-linux-gnu exec -a "$1" root/usr/bin/kmod "${@:2}")
}

pack_initramfs() {
    local release=$1 busybox=$PWD/root/usr/bin/busybox count=10 module
    mkdir -p stage/modules stage/etc
    cp -P root/{bin,sbin,lib,lib64} stage/
    cp "$busybox" stage/
    install -m 755 init stage/
    cp -R root/etc stage/
    cp -RP /etc/alternatives stage/etc/
    cp /etc/os-release stage/etc/
    # Numbered, so that a glob loads them in the order of their dependencies.
    kmod modprobe -C /dev/null -d root -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >boot-modules
    while read -r module; do
        case $module in
        *.xz) "$busybox" xzcat "$module" ;;
        *) cat "$module" ;;
        esac >"stage/modules/$((count++)).ko"
    done <boot-modules
    (cd stage && find . | "$busybox" cpio -o -H newc -R 0:0) >initramfs
}

if ! kernel=$(kernel_package); then
    echo "apt offers no Debian kernel for amd64; if this is Debian, run 'apt-get update'" >&2
    exit 1
fi
{ echo "$kernel" && with_missing_dependencies "${packages[@]}"; } | unpack

release=${kernel#linux-image-}
mv "root/boot/vmlinuz-$release" vmlinuz
# Indexing drivers for hardware that the guests lack would take most of the time.
rm -rf "root/usr/lib/modules/$release/kernel/"{sound,drivers/{gpu,iio,media,net/{ethernet,wireless},staging,usb}}
kmod depmod -b root "$release"
pack_initramfs "$release"
rm -rf stage boot-modules
