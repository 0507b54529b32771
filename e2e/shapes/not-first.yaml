# The trainer is not the first container, and reads what a Job would have put on its pod.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: not-first}
spec:
  hosts: 2
  template:
    metadata:
      annotations: {kubectl.kubernetes.io/default-container: workload}
    spec:
      initContainers:
        - {name: network, restartPolicy: Always, command: [sleep, infinity]}
        - {name: download, command: ["true"]}
      containers:
        - {name: exporter, command: ["true"]}
        - name: workload
          command: [python, e2e/programs/meet.py]
          env:
            - name: RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - {name: MASTER_ADDR, value: not-first-0.not-first}
