# Sets up the Podman of the tools, and an image that starts as the Containerfile's does.
rm -rf /etc/containers /usr/bin/podman
mkdir -p /etc/containers/systemd /etc/fabricdns /run/image/usr/bin
cat >/usr/bin/podman <<'END'
#!/bin/sh
# This build would look for its settings below the place where it was installed.
export CONTAINERS_CONF=/etc/containers/containers.conf
export CONTAINERS_STORAGE_CONF=/etc/containers/storage.conf
exec /run/tools/conda/bin/podman "$@"
END
chmod +x /usr/bin/podman
cp /run/tools/conda/etc/containers/policy.json /etc/containers/
cat >/etc/containers/storage.conf <<END
[storage]
driver = "vfs"
graphroot = "/run/podman-images"
runroot = "/run/podman-containers"
END
# There is no journal or D-Bus here, and the cgroup may have no controllers.
cat >/etc/containers/containers.conf <<END
[containers]
default_ulimits = []
log_driver = "passthrough"
pids_limit = 0
[engine]
cgroup_manager = "cgroupfs"
conmon_path = ["/run/tools/conda/bin/conmon"]
events_logger = "none"
helper_binaries_dir = ["/run/tools/conda/lib/podman"]
runtime = "/run/tools/debian/usr/sbin/runc"
END

dpkg-deb --extract /run/fabricdns_*.deb /run/image
cp --parents $(ldd /run/image/usr/bin/fabricdns | grep -o '/[^ ]*') /run/image
tar -C /run/image -cf /run/image.tar .
podman import --quiet --change 'ENTRYPOINT ["fabricdns"]' --change 'CMD ["serve"]' \
    --change 'ENV PATH=/usr/bin' /run/image.tar localhost/fabricdns:latest
