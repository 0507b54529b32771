# Every torchrun flag is given, on the nodes' network.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: every-flag}
spec:
  hosts: 2
  template:
    spec:
      hostNetwork: true
      containers:
        - name: workload
          command: [bash, -c]
          args:
            - >-
              python -m torch.distributed.run --nnodes=2 --nproc-per-node=1 --rdzv-id=fixed
              --node-rank=$JOB_COMPLETION_INDEX --master-addr=$MASTER_ADDR --master-port=6002
              e2e/programs/meet.py; echo done
