# Hardware transcoding on a share of an Arc card. In Dashboard > Playback > Transcoding choose
# Intel QuickSync, with the device /dev/dri/berth-render: that path is right on every card.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jellyfin
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: jellyfin}
  template:
    metadata:
      labels: {app: jellyfin}
      annotations:
        berth.sh/card-selector: berth.sh/vendor=intel
    spec:
      schedulerName: berth
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
      - name: jellyfin
        image: jellyfin/jellyfin
        ports:
        - containerPort: 8096
        resources:
          limits:
            berth.sh/vram: 2Gi
        volumeMounts:
        - {name: config, mountPath: /config}
        - {name: cache, mountPath: /cache}
      volumes:
      # Use a claim for the configuration, and add one for the media.
      - {name: config, emptyDir: {}}
      - {name: cache, emptyDir: {}}
