# torchrun as a module, with no flags and restarts of its own.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: module-torchrun}
spec:
  hosts: 2
  template:
    spec:
      containers:
        - name: pytorch
          command: [python, -m, torch.distributed.run, e2e/programs/meet.py]
          env: [{name: PET_MAX_RESTARTS, value: "100"}]
