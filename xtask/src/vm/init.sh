#!/bin/busybox sh
# The guest's first process. Its last line of output is the verdict.

/bin/busybox --install -s /bin
export PATH=/tools:/bin FABRICDNS_BIN=/tools/fabricdns
# Emulated processors are slow, so the property tests try fewer cases.
export FABRICDNS_SEEDS=1
# As the shipped units do. Linux 5.10 counts maps as locked memory.
ulimit -l unlimited

mkdir -p /dev /etc /proc /run /sys /tmp
chmod 755 /
chmod 1777 /tmp
touch /etc/hosts /etc/nsswitch.conf /etc/resolv.conf
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys

verdict=passed
# Otherwise each kind of tunnel would put a device of its own in every namespace.
echo 2 >/proc/sys/net/core/fb_tunnels_only_for_init_net
# A test gets InfiniBand devices in their first state by loading a module of /own again.
for module in /modules/* $(find /own -type f); do
    insmod "$module" || verdict=failed
done
for suite in /suites/*; do
    # A filter that has lost its test must not pass for nothing.
    for filter in $(grep -v "^-" "$suite/arguments"); do
        "$suite/program" --list "$filter" | grep ': test$' >/dev/null || { echo "no test is named $filter"; verdict=failed; }
    done
    # shellcheck disable=SC2046 # one word for each argument
    "$suite/program" --color=never --test-threads=1 $(cat "$suite/arguments") || verdict=failed
done
if dmesg | grep -A 30 -E 'BUG:|WARNING:|Oops'; then
    verdict=failed
fi
echo "guest: $verdict"
poweroff -f
