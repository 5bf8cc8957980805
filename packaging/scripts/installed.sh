# After an installation or an upgrade. A running service restarts; a stopped one stays stopped.
systemd-sysusers fabricdns.conf
systemd-tmpfiles --create fabricdns.conf || true
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart fabricdns.service || true
fi
