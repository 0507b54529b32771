# An address written out in the script, a Secret, and a read-only root.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: secret}
spec:
  hosts: 2
  framework: Generic
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: workload
          securityContext: {readOnlyRootFilesystem: true}
          command: [bash, -c]
          args:
            - >-
              test "$TOKEN" = example && RANK=${JOB_COMPLETION_INDEX} WORLD_SIZE=2
              MASTER_ADDR=secret-0.secret MASTER_PORT=3389 python e2e/programs/meet.py
          env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: token, key: token}}}]
---
apiVersion: v1
kind: Secret
metadata: {name: token}
stringData: {token: example}
