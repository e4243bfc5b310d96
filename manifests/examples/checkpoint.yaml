# A Job that keeps the checkpoint contract: evicted at any step, it goes on from there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: trainer-checkpoints
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  # The next pod starts only once this one has saved, and an eviction is not a failed attempt.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      annotations:
        berth.sh/preemptible: "true"
    spec:
      schedulerName: berth
      restartPolicy: Never
      # Long enough to end a step and save it. The pod keeps its card until then.
      terminationGracePeriodSeconds: 60
      volumes:
      - name: checkpoints
        persistentVolumeClaim: {claimName: trainer-checkpoints}
      containers:
      - name: train
        image: busybox:1.37
        workingDir: /checkpoints
        volumeMounts: [{name: checkpoints, mountPath: /checkpoints}]
        resources:
          limits: {berth.sh/vram: 8Gi}
        command:
        - sh
        - -c
        - |
          trap 'stop=true' TERM
          step=$(cat step 2>/dev/null || echo 0)
          # A rename leaves the last checkpoint whole if the pod is killed mid-write.
          save() { echo "$step" > step.new && mv step.new step; }
          while [ "$step" -lt "${STEPS:-600}" ]; do
            sleep 1 # One step of real work goes here.
            step=$((step + 1))
            echo "step $step"
            # Exiting with 0 would tell the Job that the work is done.
            if [ "$stop" = true ]; then save; exit 143; fi
            if [ $((step % 60)) -eq 0 ]; then save; fi
          done
          save
