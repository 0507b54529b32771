# The script looks its coordinator up once, and ends in an echo that hides a crash.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: hidden-exit}
spec:
  hosts: 2
  template:
    spec:
      containers:
        - name: workload
          command: [bash, -c]
          args:
            - |
              export MASTER_ADDR=$(getent hosts hidden-exit-0.hidden-exit | cut -d' ' -f1)
              python e2e/programs/meet.py crash
              echo "Training has completed"
