# The configuration of berth-worker, which reads it from /etc/berth/worker.yaml.

# Anyone who can create a Job in these namespaces can run a container on this machine.
namespaces: [default]

# For Podman, use unix:///run/podman/podman.sock, and run: systemctl enable --now podman.socket
engine: unix:///var/run/docker.sock

# A Job's persistentVolumeClaim volume with one of these names gets that directory.
# volumes:
# - {name: checkpoints, path: /srv/checkpoints}
# - {name: datasets, path: /srv/datasets, readOnly: true}

# Without hours, Jobs may run at any time.
# hours:
# - {days: [Mon, Tue, Wed, Thu, Fri], from: "22:00", to: "07:00"}
# - {days: [Sat, Sun], from: "00:00", to: "00:00"}

# The VRAM of each card that stays free for the desktop, in addition to what the desktop uses.
desktopHeadroom: 1Gi
