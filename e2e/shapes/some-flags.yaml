# torchrun by its path with only some flags, NCCL settings of its own, and the node's /dev/shm.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: some-flags}
spec:
  hosts: 2
  template:
    spec:
      volumes: [{name: shmem, hostPath: {path: /dev/shm}}]
      containers:
        - name: pytorch
          command: [/usr/bin/env, python, -m, torch.distributed.run, --nproc_per_node=2, --nnodes=2]
          args: [e2e/programs/meet.py]
          env:
            - {name: TORCH_NCCL_ASYNC_ERROR_HANDLING, value: "1"}
            - {name: TORCH_NCCL_TRACE_BUFFER_SIZE, value: "20000"}
          volumeMounts: [{name: shmem, mountPath: /dev/shm}]
