# No command, so nothing to wrap. OnFailure, and an integer quantity.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: arguments-only}
spec:
  hosts: 2
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: pytorch
          image: ENTRYPOINT_IMAGE
          args: [e2e/programs/meet.py]
          resources: {limits: {cpu: 1}}
