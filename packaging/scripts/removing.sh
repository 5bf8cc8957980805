# Before a removal, for which dpkg says "remove" and rpm "0". Settings and state stay.
if [ "$1" = remove ] || [ "$1" = 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl disable --now fabricdns.service || true
    fi
    # The kernel program outlives the daemon.
    fabricdns detach || true
fi
