# A PYTHONPATH with a sitecustomize of its own.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: own-sitecustomize}
spec:
  hosts: 2
  template:
    spec:
      volumes: [{name: site, configMap: {name: site}}]
      containers:
        - name: workload
          command: [python, -c, "import gangkeeper, sitecustomize; sitecustomize.train()"]
          env: [{name: PYTHONPATH, value: /site}]
          volumeMounts: [{name: site, mountPath: /site}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data:
  sitecustomize.py: |
    def train():
        exec(open("e2e/programs/meet.py").read(), {})
