# Push the Dockerfile's cpu and train targets, name them under `images`, and then:
#
#   kubectl create secret generic bitrec \
#     --from-literal=api-key=$(openssl rand -hex 24) \
#     --from-literal=admin-key=$(openssl rand -hex 24) \
#     --from-literal=redis-password=$(openssl rand -hex 24)
#   kubectl apply -k deploy
#
# The service starts once the volume holds a first model. Copy one in through the archiver's pod:
#
#   pod=$(kubectl get pod -l app=bitrec-archiver -o jsonpath='{.items[0].metadata.name}')
#   kubectl cp bitrec-model $pod:/data/first-model
#   kubectl exec $pod -- bitrec publish /data/first-model --model /data/bitrec-model
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, redis.yaml, service.yaml, archiver.yaml, retrain.yaml]
images:
  - { name: bitrec, newName: registry.example.com/bitrec, newTag: 0.1.0 }
  - { name: bitrec-train, newName: registry.example.com/bitrec, newTag: 0.1.0-train }
