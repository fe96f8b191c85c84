sets:
  # What a controller makes again, or was only ever meant to run once.
  replaceable-kind: po pod pods job jobs event events po/* pod/* pods/* job/* jobs/* job.batch/* pod,job job,pod pods,jobs jobs,pods

tools:
  kubectl:
    aliases: oc k kubecolor microk8s.kubectl
    values: >-
      -n -s -l -o -c -f -k -v --namespace --context --kubeconfig --cluster --user --server --token --as --as-group --request-timeout
      --certificate-authority --client-certificate --client-key --as-uid --username --password --tls-server-name --profile --v --cache-dir --selector --field-selector --output --container --filename
      --kustomize --grace-period --timeout --replicas -p --patch --type --cascade --profile-output --vmodule
    dry_run: --dry-run -h
  kubectl exec: {runs: 1, remote: true, values: -n -c}
  kubectl rsh: {runs: 1, remote: true, values: -n -c}
  kubectl run: {runs: 1, remote: true, values: -n -l --image --env --restart}
  kubectl debug: {runs: 1, remote: true, values: -n -c --image --target --copy-to --env}
  k3s: {aliases: microk8s k0s, runs: 0}
  minikube: {runs: 0, values: -p --profile}
  helm: {values: -n --namespace --kube-context --kubeconfig --kube-apiserver --kube-token --kube-as-user --kube-as-group --kube-ca-file --registry-config --repository-config --burst-limit, dry_run: --dry-run -h}
  helmfile: {values: -e -f -l -n --environment --file --selector}
  etcdctl: {values: --endpoints --cacert --cert --key --user}

rules:
  - id: kubectl-delete
    message: This deletes cluster resources that nothing will make again, with any data in them.
    instead: Preview with --dry-run=server, and leave the deletion to the cluster's owner.
    match:
      - kubectl delete !<replaceable-kind>
      - kubectl delete -f|-k|--filename|--kustomize|--all|-A|--all-namespaces|--raw
      - kubectl delete */* ... ns/*|namespace/*|pv*/*|deploy*/*|sts/*|statefulset*/*|secret*/*
      - kubectl delete * <unknown> --force
      - kubectl delete ... <everything>
      - kubectl replace --force
      - kubectl apply --prune
      - kubectl patch -p|--patch=*"finalizers":null*|*"finalizers":[]*|*remove*/finalizers*
      - velero backup|schedule delete
    deny: [kubectl delete ns shop, k -n db delete sts postgres, kubectl delete pods --all, kubectl delete -k overlays/prod, "kubectl delete pod,pvc -l app=db"]
    allow: [kubectl delete pod api-7c9, kubectl -n delete get pods, kubectl delete ns shop --dry-run=server]

  - id: kubectl-evict
    message: This takes running workloads away.
    instead: Cordon the node or roll the deployment, and leave the rest to an operator.
    match:
      - kubectl drain
      - kubectl adm drain
      - kubectl scale --replicas=0
      - kubectl patch -p|--patch=*replicas":0*|*/replicas",*value":0*
      - kubectl taint ... *:NoExecute
    deny: [kubectl drain node-3 --ignore-daemonsets, kubectl scale deploy --all --replicas 0]
    allow: [kubectl cordon node-3, kubectl scale deploy api --replicas=3]

  - id: kubectl-delete-cluster
    message: This destroys a cluster or its stored state.
    instead: Leave it to the cluster's owner.
    match:
      - kubeadm reset !--dry-run
      - eksctl delete
      - kops delete -y|--yes
      - etcdctl del --prefix|--from-key
      - etcdctl member remove
      - talosctl reset
      - k3s-uninstall.sh|k3s-killall.sh|rke2-uninstall.sh
    deny: [sudo kubeadm reset -f, eksctl delete cluster --name prod]
    allow: [eksctl get cluster]

  - id: helm-uninstall
    message: Uninstalling a release deletes everything that it deployed.
    instead: Preview with --dry-run, or use helm rollback.
    match:
      - helm uninstall|delete|del|un
      - argocd app|appset|proj delete
      - flux|istioctl|kapp uninstall|delete
      - helmfile destroy|delete
    deny: [helm -n db uninstall postgres, helm del shop]
    allow: [helm uninstall shop --dry-run, helm repo remove bitnami, helm plugin uninstall diff]
