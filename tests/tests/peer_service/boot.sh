# Boots systemd as the first process of fresh namespaces, on a throwaway overlay of the real root.
# It sees none of the real units, devices or kernel settings. $1 is a file to bring in,
# and $2 the directory of the tools.
set -eu
root=/run/box/root
mkdir -p $root /run/box/upper /run/box/work
mount -t overlay -o lowerdir=/,upperdir=/run/box/upper,workdir=/run/box/work overlay $root
cd $root

for dir in dev run tmp etc/systemd usr/lib/systemd/system usr/lib/systemd/system-generators; do
    mount -t tmpfs -o mode=755 tmpfs $dir
done
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev/
ln -s pts/ptmx dev/ptmx
cp "$1" run/
mkdir run/tools
mount --bind -o ro "$2" run/tools

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount --bind -o ro /sys sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t bpf -o mode=700 bpf sys/fs/bpf

units=usr/lib/systemd/system
for target in default sysinit basic multi-user; do
    printf '[Unit]\nDefaultDependencies=no\n' >$units/$target.target
done
mkdir $units/service.d
printf '[Service]\nStandardOutput=append:/run/services.log\n' >$units/service.d/log.conf

mkdir run/old
pivot_root . run/old
umount --lazy /run/old
exec env -i container=lab /usr/lib/systemd/systemd --log-target=null
