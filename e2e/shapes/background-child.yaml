# A background child with a trap, exit-code rules, nulls, and variables made of others.
apiVersion: gangkeeper.dev/v1alpha1
kind: TrainingJob
metadata: {name: background-child}
spec:
  hosts: 2
  restart:
    rules: [{exitCodesNotIn: [42, 137, 143], action: Fail}]
  template:
    metadata: {annotations: null}
    spec:
      initContainers: [{name: prepare, command: ["true"], env: null}]
      containers:
        - name: workload
          command: [bash, -c]
          args: ["trap 'kill $PID' TERM; MASTER_ADDR=$FIRST python e2e/programs/meet.py & PID=$!; wait $PID"]
          env:
            - {name: NAME, value: background-child}
            - {name: FIRST, value: $(NAME)-0.$(NAME)}
