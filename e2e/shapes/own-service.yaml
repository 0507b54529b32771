# A subdomain and a Service of its own, and a silent start.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: own-service}
spec:
  hosts: 2
  timeouts: {stallSeconds: 1}
  template:
    spec:
      subdomain: headless
      containers:
        - name: workload
          command: [bash, -c, "sleep 4 && MASTER_ADDR=own-service-0.headless python e2e/programs/meet.py"]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {job-name: own-service}}
