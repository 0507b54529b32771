# Two trn1.32xlarge hosts, with their graphs compiled before the first attempt.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata:
  name: bert
spec:
  hosts: 2
  framework: Neuron
  processesPerHost: 32
  precompile:
    args: [--max-steps=10]
  template:
    spec:
      containers:
        - name: trainer
          image: your-image
          command: [torchrun, train.py]
          args: [--max-steps=100000]
          env: [{name: NEURON_COMPILE_CACHE_URL, value: "s3://your-bucket/neuron-cache"}]
          resources:
            limits: {aws.amazon.com/neuron: 16, vpc.amazonaws.com/efa: 8}
